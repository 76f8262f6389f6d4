"""The files by which commands find a running arena in its folder."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from robot_arena.errors import UserError

DEMO_FOLDER = "demo"
# Held by the arena that runs in the folder.
UP_LOCK = "up.lock"
# Shared by the commands that use it.
USERS_LOCK = "users.lock"
_CONNECTION = "connection.json"


class Connection(NamedTuple):
    url: str
    token: str
    metrics_ports: dict[str, int]
    # The supervisor of an arena that runs only while commands use it.
    on_demand_pid: int | None = None


def find_connection(home: Path, *, demo: bool = True) -> Connection | None:
    """Returns the arena that runs in `home`, or else, with `demo`, its demo."""
    for folder in (home, home / DEMO_FOLDER) if demo else (home,):
        try:
            with (folder / _CONNECTION).open() as file:
                if _is_locked(file.fileno()):
                    return Connection(**json.load(file))
        except FileNotFoundError:
            continue
    return None


@contextmanager
def published(home: Path, connection: Connection) -> Iterator[None]:
    """The file stays locked, so that one left by a killed arena is not believed."""
    write_secret(path := home / _CONNECTION, json.dumps(connection._asdict()))
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def sole_use(home: Path) -> Iterator[None]:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home / UP_LOCK).open("w") as file:
        if not lock_alone(file):
            raise UserError(f"an arena is already running in {home}; stop it first")
        yield


def lock_alone(file: IO[str]) -> bool:
    """Takes the file's lock, unless another process holds it."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def write_secret(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text)


def _is_locked(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False
