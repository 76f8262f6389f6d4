"""The child processes in which sources run."""

import sys
import threading
from typing import Any

from robot_arena.foreign.child import Child, find_python
from robot_arena.foreign.errors import DriverError


class Process:
    """A child that any thread may call."""

    def __init__(self, child: Child, failed: threading.Event) -> None:
        self.child, self._failed, self._lock = child, failed, threading.Lock()

    def call(self, method: str, *arguments: object) -> Any:
        with self._lock:
            try:
                return self.child.call(method, *arguments)
            finally:
                if self.child.ended:
                    self._failed.set()


class Processes:
    """Starts each process once, however many sources ask for it. Their output goes to `log`."""

    def __init__(self, log: str | None = None) -> None:
        # Set if one of them dies.
        self.failed = threading.Event()
        self._log, self._lock, self._closed = log, threading.Lock(), False
        self._started: dict[tuple[str, ...], Process] = {}

    def get(self, python: str | None, name: str, *arguments: str) -> Process:
        """`name` is a class in the package `hosted`, as MODULE:CLASS."""
        interpreter = find_python(python or sys.executable)
        key = (str(interpreter), name, *arguments)
        with self._lock:
            if self._closed:
                raise DriverError("serving has ended")
            if key not in self._started:
                path = f"robot_arena.serving.hosted.{name}"
                child = Child(interpreter, "the policy's process", path, self._log, *arguments)
                self._started[key] = Process(child, self.failed)
            return self._started[key]

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for process in self._started.values():
            process.child.end()
