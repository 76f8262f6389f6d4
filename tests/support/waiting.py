import contextlib
import fcntl
import os
import random
import socket
import tempfile
import time
from pathlib import Path

import httpx

# `httpx.get` loads every CA certificate anew, which in a polling loop slows the server awaited.
poller = httpx.Client(trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))

_TRY_LOCK = fcntl.LOCK_EX | fcntl.LOCK_NB
_reserved = []


def free_port():
    """A port, and the next one, that stay free however long a server takes to start.

    They lie below those that the system hands out, and a lock keeps other test processes off.
    """
    folder = Path(tempfile.gettempdir(), f"arena-test-ports-{os.getuid()}")
    folder.mkdir(exist_ok=True)
    while True:
        port = random.SystemRandom().randrange(12_000, 32_000, 2)
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            fcntl.flock(held.enter_context((folder / str(port)).open("w")), _TRY_LOCK)
            for number in (port, port + 1):
                socket.create_server(("127.0.0.1", number)).close()
            _reserved.append(held.pop_all())
            return port


def wait_for(condition, seconds=90, what=None):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.1)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
