"""`arena experiment` as people run it."""

import json
import subprocess

import pytest
import yaml
from structlog.testing import capture_logs
from typer.testing import CliRunner

from robot_arena.cli.main import app
from robot_arena.stats import compare
from tests.evaluator.test_rollouts import GREETING
from tests.experiments.bench import SCORES
from tests.support.api import OPERATOR_TOKEN
from tests.support.policy_servers import PolicyServer
from tests.support.stack import ARENA, environment
from tests.support.waiting import free_port, listening

NOISY_ROBOT = """
import os
import numpy as np
from robot_arena.evaluator import Observation

class Slider:
    real_time, position = False, np.zeros(2)
    set_scene = reset = start = stop = close = lambda *_: None

    def __init__(self, cameras):
        print("connected")
        os.write(1, b"from a C library")

    def describe_platform(self):
        limits = {"position": {"low": [0, 0], "high": [1, 1]}}
        return dict(name="slider", rate=9, cameras=[], state={"position": 2}, actions=limits)

    def observe(self):
        return Observation(images={}, position=self.position)

    def act(self, action):
        self.position = action

    def progress(self):
        return float(self.position[0])
"""


@pytest.mark.slow
def test_one_command_starts_an_arena_prints_only_the_result_and_stops_it(tmp_path):
    oak, elm = (PolicyServer(greeting=GREETING, reply={"actions": [[x, 0]]}) for x in (1, 0))
    (tmp_path / "noisy.py").write_text(NOISY_ROBOT)
    keys = {
        "station": {"robot": "noisy:Slider", "max_steps": 1},
        "policies": {"oak": oak.url, "elm": elm.url},
        "tasks": ["stack", "wipe"],
        "budget": 60,
    }
    (tmp_path / "pick.yaml").write_text(yaml.safe_dump(keys))
    settings = {"home": tmp_path / "arena", "port": (port := free_port()), "metrics_port": 0}
    command = [*ARENA, "experiment", "run", tmp_path / "pick.yaml", "--format", "json"]
    with oak, elm:
        done = subprocess.run(
            command, env=environment(settings), input="", capture_output=True, text=True
        )

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["best"] == "oak" and "from a C library" in done.stderr
    assert f"http://127.0.0.1:{port}/experiments/pick-" in done.stderr
    assert "run `arena up`" in done.stderr and not listening(port)


@pytest.mark.parametrize("backend", ["embedded"])
def test_the_other_commands(bench, tmp_path, monkeypatch):
    def arena(*arguments):
        # The services in this process would log to the command's output.
        with capture_logs():
            done = CliRunner().invoke(app, ["experiment", *map(str, arguments)])
        assert done.exit_code == 0, done.exception
        return done

    def shown(*arguments):
        return json.loads(arena(*arguments, "--format", "json").stdout)

    result = bench.run().result
    bench.work_before_requests()
    for name, value in {"URL": bench.arena.url, "TOKEN": OPERATOR_TOKEN, "HOME": tmp_path}.items():
        monkeypatch.setenv(f"ARENA_{name}", str(value))

    (listed,) = shown("list")
    assert shown("show", "pick") == shown("show", bench.path) == result
    arena("export", listed["experiment_id"], table := tmp_path / "rollouts.csv")
    assert compare(table).to_dict() | {"read_as": None} == result
    voided = arena("void", "pick", 2, "--reason", "the lamp fell").stderr
    assert "pick: running, 2 of 4 rollouts" in voided and "Round 2, void: the lamp fell" in voided
    assert {each["policy"] for each in shown("stop", "pick")["policies"]} == {*SCORES}
    arena("publish", "pick")
    assert [(each["state"], each["published"]) for each in shown("list")] == [("stopped", True)]

    arena("new", new := tmp_path / "new.yaml")
    assert yaml.safe_load(new.read_text())["name"] == "new"
    assert CliRunner().invoke(app, ["experiment", "new", str(bench.path)]).exit_code == 1
