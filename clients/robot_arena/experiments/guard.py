"""Ends a lab's command, and all that it started, when standard input closes.

It is a process of its own, so that this also happens when the station is killed. Its one line of
input is the id of the command, which leads a process group.
"""

import contextlib
import os
import select
import signal
import sys
import time

import psutil

# Each signal, and how long the command then has to end. The first is as Ctrl-C, which lets it park.
_STEPS = ((signal.SIGINT, 5), (signal.SIGTERM, 2), (signal.SIGKILL, 2))


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _family(group: int, known: set[psutil.Process]) -> set[psutil.Process]:
    """The living members of the group and of `known`, and their children in any group."""
    found = set(known)
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if os.getpgid(process.pid) == group or process.parent() in found:
                found.add(process)
    return set(filter(_is_alive, found))


def guard(group: int) -> None:
    family = _family(group, set())
    # A child in another group can be found only while its parent lives.
    while not select.select([sys.stdin], [], [], 0.5)[0]:
        family = _family(group, family)
    for number, seconds in _STEPS:
        for process in (family := _family(group, family)):
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)
        deadline = time.monotonic() + seconds
        while any(map(_is_alive, family)) and time.monotonic() < deadline:
            time.sleep(0.02)


if __name__ == "__main__" and (line := sys.stdin.readline()):
    guard(int(line))
