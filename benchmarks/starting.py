"""How long a lab's commands take with no arena up, and the memory of an idle one.

python -m benchmarks.starting [--repeats 5]
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import yaml

from tests.support.policy_servers import PolicyServer
from tests.support.stack import ARENA, Stack, environment
from tests.support.waiting import free_port

# Notes the time of its first action, and ends each rollout at once.
ROBOT = """
import pathlib, time
import numpy as np
from robot_arena.evaluator import Observation

class Slider:
    real_time = False
    set_scene = reset = start = stop = close = lambda *_: None

    def __init__(self, cameras): ...

    def describe_platform(self):
        limits = {"position": {"low": [0], "high": [1]}}
        return dict(name="slider", rate=9, cameras=[], state={"position": 1}, actions=limits)

    def observe(self):
        return Observation(images={}, position=np.zeros(1))

    def act(self, action):
        with pathlib.Path(__file__).with_name("actions").open("a") as file:
            print(time.time(), file=file)

    def progress(self):
        return 0.5
"""
GREETING = {"action_space": "position", "image_resolution": [8, 8]}


def run(folder, *arguments):
    """The time at which the command began, and how long it took."""
    settings = environment({"home": folder / "arena", "port": free_port(), "metrics_port": 0})
    began = time.time()
    done = subprocess.run([*ARENA, *arguments], cwd=folder, env=settings, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return began, time.time() - began


def time_commands(folder, number):
    name = f"pick-{number}"
    (folder / "actions").unlink(missing_ok=True)
    began, _ = run(folder, "experiment", "run", "pick.yaml", "--name", name)
    return {
        "--help": run(folder, "--help")[1],
        "experiment run, to the first rollout": min(
            map(float, (folder / "actions").read_text().split())
        )
        - began,
        "experiment list": run(folder, "experiment", "list")[1],
        "experiment show": run(folder, "experiment", "show", name)[1],
        "experiment export": run(folder, "experiment", "export", name)[1],
    }


def idle_megabytes(folder):
    """The proportional set size, which counts a shared page once."""
    with Stack({"home": folder / "arena"}) as stack:
        time.sleep(10)
        supervisor = psutil.Process(stack.process.pid)
        family = [supervisor, *supervisor.children(recursive=True)]
        return sum(each.memory_full_info().pss for each in family) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    oak, elm = (PolicyServer(greeting=GREETING, reply={"actions": [[x]]}) for x in (1, 0))
    with tempfile.TemporaryDirectory() as name, oak, elm:
        (folder := Path(name)).joinpath("slider.py").write_text(ROBOT)
        keys = {
            "station": {"robot": "slider:Slider", "max_steps": 1},
            "policies": {"oak": oak.url, "elm": elm.url},
            "tasks": ["slide"],
            "budget": 20,
        }
        (folder / "pick.yaml").write_text(yaml.safe_dump(keys))
        first, *later = (time_commands(folder, number) for number in range(repeats + 1))
        usual = {key: statistics.median(each[key] for each in later) for key in first}
        for key, seconds in usual.items():
            times = seconds / usual["--help"]
            print(f"{key}: {seconds:.2f} s, {times:.1f}x; in a new arena {first[key]:.2f} s")
        print(f"An idle arena: {idle_megabytes(folder):.0f} MB")


if __name__ == "__main__":
    main()
