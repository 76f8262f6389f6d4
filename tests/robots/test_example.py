"""The MuJoCo example's series, through the command and an arena of its own."""

import json
import shutil
import subprocess

import pytest
import yaml

from tests.robots.conftest import ROOT
from tests.support.stack import ARENA

EXAMPLE = ROOT / "examples" / "mujoco"


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_checkpoints_that_arrive_one_at_a_time_run_as_a_series(
    tmp_path, lerobot_python, monkeypatch
):
    def arena(*arguments):
        done = subprocess.run([*ARENA, "experiment", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    monkeypatch.setenv("ARENA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLE))
    keys = yaml.safe_load((EXAMPLE / "series.yaml").read_text()) | {"budget": 2}
    keys["station"] |= {"python": lerobot_python, "max_steps": 5}
    (file := tmp_path / "series.yaml").write_text(yaml.safe_dump(keys))

    for step in (250, 1000, 2000, 4000):
        shutil.copytree(EXAMPLE / f"checkpoints/step-{step}", tmp_path / f"run/step-{step}")
        done = arena("run", file, "--jobs", "1")
        assert ("Nothing is new" in done.stdout + done.stderr) == (step == 250)

    listed = json.loads(arena("list", "--format", "json").stdout)
    assert {each["name"]: each["policies"] for each in listed} == {
        "training": ["step-250", "step-1000"],
        "training-2": ["step-250", "step-2000"],
        "training-3": ["step-250", "step-4000"],
    }
    # Under the station's Python, which the file names.
    said = arena("export", file, "--lerobot", tmp_path / "data", "--no-videos").stderr
    assert "Wrote 2 rollouts" in said
    features = json.loads((tmp_path / "data/meta/info.json").read_text())["features"]
    assert {"observation.state", "observation.environment_state", "action"} < features.keys()
