"""The child process's program: it makes one object, and answers calls of its methods.

The object's `close()`, if it has one, runs however the parent goes. If its `silence_seconds` is not
None, its `on_silence()` runs when no call has come for that long.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import threading
import time
import traceback
from typing import Any

from robot_arena.foreign.channel import Channel
from robot_arena.foreign.errors import DriverError, explained
from robot_arena.foreign.imports import resolve

CLOSE_SECONDS = 10


class _Host:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._hosted: Any = None
        self._ending = self._interruptible = False

    def interrupt(self, *_: object) -> None:
        """A signal handler. It breaks off a wait or a movement, and never a stop."""
        self._ending = True
        if self._interruptible:
            self._interruptible = False
            raise KeyboardInterrupt

    def run(self) -> None:
        try:
            with contextlib.suppress(EOFError, OSError, KeyboardInterrupt):
                self._interruptible = True
                while not self._ending:
                    self._answer()
        finally:
            self._interruptible = False
            if hasattr(self._hosted, "close"):
                self._hosted.close()

    def _answer(self) -> None:
        if not self._channel.has_message(getattr(self._hosted, "silence_seconds", None)):
            self._call("on_silence", [])
            return
        method, arguments = self._channel.receive()
        try:
            reply = {"result": self._call(method, arguments)}
        except DriverError as error:
            reply = {"error": str(error)}
        self._channel.send(reply)

    def _call(self, method: str, arguments: list[Any]) -> object:
        if self._hosted is None:
            with explained(f"{method} cannot be loaded"):
                self._hosted = resolve(method)(*arguments)
            return None
        self._interruptible = method not in ("stop", "close", "on_silence")
        try:
            return getattr(self._hosted, method)(*arguments)
        finally:
            self._interruptible = True


def _watch_parent(lifeline: int, main_thread: int) -> None:
    """The parent never writes to `lifeline`, so the read returns when it closes it or dies."""
    os.read(lifeline, 1)
    signal.pthread_kill(main_thread, signal.SIGTERM)
    time.sleep(CLOSE_SECONDS)
    os._exit(1)


def main(connection: int, lifeline: int) -> None:
    for descriptor in (connection, lifeline):
        os.set_inheritable(descriptor, False)
    host = _Host(Channel(socket.socket(fileno=connection)))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, host.interrupt)
    watched = (lifeline, threading.get_ident())
    threading.Thread(target=_watch_parent, args=watched, daemon=True).start()
    status = 1
    try:
        host.run()
        status = 0
    except DriverError as error:
        print(error, file=sys.stderr)
    except Exception:
        traceback.print_exc()
    finally:
        # Without waiting for a driver's threads, or running destructors that turn motors off.
        os._exit(status)
