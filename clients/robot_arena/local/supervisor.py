"""Keeping a set of processes running, and stopping them together.

They are forked, so that they share the libraries that the supervisor has loaded. The supervisor
must therefore run no thread and hold no connection.
"""

import contextlib
import multiprocessing
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from pathlib import Path

LOG_BYTES = 50 * 2**20
RESTART_SECONDS = 2
GRACE_SECONDS = 5

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass
class Child:
    name: str
    run: Callable[[], None]
    log: Path
    stop_signal: signal.Signals = signal.SIGTERM
    _process: BaseProcess | None = field(default=None, init=False)
    _started: float = field(default=0.0, init=False)

    def start(self) -> None:
        process = multiprocessing.get_context("fork").Process(target=self._main, name=self.name)
        process.start()
        self._process, self._started = process, time.monotonic()
        self.log.with_suffix(".pid").write_text(f"{process.pid}\n")

    def _main(self) -> None:
        # Ctrl-C then reaches only the supervisor, which stops things in order.
        os.setsid()
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        with self.log.open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        threading.Thread(target=_end_with_supervisor, name="supervisor", daemon=True).start()
        self.run()

    @property
    def died(self) -> bool:
        return self._process is not None and not self._process.is_alive()

    def last_log_line(self) -> str:
        return "".join(self.log.read_text(errors="replace").splitlines()[-1:])

    def keep_running(self, note: Callable[[str], None]) -> None:
        """Starts it if it is not running, and keeps its log within LOG_BYTES."""
        if self.died and time.monotonic() > self._started + RESTART_SECONDS:
            note(f"{self.name} stopped and is starting again; see {self.log}")
            self.reap(0)
        if self._process is None:
            self.start()
        if self.log.stat().st_size > LOG_BYTES:
            shutil.copyfile(self.log, self.log.with_suffix(".old.log"))
            os.truncate(self.log, 0)

    def ask_to_stop(self) -> None:
        if self._process and self._process.pid and self._process.is_alive():
            os.kill(self._process.pid, self.stop_signal)

    def reap(self, seconds: float) -> None:
        """Wait, then kill what is left of its process group. The outbox redoes any cut-off work."""
        if not (self._process and self._process.pid):
            return
        self._process.join(max(seconds, 0))
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()
        self._process = None
        self.log.with_suffix(".pid").unlink(missing_ok=True)


def supervise(
    children: Sequence[Child], note: Callable[[str], None], until: Callable[[], bool]
) -> None:
    while not until():
        for child in children:
            # A full disk must not end the watch.
            with contextlib.suppress(OSError):
                child.keep_running(note)
        time.sleep(0.2)


def stop_all(children: Sequence[Child]) -> None:
    for child in reversed(children):
        child.ask_to_stop()
    deadline = time.monotonic() + GRACE_SECONDS
    for child in children:
        child.reap(deadline - time.monotonic())


def interrupt_on_stop_signals() -> None:
    """The first raises KeyboardInterrupt. A second must not cut the orderly stop short."""

    def interrupt(*_: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in _STOP_SIGNALS:
        signal.signal(number, interrupt)


def _end_with_supervisor() -> None:
    supervisor = multiprocessing.parent_process()
    assert supervisor
    supervisor.join()
    os.killpg(0, signal.SIGKILL)
