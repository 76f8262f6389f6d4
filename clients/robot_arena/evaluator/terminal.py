"""The console of a person at a terminal, or of a script of answers on standard input."""

import contextlib
import os
import readline  # noqa: F401 (without it, arrow keys put escape codes into the task)
import select
import sys
import termios
import time
import tty
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import PIL.Image
import typer
from rich.color import Color
from rich.console import Console
from rich.style import Style
from rich.text import Text

from robot_arena.evaluator import answers
from robot_arena.evaluator.console import (
    FRESH_SECONDS,
    ChangePreference,
    ChangeScore,
    ChangeTask,
    Correction,
    LiveView,
    OpenSession,
    Pause,
    RunAgain,
    Score,
    SessionView,
    Status,
    Stop,
)
from robot_arena.wire.api.sessions import Preference

_PICTURE_COLUMNS = 140
_YES_OR_NO = {"": True, "y": True, "yes": True, "n": False, "no": False}
_PREFERENCES: dict[str, Preference] = {"a": "A", "b": "B", "t": "TIE", "tie": "TIE"}
_CORRECTIONS: dict[str, Correction | None] = {"": None, "s": "scores", "p": "preference"}
_WHY_AGAIN = "What spoiled it? An empty line keeps the rollout"
_COMMANDS = (
    "At any question, /score A changes a score, /again A repeats a rollout, /note A TEXT adds a "
    "note and /time A 8.5 says when it succeeded."
)
_ROUND_COMMANDS = "/pause takes a break."
_ARENA_COMMANDS = "/task changes the task, and /preference the preference."
_STOP_KEYS = set(b"\n\r \x1b")
# An Enter that was meant to end a rollout must not answer a question that moves the robot.
_LATE_ENTER_SECONDS = 1.5
_NEXT_KEY_SECONDS = 0.4

_Answer = TypeVar("_Answer")


