"""The players of a station whose robot the arena does not drive."""

import contextlib
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from robot_arena.evaluator.console import Console
from robot_arena.evaluator.journal import Entry, PlayerKind, Rollout
from robot_arena.evaluator.policy import RolloutCut
from robot_arena.wire.api.designs import filled_in
from robot_arena.wire.api.sessions import Side

# The name under which a video of the lab's own is kept and sent.
VIDEO = "video"
PLACEHOLDERS = ("task", "seed", VIDEO)

_POLL_SECONDS = 0.02
_NO_PROGRAM = (
    "A policy's program is missing. Naming it could give its label away, so check them all."
)


class CannotStart(RolloutCut):
    """A command did not start, and somebody has to put that right."""


class ManualPlayer:
    """The evaluator runs each policy by hand, and so is told its name."""

    kind: PlayerKind = "hand"

    def __init__(self, console: Console, *, live: bool = True) -> None:
        """`live` is false if answers come from a script, which cannot press Stop."""
        self._console, self._live = console, live
        # A loop with nobody at it sets its own scenes.
        self.unattended = self.kind == "loop" and not live

    def get_ready(self, entry: Entry, side: Side) -> None:
        name = side.policy if self.kind == "hand" else None
        while not (self.unattended or self._console.ready(side.label, name)):
            continue

    def play(self, entry: Entry, side: Side) -> None:
        entry.start_rollout(side.label)
        self._keep(
            entry, side.label, self._watch(entry, lambda: False) if self._live else Rollout()
        )

    def reset(self) -> None:
        """The lab resets its own robot."""

    def _watch(self, entry: Entry, has_ended: Callable[[], bool]) -> Rollout:
        """Times a rollout until it ends, is stopped or reaches the limit."""
        rollout, began, limit = Rollout(), time.monotonic(), entry.record.max_seconds
        while not (rollout.ended or rollout.cut_reason):
            time.sleep(_POLL_SECONDS)
            rollout.seconds = round(time.monotonic() - began, 2)
            try:
                rollout.ended = "finished" if has_ended() else self._console.wants_stop()
            except RolloutCut as cut:
                rollout.cut_reason = str(cut)
            if limit and rollout.seconds >= limit:
                rollout.ended = rollout.ended or "limit"
        return rollout

    def _keep(self, entry: Entry, label: str, rollout: Rollout) -> None:
        if (entry.folder / label / f"{VIDEO}.mp4").exists():
            rollout.camera = VIDEO
        entry.add_rollout(label, rollout)
        if rollout.cut_reason:
            raise RolloutCut(rollout.cut_reason)


class LoopPlayer(ManualPlayer):
    """The lab's Python loop runs the policy, and its `record` adds the rollout."""

    kind: PlayerKind = "loop"

    def play(self, entry: Entry, side: Side) -> None:
        entry.start_rollout(side.label)


class CommandPlayer(ManualPlayer):
    """Runs a command for each policy, with no shell. Its output goes to a file in `logs`."""

    kind: PlayerKind = "command"

    def __init__(
        self, console: Console, commands: Mapping[str, Sequence[str]], folder: Path, logs: Path
    ) -> None:
        super().__init__(console)
        self._commands, self._folder, self._logs = commands, folder, logs

    def get_ready(self, entry: Entry, side: Side) -> None:
        # All of them, so that the pause says nothing about this label.
        if missing_program(self._commands, self._folder):
            self._console.paused(_NO_PROGRAM)
            while missing_program(self._commands, self._folder):
                self._console.wait(1)
            self._console.paused(None)
        super().get_ready(entry, side)

    def play(self, entry: Entry, side: Side) -> None:
        record, label, policy = entry.record, side.label, side.policy or ""
        video = entry.start_rollout(label).absolute() / f"{VIDEO}.mp4"
        values = {"task": record.instruction, "seed": str(record.seed), VIDEO: str(video)}
        program, *arguments = self._commands[policy]
        filled = [filled_in(each, record.conditions | values) for each in arguments]
        self._logs.mkdir(exist_ok=True)
        log = self._logs / f"{quote(policy, safe='')[:200]}.log"
        with contextlib.ExitStack() as stack:
            try:
                command = [_located(program, self._folder), *filled]
                process = stack.enter_context(_running(command, self._folder, log))
            except OSError as error:
                entry.drop_rollout(label)
                raise CannotStart(f"Its command could not start: {error.strerror}.") from None
            rollout = self._watch(entry, lambda: process.poll() is not None)
        if rollout.ended == "finished" and process.returncode:
            rollout.ended = "crashed"
            self._console.tell(
                f"The command of policy {label} ended with an error. Score what it did, or run "
                f"it again if the policy was not at fault. The commands' output is in {self._logs}."
            )
        self._keep(entry, label, rollout)


def missing_program(commands: Mapping[str, Sequence[str]], folder: Path) -> str | None:
    """The first program of these commands that cannot be found, or may not be run."""
    programs = (_located(command[0], folder) for command in commands.values())
    return next((program for program in programs if not shutil.which(program)), None)


def _located(program: str, folder: Path) -> str:
    return str(folder.absolute() / Path(program).expanduser()) if "/" in program else program


@contextlib.contextmanager
def _running(command: list[str], folder: Path, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """On leaving, the command and its children have ended."""
    watch = [sys.executable, "-P", "-m", "robot_arena.experiments.guard"]
    # In sessions of their own, neither gets the terminal's Ctrl-C, nor can write on it.
    with (
        log.open("ab") as output,
        subprocess.Popen(watch, stdin=subprocess.PIPE, bufsize=0, start_new_session=True) as guard,
    ):
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        assert guard.stdin
        guard.stdin.write(b"%d\n" % process.pid)
        try:
            yield process
        finally:
            # After Ctrl-C, Popen itself would wait only a quarter of a second.
            guard.communicate()
            process.wait()
