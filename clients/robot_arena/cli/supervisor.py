"""Keeping a set of processes running, and stopping them together."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from robot_arena.cli.output import note

LOG_BYTES = 50 * 2**20
RESTART_SECONDS = 2
GRACE_SECONDS = 5


@dataclass
class Child:
    name: str
    # For the Python interpreter.
    arguments: Sequence[str]
    environment: Mapping[str, str]
    log: Path
    stop_signal: signal.Signals = signal.SIGTERM
    _process: subprocess.Popen[bytes] | None = field(default=None, init=False)
    _started: float = field(default=0.0, init=False)

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", *self.arguments],
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                # Ctrl-C then reaches only the supervisor, which stops things in order.
                start_new_session=True,
            )
        self._started = time.monotonic()

    @property
    def died(self) -> bool:
        return self._process is not None and self._process.poll() is not None

    def last_words(self) -> str:
        return "".join(self.log.read_text(errors="replace").splitlines()[-1:])

    def tend(self) -> None:
        if self.died and time.monotonic() > self._started + RESTART_SECONDS:
            note(f"{self.name} stopped and is starting again; see {self.log}")
            self.reap(0)
            self.start()
        with contextlib.suppress(FileNotFoundError):
            if self.log.stat().st_size > LOG_BYTES:
                shutil.copyfile(self.log, self.log.with_suffix(".old.log"))
                os.truncate(self.log, 0)

    def ask_to_stop(self) -> None:
        if self._process:
            self._process.send_signal(self.stop_signal)

    def reap(self, seconds: float) -> None:
        """Wait, then kill what is left of its process group. The outbox redoes any cut-off work."""
        if not self._process:
            return
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(seconds, 0))
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._process = None


def stop_all(children: Sequence[Child]) -> None:
    for child in reversed(children):
        child.ask_to_stop()
    deadline = time.monotonic() + GRACE_SECONDS
    for child in children:
        child.reap(deadline - time.monotonic())
