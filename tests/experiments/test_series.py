"""One repeated command that tests what is new against the champion."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from robot_arena.evaluator.errors import EvaluationError
from robot_arena.experiments.series import NothingNew
from tests.evaluator.test_rollouts import GREETING
from tests.experiments.test_running import interrupted
from tests.robots.conftest import ROOT, lerobot_python  # noqa: F401
from tests.support.stack import ARENA, environment
from tests.support.waiting import free_port

pytestmark = pytest.mark.parametrize("backend", ["embedded"])


def train(folder, step, score):
    """Writes a checkpoint, and points `last` at it as a training run does."""
    (folder / step).mkdir(exist_ok=True)
    (folder / step / "weights.py").write_text(f"def act(_):\n    return [[{score}, 0]]  # {step}")
    (folder / "last").unlink(missing_ok=True)
    (folder / "last").symlink_to(step)


@pytest.fixture
def series(bench, tmp_path):
    train(tmp_path, "shipped", 0)
    policies = {"shipped": "shipped", "new": "last"}
    policies = {name: {"function": f"{at}/weights.py:act"} for name, at in policies.items()}
    # YAML's own order of keys is not kept here, so the baseline is named.
    bench.write(policies=policies, series=True, baseline="shipped", budget=30)
    return bench


def test_a_winner_is_found_by_its_path_and_checked_by_its_fingerprint(series, tmp_path):
    with pytest.raises(NothingNew, match="The champion is shipped"):
        series.run()
    train(tmp_path, "100", 1)
    first = series.run()
    with pytest.raises(NothingNew, match="The champion is new"):
        series.run()

    assert (first.name, first.goal, first.answer, first.best) == (
        "pick",
        "beats_baseline",
        "yes",
        "new",
    )
    train(tmp_path, "200", 0)
    shutil.move(tmp_path / "100", tmp_path / "moved")
    with pytest.raises(EvaluationError, match=r"the champion new is gone.*Nothing is promoted"):
        series.run()
    shutil.copytree(tmp_path / "200", tmp_path / "100")
    with pytest.raises(EvaluationError, match="the champion new was overwritten"):
        series.run()
    shutil.copytree(tmp_path / "moved", tmp_path / "100", dirs_exist_ok=True)
    second = series.run()

    assert (second.name, second.baseline, second.answer) == ("pick-2", "new (pick)", "no")
    assert [each.source["folder"][-3:] for each in second.provenance.policies] == ["100", "200"]
    with pytest.raises(NothingNew, match=r"The champion is new \(pick\)"):
        series.run()


def test_a_challenge_goes_on_with_the_weights_that_it_began_with(series, tmp_path):
    train(tmp_path, "100", 1)
    interrupted(series, "ready B")
    train(tmp_path, "200", 0.5)
    series.person.before["note"] = lambda: series.arena.api.operator.post(
        f"/experiments/{series.person.entry.record.experiment}/stop", {}
    )
    first = series.run()

    assert first.name == "pick" and first.provenance.policies[1].source["folder"].endswith("100")
    interrupted(series, "ready A")
    (latest, _) = series.arena.api.operator.get("/experiments")["items"]
    assert (latest["name"], latest["baseline"]) == ("pick-2", "shipped")


def test_a_server_is_new_when_its_fingerprint_is(bench):
    bench.write(series=True, baseline="oak", budget=2)
    assert bench.run().name == "pick"
    with pytest.raises(NothingNew):
        bench.run()
    bench.servers["elm"].greeting = GREETING | {"fingerprint": "retrained"}
    assert bench.run().name == "pick-2"
    bench.servers["oak"].greeting = GREETING | {"fingerprint": "retrained too"}
    with pytest.raises(EvaluationError, match="the champion oak is no longer"):
        bench.run()


@pytest.mark.slow
def test_the_examples_checkpoints_arrive_one_at_a_time(backend, tmp_path, lerobot_python):  # noqa: F811
    def run():
        command = [*ARENA, "experiment", "run", path, "--format", "json"]
        done = subprocess.run(command, env=env, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    example, path = ROOT / "examples/mujoco", tmp_path / "nightly.yaml"
    shutil.copy(example / "pick_place.py", tmp_path)
    station = yaml.safe_load((example / "experiment.yaml").read_text())["station"]
    station |= {"python": str(lerobot_python), "max_steps": 2, "videos": "none"}
    keys = {"series": True, "station": station, "tasks": ["pick it up"], "budget": 2}
    path.write_text(yaml.safe_dump(keys | {"policies": {"step-*": "run/step-*"}}))
    env = environment({"home": tmp_path / "arena", "port": free_port(), "metrics_port": 0})
    shutil.copytree(example / "checkpoints/step-250", tmp_path / "run/step-250")
    for number, name in (("", "step-1000"), ("-2", "step-2000"), ("-3", "step-4000")):
        shutil.copytree(example / "checkpoints" / name, tmp_path / "run" / name)
        done = run()
        assert {each["policy"] for each in json.loads(done.stdout)["policies"]} == {
            "step-250",
            name,
        }
        assert f"nightly{number}: spent" in done.stderr

    (database := tmp_path / "arena/arena.db").rename(tmp_path / "kept.db")
    database.touch()
    os.utime(database, (0, 0))
    # The database is not even opened.
    assert run().stderr == "Nothing is new in nightly. The champion is step-250.\n"
