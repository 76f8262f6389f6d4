"""The terminal console, on a pseudo-terminal."""

import os
import select
import termios
from dataclasses import replace
from types import SimpleNamespace

import pytest

from robot_arena.evaluator import answers
from robot_arena.evaluator import terminal as module
from robot_arena.evaluator.console import (
    Annotate,
    ChangePreference,
    ChangeTask,
    Pause,
    Played,
    Score,
    SessionView,
)
from robot_arena.evaluator.terminal import Terminal

ROUND = SessionView(
    "one", "wave", round=2, conditions={"position": "P3", "object": "sponge"},
    failures=["dropped it", "froze"], resets=True, played={"A": Played()},
)  # fmt: skip


class Keyboard:
    """Types the next of `lines` at each question."""

    def __init__(self, keys, stdin):
        self._keys, self.stdin, self.lines, self.told = keys, stdin, [], []

    def open(self, view):
        terminal = Terminal(self._hear)
        terminal.begin(SimpleNamespace(view=lambda: view))
        return terminal

    def press(self, keys):
        self._keys.write(keys.encode())
        assert select.select([self.stdin], [], [], 60)[0]

    def _hear(self, message):
        self.told.append(message)
        if message.endswith(": "):
            self.press(f"{self.lines.pop(0)}\n")


@pytest.fixture
def keyboard(monkeypatch):
    near, far = os.openpty()
    monkeypatch.setattr(module, "_NEXT_KEY_SECONDS", 0.01)
    with os.fdopen(near, "wb", buffering=0) as keys, os.fdopen(far) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        monkeypatch.setattr("sys.stdout.isatty", lambda: False)
        yield Keyboard(keys, stdin)


def running(keyboard, view=ROUND):
    keyboard.lines, terminal = [""], keyboard.open(view)
    assert terminal.ready("A")
    assert terminal.wants_stop() is None
    return terminal


@pytest.mark.parametrize("unattended", [False, True])
def test_enter_ends_a_rollout_only_where_a_person_runs_it(keyboard, unattended):
    terminal = keyboard.open(replace(ROUND, unattended=unattended))
    keyboard.press("\n")
    assert terminal.wants_stop() == (None if unattended else "stopped")


def test_one_key_ends_a_rollout_as_a_success_and_the_terminal_is_left_as_it_was(keyboard):
    mode = termios.tcgetattr(keyboard.stdin)
    terminal = running(keyboard)
    keyboard.press("s")

    assert terminal.wants_stop() == "success"
    assert terminal.score("A", then_resets=True) == Score(100)
    assert "Set up again: P3, sponge." in keyboard.told
    terminal.close()
    assert termios.tcgetattr(keyboard.stdin) == mode


def test_a_word_that_begins_with_s_is_no_success(keyboard):
    terminal = running(keyboard)
    keyboard.press("s")
    assert terminal.wants_stop()
    keyboard.press("top")
    keyboard.lines = ["f", "7", "2"]
    assert terminal.score("A", then_resets=True) == Score(0, "froze")


def test_an_old_success_does_not_move_the_robot_unasked(keyboard, monkeypatch):
    terminal, slept = running(keyboard), []
    keyboard.press("s")
    terminal.wants_stop()
    monkeypatch.setattr(module, "FRESH_SECONDS", 0)
    monkeypatch.setattr(module, "_LATE_ENTER_SECONDS", 1000)
    monkeypatch.setattr(
        module, "time", SimpleNamespace(**vars(module.time) | {"sleep": slept.append})
    )
    keyboard.lines = [""]

    assert terminal.score("A", then_resets=True) == Score(100)
    # The question waits out an Enter that was meant to end the rollout.
    assert keyboard.told[-1].startswith("Stand clear") and slept[0] > 900


@pytest.mark.parametrize(
    ("lines", "score"),
    [(["s"], Score(100)), (["40", ""], Score(40)), (["f", "Dropped it"], Score(0, "dropped it"))],
)
def test_why_it_failed_is_asked_unless_it_succeeded(keyboard, lines, score):
    keyboard.lines = lines
    assert keyboard.open(ROUND).score("A", then_resets=False) == score


@pytest.mark.parametrize("text", ["1", "1.0", "1,0", "0.5", "101", "-3", "nan", ""])
def test_a_score_that_may_be_on_another_scale_is_asked_again(text):
    with pytest.raises(ValueError, match="0 to 100"):
        answers.percentage(text)


def test_small_scores_can_still_be_given():
    assert [answers.percentage(text) for text in ("1%", "0,5 %", "0", "2")] == [1, 0.5, 0, 2]


@pytest.mark.parametrize(
    ("changes", "line", "raised"),
    [
        ({}, "/pause", Pause()),
        ({}, "/note a the  lamp was off", Annotate("A", {"note": "the  lamp was off"})),
        (
            {"played": {"A": Played(100)}},
            "/time A 8,5s",
            Annotate("A", {"seconds": 8.5, "ended": "success"}),
        ),
        ({"round": None, "played": {}}, "/task", ChangeTask()),
        ({"preference": "A"}, "/preference", ChangePreference()),
    ],
)
def test_a_command_in_place_of_an_answer_amends_the_session(keyboard, changes, line, raised):
    keyboard.lines = [line]
    with pytest.raises(type(raised)) as caught:
        keyboard.open(replace(ROUND, **changes)).ready("B")
    assert vars(caught.value) == vars(raised)


def test_a_command_that_does_not_apply_is_explained_and_moves_nothing(keyboard):
    keyboard.lines = ["/task", "/preference", "/time A 3", "/note C x", "/paus", "r"]
    assert not keyboard.open(ROUND).ready("B")
    advice = [line for line in keyboard.told[-11:] if not line.endswith(": ")]
    assert [line.split()[0] for line in advice] == ["A", "There", "Only", "Only", "Nothing"]
