"""What comes before a robot is connected."""

import json
import os
import pty
import subprocess
import sys

import pytest

from robot_arena.evaluator import check
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.serving.lerobot import LeRobotSource
from tests.robots.conftest import ROOT
from tests.serving.clients import served
from tests.support.platforms import ARM
from tests.support.stack import ARENA

QUESTION = "a raised arm falls. Support it, unless it lies at rest. Connect? [y/N]"


@pytest.fixture
def run_check(tmp_path, stand_ins):
    """Gives the exit status, what was said, and whether the arm was connected."""
    log, file = tmp_path / "calls", tmp_path / "lab.yaml"
    robot = {"robot": "logging_arm:FallingArm", "robot_options": {"log": str(log)}}
    file.write_text(json.dumps(robot | {"python": sys.executable}))

    def run(*flags, typed=None):
        log.unlink(missing_ok=True)
        ours, terminal = pty.openpty()
        with os.fdopen(ours, "wb", 0) as keyboard, os.fdopen(terminal) as typing:
            keyboard.write(typed or b"")
            command = [*ARENA, "station", "check", file, *flags]
            stdin = typing if typed else subprocess.DEVNULL
            done = subprocess.run(command, stdin=stdin, capture_output=True, text=True, check=False)
        return done.returncode, done.stderr, log.exists()

    return run


@pytest.mark.slow
def test_the_check_asks_before_it_cuts_the_torque(run_check):
    for typed, connects in ((b"\n", False), (b"y\n", True)):
        status, said, connected = run_check(typed=typed)
        assert QUESTION in said and connected == connects == (status == 0)
        assert "--yes" not in said


@pytest.mark.slow
def test_with_nobody_to_ask_an_arm_that_was_left_holding_needs_yes(run_check):
    assert run_check()[::2] == (0, True)
    status, said, connected = run_check()
    assert status == 1 and "Then use --yes" in said and not connected
    status, said, connected = run_check("--yes")
    assert status == 0 and QUESTION not in said and connected


def test_a_lerobot_that_is_too_old_names_the_version_needed(tmp_path, monkeypatch):
    (tmp_path / "lerobot.py").write_text("__version__ = '0.4.3'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    message = r"has LeRobot 0\.4\.3; 0\.4\.4 or later is needed"
    with pytest.raises(EvaluationError, match=message):
        config = Config(folder=tmp_path, robot={"type": "so101_follower"}, python=sys.executable)
        check.check_station(config, tmp_path)
    source = LeRobotSource(lerobot="examples/mujoco/checkpoints/step-250")
    with pytest.raises(EvaluationError, match=message), served(source, ARM, ROOT):
        pass
