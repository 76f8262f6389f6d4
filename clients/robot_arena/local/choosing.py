"""The arena of an experiment: the one that is configured or running, or else one started for it."""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import httpx

from robot_arena.errors import UserError
from robot_arena.local.connection import connect
from robot_arena.local.home import UP_LOCK, USERS_LOCK, Connection, find_connection, lock_alone
from robot_arena.local.ports import answers
from robot_arena.wire.client import ArenaClient

_START_SECONDS = 300


class ChosenArena(NamedTuple):
    client: ArenaClient
    # Set if it runs on this machine.
    own: Connection | None
    # It runs only while commands use it.
    started: bool


def _print(message: str) -> None:
    print(message, file=sys.stderr)


@contextlib.contextmanager
def chosen_arena(
    local: bool,
    url: str = "",
    secret: str = "",
    *,
    demo: bool = False,
    reading: bool = False,
    note: Callable[[str], None] = _print,
) -> Iterator[ChosenArena]:
    """`url` and `secret` are a station's. Only with `demo` will a running demo do.

    A command that is only `reading` starts no service, unless results are still to be computed.
    """
    from robot_arena.core.settings import load_settings

    settings = load_settings()
    own = find_connection(home := settings.home, demo=demo)
    if not local and (url or os.environ.get("ARENA_URL", "").strip()):
        client = connect(url or None)
        if secret and "Authorization" not in client.http.headers:
            client = connect(client.url, secret)
        yield ChosenArena(client, own if own and own.url == client.url else None, False)
        return
    token = "" if local else os.environ.get("ARENA_TOKEN", "").strip()
    if reading and own is None:
        from robot_arena.local.database import is_settled, working_command_token
        from robot_arena.local.reading import api_in_process

        if (own_token := working_command_token(settings)) and is_settled(settings):
            own = Connection(f"http://127.0.0.1:{settings.port}", own_token, {})
            with api_in_process(settings) as transport:
                client = ArenaClient(own.url, token or own_token, transport=transport)
                yield ChosenArena(client, own, True)
            return
    with _kept_up(home):
        own = _started(home, demo, note)
        yield ChosenArena(connect(own.url, token or own.token), own, bool(own.on_demand_pid))


@contextlib.contextmanager
def _kept_up(home: Path) -> Iterator[None]:
    """An arena that was started on demand stops when the last command leaves this."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home / USERS_LOCK).open("w") as users:
        # This waits while an arena is stopping.
        fcntl.flock(users, fcntl.LOCK_SH)
        try:
            yield
        finally:
            own = find_connection(home, demo=False)
            if own and own.on_demand_pid and lock_alone(users):
                os.kill(own.on_demand_pid, signal.SIGTERM)
                with (home / UP_LOCK).open("w") as running:
                    fcntl.flock(running, fcntl.LOCK_SH)


def _started(home: Path, demo: bool, note: Callable[[str], None]) -> Connection:
    """The arena in `home` once it answers. Of several commands, one starts it and the rest wait."""
    (home / "logs").mkdir(exist_ok=True)
    with (home / "logs" / "supervisor.log").open("a+", errors="replace") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        process, logged, deadline = None, log.tell(), time.monotonic() + _START_SECONDS
        while not ((own := find_connection(home, demo=demo)) and _answers(own.url)):
            if own is None and process is None:
                note(f"Starting an arena on this machine, with its data in {home}.")
                process = _spawn(Path(log.name))
            if process and process.poll() is not None:
                log.seek(logged)
                raise UserError(log.read().strip() or "the arena stopped as it was starting")
            if time.monotonic() > deadline:
                raise UserError(f"the arena does not answer; see {home / 'logs'}")
            time.sleep(0.02)
        log.seek(logged)
        for line in log.read().splitlines():
            note(line)
    return own


def _spawn(log: Path) -> subprocess.Popen[bytes]:
    with log.open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "robot_arena.local.on_demand"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            # It may outlive this command, and must not get its Ctrl-C.
            start_new_session=True,
        )


def _answers(url: str) -> bool:
    address = httpx.URL(url)
    return answers(address.host, address.port or 80)
