"""A lab's own class in a child process, and what becomes of it when either side fails."""

import ast
import json
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest

from robot_arena.evaluator import driver
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.foreign.channel import Channel
from tests.evaluator.console import Console
from tests.support.stack import ARENA
from tests.support.waiting import wait_for

CLIENTS = Path(__file__).parents[2] / "clients"


@pytest.fixture
def arm(tmp_path, stand_ins):
    """The station's keys for these options of the arm."""
    (log := tmp_path / "calls").touch()

    def keys(**options):
        options["log"] = str(log)
        return {"robot": "logging_arm:Arm", "python": sys.executable, "robot_options": options}

    keys.calls = lambda: log.read_text().split()
    return keys


def test_arrays_cross_the_channel_whole():
    ours, theirs = map(Channel, socket.socketpair())
    arrays = [np.arange(6e5).reshape(3, -1).T, np.zeros((0, 2), "u1"), np.float32([np.nan])]
    threading.Thread(target=ours.send, args=[{"all": arrays, "one": np.int8(3)}]).start()

    received = theirs.receive()
    for got, sent in zip(received["all"], arrays, strict=True):
        np.testing.assert_array_equal(got, sent, strict=True)
    assert received["one"] == 3
    ours.close()
    with pytest.raises(EOFError):
        theirs.receive()


def test_what_runs_in_a_child_is_python_37_and_needs_nothing_else_of_ours():
    names = {"evaluator.__init__", "datasets.writer"}
    names |= {f"serving.hosted.{path.stem}" for path in CLIENTS.glob("*/serving/hosted/*.py")}
    names |= {f"foreign.{name}" for name in ("channel", "errors", "host", "imports")}
    names |= {f"robots.{path.stem}" for path in (CLIENTS / "robot_arena/robots").glob("*.py")}
    for name in names:
        source = (CLIENTS / "robot_arena" / f"{name.replace('.', '/')}.py").read_text()
        for node in ast.walk(ast.parse(source, feature_version=(3, 7))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("robot_arena"):
                module = node.module.removeprefix("robot_arena.")
                assert module in names or f"{module}.__init__" in names


def test_a_crash_of_the_driver_is_a_plain_message_and_loses_no_episode(arena, station, arm):
    station.robot = None
    with pytest.raises(EvaluationError, match=r"^the robot's driver ended unexpectedly \(Killed"):
        station.run(arena, **arm(fault="crashes"), max_steps=2)
    station.run(arena, sessions=0, **arm(), max_steps=2)

    assert station.person.asked.count("ready A") == 1
    assert [session.status for session in arena.sessions()] == ["counted"]


def test_a_driver_that_hangs_is_ended_and_stops_its_robot(tmp_path, arm, monkeypatch):
    monkeypatch.setattr(driver, "STEP_SECONDS", 0.1)
    robot = driver.Driver.load(Config(folder=tmp_path, **arm(fault="hangs")))
    robot.connect({})
    robot.start("joint_position")
    with pytest.raises(EvaluationError, match="the robot's driver did not act within"):
        robot.act(np.zeros(8))
    assert arm.calls()[-2:] == ["stop", "close"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "fault"),
    [
        (signal.SIGKILL, None),
        (signal.SIGKILL, "slow reset"),
        (signal.SIGINT, "hangs"),
        (signal.SIGSTOP, None),
    ],
)
def test_the_driver_stops_the_robot_when_the_client_goes(arena, station, arm, number, fault):
    moving = "reset" if fault == "slow reset" else "act"
    # With no `python` in its file.
    keys = arm(fault=fault) | {"python": None}
    with Console(station.configure(arena, **keys, max_steps=5000)) as console:
        console.answer_until("clear" if moving == "reset" else "ready A")
        console.type("")
        wait_for(lambda: moving in arm.calls())
        (child,) = psutil.Process(console.process.pid).children()
        console.process.send_signal(number)
        wait_for(lambda: "stop" in arm.calls())
        if number == signal.SIGSTOP:
            console.process.send_signal(signal.SIGCONT)
        assert console.question() is None
        wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)

    calls = arm.calls()
    assert "act" not in calls[calls.index("stop") :] and calls[-1] == "close"
    assert ("the client was silent" in console.text) == (number == signal.SIGSTOP)
    assert "Traceback" not in console.text


@pytest.mark.slow
def test_a_slow_policy_is_not_taken_for_a_hung_client(arena, station, arm):
    server, station.robot = arena.policies["alpha"], None
    server.script = [lambda _: threading.Event().wait(2.5) or server.reply]
    station.run(arena, **arm(), max_steps=1)

    assert arm.calls() == ["reset", *["act", "stop", "reset"] * 2, "close"]


@pytest.mark.slow
def test_the_check_saves_pictures_tells_a_slow_robot_and_moves_nothing(tmp_path, arm):
    (file := tmp_path / "lab.yaml").write_text(json.dumps(arm(observing=0.1)))
    command = [*ARENA, "station", "check", file, "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)

    report = json.loads(done.stdout)
    assert report["state"]["joint_position"] == [0] * 7
    assert report["rate"] <= 10 and "cannot hold the platform's rate of 15 Hz" in done.stderr
    pictures = sorted((tmp_path / "lab-sessions" / "check").iterdir())
    assert [path.name for path in pictures] == ["left.png", "wrist.png"]
    assert arm.calls() == ["close"]
