"""The MuJoCo example through the arena, against a plain loop on the same seeds.

python -m benchmarks.simulator [ROLLOUTS] [JOBS]

Both start cold, and the arena is a new one. It needs `.ci/install-robots`.
"""

import csv
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from tests.robots.conftest import ENVIRONMENTS, ROOT
from tests.support.stack import ARENA

EXAMPLE, PYTHON = ROOT / "examples" / "mujoco", ENVIRONMENTS / "lerobot" / "bin" / "python"
CHECKPOINTS = [EXAMPLE / "checkpoints" / f"step-{step}" for step in (250, 1000, 4000)]
TARGETS = {"all": 1.0, "none": 1.5}


def timed(*command: object) -> tuple[str, float]:
    """Its output and its seconds."""
    started = time.perf_counter()
    output = subprocess.check_output([*map(str, command)], text=True)
    return output, time.perf_counter() - started


def compare(folder: Path, videos: str, rollouts: int, jobs: list[str]) -> None:
    os.environ.update(ARENA_HOME=str(folder / "home"), PYTHONPATH=str(EXAMPLE), MUJOCO_GL="egl")
    station = yaml.safe_load((EXAMPLE / "experiment.yaml").read_text())["station"]
    design = {
        "goal": "estimate",
        "station": station | {"python": str(PYTHON), "videos": videos},
        "policies": {each.name: {"lerobot": str(each)} for each in CHECKPOINTS},
        "tasks": ["put the block on the green mark"],
        "budget": rollouts,
        "seed": 0,
    }
    (file := folder / "timed.yaml").write_text(yaml.safe_dump(design))
    _, ours = timed(*ARENA, "experiment", "run", file, "--local", *jobs)
    table, _ = timed(*ARENA, "experiment", "export", file, "--local")
    rows = list(csv.DictReader(io.StringIO(table)))
    seeds = list(dict.fromkeys(row["seed"] for row in rows))

    options = ["--these-seeds", *seeds, *["--videos", folder] * (videos == "all")]
    # With such small models and matrices, one thread is the plain loop's best setting.
    loop = ["env", "OMP_NUM_THREADS=1", PYTHON, EXAMPLE / "measure.py"]
    lines, plain = timed(*loop, *CHECKPOINTS, *options)
    alone = {row["checkpoint"]: row["steps"] for row in map(json.loads, lines.splitlines())}
    same = sum(int(row["steps"]) == alone[row["policy"]][seeds.index(row["seed"])] for row in rows)
    print(
        f"videos: {videos}. Arena {ours:.0f} s, plain loop {plain:.0f} s: {ours / plain:.2f} times "
        f"(target {TARGETS[videos]}). {same} of {len(rows)} rollouts took the same steps.",
        flush=True,
    )


def main() -> None:
    rollouts, *jobs = sys.argv[1:] or ["150"]
    for videos in TARGETS:
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder), videos, int(rollouts), [f"--jobs={count}" for count in jobs])


if __name__ == "__main__":
    main()
