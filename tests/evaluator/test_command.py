"""`arena evaluate` as people run it."""

import signal
import subprocess

import pytest

from tests.evaluator.console import Console
from tests.support.stack import ARENA
from tests.support.waiting import wait_for

LEFT_ARROW = "\x1b[D"
ADAPTER = """
import time
from pathlib import Path
from robot_arena.robots.simulated.robot import SimulatedRobot

class Arm(SimulatedRobot):
    def __init__(self, cameras, log, fault=None):
        self.log, self.fault = Path(log).open("w", buffering=1), fault
        super().__init__(cameras)

    def act(self, action):
        try:
            self.log.write("act\\n")
            if self.fault == "deaf":
                time.sleep(60)
        except BaseException:
            pass
        if self.fault == "breaks":
            raise RuntimeError("joint 4 is at its limit")

    def stop(self):
        self.log.write("stop\\n")
"""


def own_robot(station, arena, **options):
    """The configuration, and a function that lists the robot's calls."""
    (station.path.parent / "my_arm.py").write_text(ADAPTER)
    (log := station.path.parent / "calls").touch()
    options["log"] = str(log)
    config = station.configure(arena, robot="my_arm:Arm", robot_options=options, max_steps=5000)
    return config, lambda: log.read_text().split()


def test_a_session_at_the_terminal(arena, station):
    config, calls = own_robot(station, arena)
    config.write_text(config.read_text().replace(arena.evaluator.code, ""))
    with Console(config) as console:
        assert console.question() == "code"
        console.type(arena.evaluator.code)
        for label, stop, mistakes, progress in (
            ("A", "", ["101", "nan", "0.8", "-1", ""], "80 %"),
            ("B", "t", [], "12,5"),
        ):
            console.answer_until(f"ready {label}")
            acted = calls().count("act")
            console.type("")
            wait_for(lambda acted=acted: calls().count("act") > acted)
            console.type(stop)
            for answer in [*mistakes, progress]:
                assert console.question() == f"progress {label}"
                console.type(answer)
        corrected = f"Mêm chose{LEFT_ARROW * 6}e"
        for question, answer in [
            ("preference", "c"), ("preference", "Tie"), ("reason", ""), ("reason", corrected),
            ("valid", ""), ("task", ""),
        ]:  # fmt: skip
            assert console.question() == question
            console.type(answer)
        assert console.question() is None and console.process.returncode == 0

    (session,) = arena.sessions()
    assert (session.status, session.preference, session.feedback) == (
        "counted",
        "TIE",
        "Même chose",
    )
    assert session.progress == {"A": 0.8, "B": 0.125}
    assert (
        sum(episode.measures["steps"] for episode in session.episodes)
        == calls().count("act")
        < 5000
    )
    before_b = console.text.partition("Put the scene back")[2].partition("policy B")[0]
    assert "start.jpg" in before_b and "▀" in before_b
    assert not any(secret in console.text for secret in ("alpha", "beta", arena.evaluator.code))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_actions_even_if_the_driver_swallows_it(arena, station, number):
    config, calls = own_robot(station, arena, fault="deaf")
    with Console(config) as console:
        console.answer_until("ready A")
        console.type("")
        wait_for(calls)
        console.process.send_signal(number)
        assert console.question() is None

    assert console.process.returncode == 130 and calls() == ["act", "stop"]
    assert "Stopped." in console.text and "Traceback" not in console.text


def test_an_error_of_the_robot_ends_the_actions_and_a_script_can_answer(arena, station):
    config, calls = own_robot(station, arena, fault="breaks")
    command = [*ARENA, "evaluate", config]
    done = subprocess.run(command, input="\nwave\n\n", capture_output=True, text=True)

    assert done.returncode == 1 and calls() == ["act", "stop"]
    assert "error: the robot failed to act: RuntimeError: joint 4 is at its limit" in done.stderr
    assert "Traceback" not in done.stderr

    done = subprocess.run(command, input="n\n", capture_output=True, text=True)
    assert done.returncode == 0 and arena.sessions()[0].state == "abandoned"


@pytest.mark.parametrize("answers", ["no\n\nwave\n\n", "\nwave\n \n\n"])
def test_in_a_script_only_an_empty_line_moves_the_robot(arena, station, answers):
    config, calls = own_robot(station, arena)
    done = subprocess.run(
        [*ARENA, "evaluate", config], input=answers, capture_output=True, text=True
    )

    assert "Nothing moved" in done.stderr and not calls()
    assert len(arena.sessions()) == answers.startswith("\n")


def test_the_terminal_wants_a_plain_enter_and_asks_once_about_a_contradiction(arena, station):
    with Console(station.configure(arena, max_steps=1)) as console:
        for question, answer in [
            ("clear", "no"), ("clear", " "), ("clear", ""), ("task", "wave"),
            ("ready A", "n"), ("ready A", ""), ("progress A", "8"),
            ("ready B", ""), ("progress B", "70"), ("preference", "a"),
            ("reconsider", "s"), ("progress A", "60"), ("progress B", "70"),
            ("reason", "A was gentler"), ("valid", ""), ("task", ""),
        ]:  # fmt: skip
            assert console.question() == question
            console.type(answer)
        assert console.question() is None

    (session,) = arena.sessions()
    assert (session.preference, session.progress) == ("A", {"A": 0.6, "B": 0.7})
    assert "You prefer A, but scored A 8 and B 70." in console.text


def test_a_script_is_not_asked_about_a_contradiction(arena, station):
    answers = "\nwave\n\n8\n\n70\na\nA was gentler\ny\n\n"
    command = [*ARENA, "evaluate", station.configure(arena, max_steps=1)]
    subprocess.run(command, input=answers, capture_output=True, text=True, check=True)

    assert [(each.status, each.feedback) for each in arena.sessions()] == [
        ("counted", "A was gentler")
    ]
