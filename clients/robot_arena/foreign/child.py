"""The parent's side: an object that lives in a child process."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

from robot_arena.foreign.channel import Channel
from robot_arena.foreign.errors import DriverError
from robot_arena.foreign.host import CLOSE_SECONDS

# Only `robot_arena` becomes importable. The folder above it may hold this Python's own NumPy.
_BOOTSTRAP = """
import os, sys, types
sys.path[:] = [folder for folder in sys.path if folder]
if sys.version_info < (3, 7):
    sys.exit("%s is older than Python 3.7" % sys.executable)
try:
    import numpy
except ImportError:
    sys.exit("%s needs NumPy" % sys.executable)
package = sys.modules["robot_arena"] = types.ModuleType("robot_arena")
package.__path__ = sys.argv[1].split(os.pathsep)
descriptors, sys.argv[1:] = map(int, sys.argv[2:]), []
from robot_arena.foreign.host import main
main(*descriptors)
"""
_STANDARD_ERROR = 2


def find_python(name: str | Path, folder: Path = Path()) -> Path:
    """A path from `folder`, a command on PATH, or an environment's folder."""
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises for an unknown user)
    for candidate in (path.absolute(), path / "bin" / "python", name):
        if found := shutil.which(candidate):
            # Not resolved: a virtual environment's Python is a link out of it.
            return Path(found).absolute()
    raise DriverError(f"python: {name} is not a program; give the path of an environment's Python")


class Child:
    """Makes `MODULE:CLASS(*arguments)` under `python`. Any thread may call it."""

    def __init__(self, python: Path, subject: str, path: str, *arguments: object) -> None:
        """`subject` names the child in messages."""
        self._subject, self._lock = subject, threading.Lock()
        # Set if it ends of its own accord.
        self.died = threading.Event()
        ours, theirs = socket.socketpair()
        # Room for a step's images, so that the two processes need not take turns to pass them.
        with contextlib.suppress(OSError):
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * 2**20)
        lifeline, self._lifeline = socket.socketpair()
        self._channel, self.ended = Channel(ours), False
        environment = {k: v for k, v in os.environ.items() if k != "ARENA_TOKEN"}
        environment["PATH"] = os.pathsep.join([str(python.parent), *os.get_exec_path()])
        package = os.pathsep.join(sys.modules["robot_arena"].__path__)
        descriptors = (theirs.fileno(), lifeline.fileno())
        try:
            self._process = subprocess.Popen(
                [python, "-u", "-c", _BOOTSTRAP, package, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=_STANDARD_ERROR,
                pass_fds=descriptors,
                env=environment,
                # So that Ctrl-C and Ctrl-Z reach only the parent, and the child can still act.
                start_new_session=True,
            )
        finally:
            theirs.close()
            lifeline.close()
        try:
            self.call(path, *arguments)
        except DriverError:
            self.end()
            raise

    def call(self, method: str, *arguments: object, seconds: float | None = None) -> Any:
        """The method's result. If the call is broken off or outlasts `seconds`, the child ends."""
        try:
            with self._lock:
                if self.ended:
                    raise DriverError(f"{self._subject} has ended")
                self._channel.send([method, arguments])
                self._await_reply(seconds)
                reply = self._channel.receive()
        except TimeoutError:
            self.end()
            raise DriverError(f"{self._subject} did not {method} within {seconds:g} s") from None
        except (EOFError, OSError):
            self.end()
            self.died.set()
            status = self._process.returncode
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise DriverError(f"{self._subject} ended unexpectedly ({cause})") from None
        except BaseException:
            self.end()
            raise
        if "error" in reply:
            raise DriverError(reply["error"])
        return reply["result"]

    def end(self) -> None:
        """Returns once the child has closed its object and exited."""
        self.ended = True
        self._lifeline.close()
        self._channel.close()
        try:
            self._process.wait(CLOSE_SECONDS + 1)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _await_reply(self, seconds: float | None) -> None:
        began = time.monotonic()
        while not self._channel.has_message(0.2):
            # A process that it forked may keep the socket open.
            if self._process.poll() is not None:
                raise EOFError
            if seconds is not None and time.monotonic() - began > seconds:
                raise TimeoutError
