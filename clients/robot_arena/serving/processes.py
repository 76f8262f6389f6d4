"""The child processes in which sources run."""

import sys
import threading

from robot_arena.foreign.child import Child, find_python
from robot_arena.foreign.errors import DriverError


class Processes:
    """Starts each process once, however many sources ask for it. Their output goes to `log`."""

    def __init__(self, log: str | None = None) -> None:
        # Set if one of them dies.
        self.failed = threading.Event()
        self._log, self._lock, self._closed = log, threading.Lock(), False
        self._started: dict[tuple[str, ...], Child] = {}

    def get(self, python: str | None, name: str, *arguments: str) -> Child:
        """`name` is a class in the package `hosted`, as MODULE:CLASS."""
        interpreter = find_python(python or sys.executable)
        key = (str(interpreter), name, *arguments)
        with self._lock:
            if self._closed:
                raise DriverError("serving has ended")
            if key not in self._started:
                path = f"robot_arena.serving.hosted.{name}"
                child = Child(interpreter, "the policy's process", path, self._log, *arguments)
                self._started[key], child.died = child, self.failed
            return self._started[key]

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for child in self._started.values():
            child.end()