class Terminal:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self.tell = tell
        self._typing = sys.stdin.isatty()
        self._interrupted_at: float | None = None
        self._session: OpenSession | None = None
        self._commands_explained = self._unattended = self._succeeded = False
        # The terminal's usual mode, while single keys are read during a rollout.
        self._line_mode: list[Any] | None = None
        self._began_at, self._clock = 0.0, 0
        self._ran_at = -float("inf")

    def interrupt(self, *_: object) -> None:
        """A signal handler. A repeat within a second must not cut the robot's stop short."""
        if self._interrupted_at is None or time.monotonic() > self._interrupted_at + 1:
            self._interrupted_at = time.monotonic()
            raise KeyboardInterrupt

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def attach(self, view: LiveView) -> None:
        """A terminal shows no live pictures."""

    def stand_clear(self, warning: str | None = None) -> None:
        if warning:
            self.tell(warning)
        self._confirm("Stand clear. Enter moves the robot to its starting pose")

    def task(self) -> str | None:
        self.tell("\nSet up a scene. Both policies get the task as you type it.")
        return self._ask("Task (empty to finish)", lambda t: t and answers.checked_task(t)) or None

    def between_rounds(self, status: Status) -> None:
        self.tell(f"\n{status}")

    def paused(self, notice: str | None) -> None:
        self.tell(f"Paused. {notice} It goes on by itself." if notice else "Going on.")

    def resumes(self) -> bool:
        return self._choose("Paused. Go on? No finishes for today [Y/n]", _YES_OR_NO, "y or n.")

    def begin(self, session: OpenSession) -> None:
        self._session, view = session, session.view()
        self._unattended = view.unattended
        if view.round:
            self.tell(f"Round {view.round}: {view.instruction}")
        if view.unattended:
            return
        if view.round and not view.played:
            setup = f": {view.setup}" if view.setup else " a new scene for it"
            self.tell(f"Set up{setup}. Every policy starts from that scene.")
        if self._typing and not self._commands_explained:
            self.tell(f"{_COMMANDS} {_ROUND_COMMANDS if view.round else _ARENA_COMMANDS}")
            self._commands_explained = True

    def end(self) -> None:
        self._session = None

    def show(self, picture: Path, earlier: bool = False) -> None:
        if earlier:
            self.tell(f"This is how the scene was set up last time: {picture}")
        else:
            self.tell(f"Put the scene back as it was at the start: {picture}")
        if sys.stderr.isatty():
            _draw(picture)
            if os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
                typer.launch(str(picture))

    def ready(self, label: str, policy: str | None = None) -> bool:
        view = self._view
        if view.setup and view.played:
            self.tell(f"Set up again: {view.setup}.")
        if view.player == "hand":
            self._confirm(f"Run {policy} now, as policy {label}. Enter starts the clock")
        elif view.player != "robot":
            self._confirm(f"Stand clear. Enter runs policy {label}")
        elif not self._confirm(
            f"Stand clear. Enter runs policy {label}; r resets the robot again", "r"
        ):
            return False
        if view.player == "loop":
            return True
        success = "s ends it as a success" + (", and resets the robot" if view.resets else "")
        if self._typing:
            self._line_mode, self._began_at = termios.tcgetattr(sys.stdin), 0.0
            tty.setcbreak(sys.stdin, termios.TCSANOW)
        self.tell(f"Running policy {label}. Enter ends the rollout; {success}.")
        return True

    def wants_stop(self) -> Stop | None:
        self.heed_interrupt()
        # Unattended, a stray Enter would shorten a rollout that counts.
        # A script's next lines are its next answers.
        if self._unattended or not self._typing:
            return None
        self._ran_at = time.monotonic()
        self._show_clock()
        keys = _typed_keys(0)
        self._succeeded = keys.lower().strip() == b"s"
        return "success" if self._succeeded else "stopped" if _STOP_KEYS & {*keys} else None

    def score(self, label: str, *, then_resets: bool) -> Score:
        view, succeeded, self._succeeded = self._view, self._succeeded, False
        # More letters show that the s began a word, such as "stop".
        if succeeded and not _typed_keys(_NEXT_KEY_SECONDS).strip():
            self.tell(f"Policy {label} succeeded.")
            if then_resets and time.monotonic() > self._ran_at + FRESH_SECONDS:
                self.stand_clear()
            return Score(100)
        if then_resets:
            self.tell("Stand clear. Once you have scored it, the robot goes to its starting pose.")
        if view.played[label].cut:
            self.tell(f"Policy {label} will be run again. For the record, score what it did.")
        if view.stages:
            listed = ", ".join(f"{n} {stage}" for n, stage in enumerate(["none", *view.stages]))
            question = f"Last stage that policy {label} reached ({listed})"
            progress = self._ask(question, lambda text: answers.stage(text, view.stages))
        else:
            question = f"Progress of policy {label}, from 0 to 100, or s for success, f for failure"
            progress = self._ask(question, answers.percentage)
        # One more question would put a script's answers out of order.
        if not (self._typing and (failures := view.failures_for(label, progress))):
            return Score(progress)
        self.tell(", ".join(f"{n} {failure}" for n, failure in enumerate(failures, 1)))
        question = f"Why did policy {label} fail? Enter skips"
        return Score(progress, self._ask(question, lambda text: answers.failure(text, failures)))

    def note(self) -> str:
        return self._ask("A note, if you like. Enter sends the round", answers.checked_note)

    def preference(self) -> Preference:
        return self._choose("Which did better: A, B or tie", _PREFERENCES, "Type A, B or tie.")

    def reconsider(self, preference: Preference, scores: Mapping[str, float]) -> Correction | None:
        # One more question would put a script's answers out of order.
        if not self._typing:
            return None
        given = " and ".join(f"{label} {score:g}" for label, score in scores.items())
        self.tell(f"You prefer {preference}, but scored {given}.")
        question = "Enter keeps both; s changes the scores; p changes the preference"
        return self._choose(question, _CORRECTIONS, "Press Enter, or type s or p.")

    def reason(self) -> str:
        return self._ask("Why? Say what each policy did", answers.checked_reason)

    def valid(self) -> bool:
        return self._choose("Was it a fair trial that should count? [Y/n]", _YES_OR_NO, "y or n.")

    def goes_on(self) -> bool:
        return self._choose("Continue this session? No gives it up [Y/n]", _YES_OR_NO, "y or n.")

    def may_park(self) -> bool:
        question = "Stand clear. Enter moves the robot to rest and turns its motors off; n does not"
        return self._confirm(question, "n", "no")

    def _confirm(self, question: str, *others: str) -> bool:
        """True for a plain Enter, the only answer that moves a robot. False for one of `others`."""
        if self._typing:
            time.sleep(max(self._ran_at + _LATE_ENTER_SECONDS - time.monotonic(), 0))
        while answer := self._next_line(question).rstrip("\r\n"):
            if answer.strip().lower() in others:
                return False
            if not self._typing:
                # A script is out of step, and its next empty line was meant for something else.
                self.tell("Nothing moved: only an empty line moves the robot.")
                raise EOFError
            self.tell("Nothing moved. Press Enter alone to move the robot, or Ctrl-C to leave.")
        return True

    def close(self) -> None:
        """Leaves the terminal reading whole lines, as it was found."""
        if mode := self._line_mode:
            self._line_mode = None
            with contextlib.suppress(termios.error):  # It may have been closed.
                termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)

    def heed_interrupt(self) -> None:
        """A robot's driver may have swallowed the exception in a bare `except`."""
        if self._interrupted_at is not None:
            raise KeyboardInterrupt

    def _choose(self, question: str, choices: Mapping[str, _Answer], advice: str) -> _Answer:
        def read(text: str) -> _Answer:
            if text.lower() not in choices:
                raise ValueError(advice)
            return choices[text.lower()]

        return self._ask(question, read)

    def _ask(self, question: str, read: Callable[[str], _Answer]) -> _Answer:
        while True:
            try:
                return read(self._next_line(question).strip())
            except ValueError as error:
                self.tell(str(error))

    def _next_line(self, question: str) -> str:
        """Returns an answer, or raises the Amendment that was typed in its place."""
        while (line := self._read_line(question)).lstrip().startswith("/") and self._session:
            try:
                if not self._obey(*line.strip().split(maxsplit=2)):
                    break
            except ValueError as error:
                self.tell(str(error))
        return line

    def _obey(self, command: str, label: str = "", text: str = "") -> bool:
        """False if it is no command. Otherwise it raises an Amendment, unless that is withdrawn."""
        view, command = self._view, command.lower()
        if command == "/pause":
            raise Pause if view.round else ValueError("Only an experiment can be paused.")
        if command == "/task":
            if view.round or view.played:
                raise ValueError("A task can be changed only in the arena, before its rollouts.")
            raise ChangeTask
        if command == "/preference":
            raise ChangePreference if view.preference else ValueError("There is none yet.")
        if command not in ("/score", "/again", "/note", "/time"):
            return False
        if not (labels := view.amendable):
            raise ValueError("There is no rollout to change yet.")
        if text and command in ("/score", "/again"):
            raise ValueError("Type only the command and a label, as in /score A or /again A.")
        if (label := (label or labels[-1]).upper()) not in labels:
            raise ValueError(f"Only {', '.join(labels)} can be changed, as in {command} A.")
        if command == "/score":
            raise ChangeScore(label)
        if command == "/note":
            raise answers.noted(label, text)
        if command == "/time":
            raise answers.marked(label, text, view)
        if reason := self._read_line(_WHY_AGAIN).strip():
            raise RunAgain(label, reason)
        return True

    def _show_clock(self) -> None:
        self._began_at = self._began_at or self._ran_at
        seconds = int(self._ran_at - self._began_at)
        # A terminal that takes no output must not hold up the control loop.
        if seconds != self._clock and sys.stderr.isatty() and select.select([], [2], [], 0)[1]:
            os.write(2, f"{seconds // 60}:{seconds % 60:02}\r".encode())
        self._clock = seconds

    @property
    def _view(self) -> SessionView:
        assert self._session
        return self._session.view()

    def _read_line(self, question: str) -> str:
        self.heed_interrupt()
        self.close()
        self._succeeded = False
        prompt = f"{question}: "
        if self._typing:
            # A stray Enter must not start the robot.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
        if self._typing and sys.stdout.isatty():
            return input(prompt)
        self.tell(prompt)
        if not (line := sys.stdin.buffer.readline()):
            raise EOFError
        return line.decode(errors="replace")


def _typed_keys(within: float) -> bytes:
    return os.read(sys.stdin.fileno(), 64) if select.select([sys.stdin], [], [], within)[0] else b""


def _draw(picture: Path) -> None:
    """Two pixels a character, which works over SSH too."""
    console = Console(stderr=True)
    if console.no_color or console.color_system is None:
        return
    with PIL.Image.open(picture) as image:
        image.thumbnail((min(console.width, _PICTURE_COLUMNS), 48))
        rows = np.asarray(image).tolist()
    for upper, lower in zip(rows[::2], rows[1::2], strict=False):
        cells = (
            ("▀", Style(color=Color.from_rgb(*top), bgcolor=Color.from_rgb(*bottom)))
            for top, bottom in zip(upper, lower, strict=True)
        )
        console.print(Text.assemble(*cells))
