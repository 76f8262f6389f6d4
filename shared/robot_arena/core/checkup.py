"""Whether an arena's settings, stores and data are sound. It changes no data."""

import difflib
import queue
import tempfile
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from kombu.exceptions import OperationalError
from redis import RedisError
from sqlalchemy import Executable, func, null, select, text, union_all
from sqlalchemy.exc import DBAPIError

from robot_arena.core.credits.checks import ledger_faults
from robot_arena.core.database.schema import is_known, latest_revision, stored_revision
from robot_arena.core.database.tables.ingest import Media
from robot_arena.core.database.tables.ledger import Entry
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.sessions import Upload
from robot_arena.core.events.outbox import PARKED, WAITING
from robot_arena.core.events.queue import round_trip
from robot_arena.core.objects.store import StoreUnavailable
from robot_arena.core.room import check_database_room, check_room
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings

_NAMED = 5


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    SKIPPED = "skipped"


class Result(NamedTuple):
    check: str
    status: Status
    detail: str


_Answer = tuple[Status, str]


def check_names(variables: Iterable[str]) -> Result:
    """A misspelt variable is silently ignored. Kubernetes adds others that begin the same way."""
    known = [name.upper() for name in Settings.model_fields] + ["URL", "TOKEN", "CODE"]
    given = {name.upper()[6:] for name in variables if name.upper().startswith("ARENA_")}
    doubts = [
        f"ARENA_{name} is not a setting; is it ARENA_{meant}?"
        for name in sorted(given.difference(known))
        for meant in difflib.get_close_matches(name, known, n=1, cutoff=0.8)
    ]
    return Result("settings", Status.WARNING if doubts else Status.OK, " ".join(doubts) or "valid")


def check_stores(runtime: Runtime) -> Iterator[Result]:
    passed: set[str] = set()
    for name, check, needs in _CHECKS:
        if lacking := [need for need in needs if need not in passed]:
            yield Result(name, Status.SKIPPED, f"it needs the {lacking[0]} check to pass")
            continue
        try:
            status, detail = check(runtime)
        except DBAPIError as error:
            status, detail = Status.FAILED, str(error.orig).splitlines()[0]
        except (StoreUnavailable, OperationalError, RedisError, OSError) as error:
            status, detail = Status.FAILED, str(error)
        if status is Status.OK:
            passed.add(name)
        yield Result(name, status, detail)


def _database(runtime: Runtime) -> _Answer:
    with runtime.database.read() as db:
        if runtime.settings.database_url:
            return Status.OK, f"PostgreSQL {db.scalar(text('SHOW server_version'))}"
        if (found := db.scalar(text("PRAGMA quick_check(1)"))) != "ok":
            return Status.FAILED, f"the SQLite file is damaged: {found}"
    return Status.OK, f"SQLite in {runtime.settings.home}"


def _queue(runtime: Runtime) -> _Answer:
    try:
        round_trip(runtime.doorbell.app)
    except queue.Empty:
        return Status.FAILED, "a message that was sent did not arrive"
    return Status.OK, "Redis" if runtime.settings.redis_url else "a folder"


def _objects(runtime: Runtime) -> _Answer:
    runtime.objects.check()
    bucket = runtime.settings.s3_bucket
    return Status.OK, f"the bucket {bucket}" if bucket else "a folder"


def _room(runtime: Runtime) -> _Answer:
    with runtime.database.read() as db:
        check_database_room(db, runtime.settings)
    # Uploads, and videos being checked, pass through it.
    check_room(Path(tempfile.gettempdir()))
    return Status.OK, "the database and the temporary folder take writes"


def _schema(runtime: Runtime) -> _Answer:
    with runtime.database.read() as db:
        stored = stored_revision(db)
    if stored == latest_revision():
        return Status.OK, f"at {stored}"
    if stored is None:
        return Status.FAILED, "the database holds no arena; run `arena migrate`"
    if is_known(stored):
        return Status.FAILED, f"at {stored}, not {latest_revision()}; run `arena migrate`"
    return Status.FAILED, f"at {stored}, from a later robot-arena; upgrade this one"


def _events(runtime: Runtime) -> _Answer:
    count = select(func.count(OutboxRow.id))
    with runtime.database.read() as db:
        waiting, parked = db.scalar(count.where(WAITING)), db.scalar(count.where(PARKED))
    if parked:
        return Status.WARNING, f"{waiting} waiting, {parked} parked; see `arena event --help`"
    return Status.OK, f"{waiting} waiting, none parked"


def _ledger(runtime: Runtime) -> _Answer:
    with runtime.database.read(steady=True) as db:
        if faults := list(ledger_faults(db)):
            return Status.FAILED, "; ".join(faults)
        return Status.OK, f"{db.scalar(select(func.count(Entry.id)))} entries balance"


def _videos(runtime: Runtime) -> _Answer:
    made = (
        select(key, null()).where(key.is_not(None)) for key in (Media.video_key, Media.frame_key)
    )
    recorded: Executable = union_all(select(Upload.key, Upload.size), *made).execution_options(
        yield_per=1000
    )
    count, lost = 0, []
    with runtime.database.read(steady=True) as db:
        # The rows are fixed before the store is listed, so that no new upload looks lost.
        rows = db.execute(recorded)
        stored = dict(runtime.objects.listing())
        for key, size in rows:
            count += 1
            if key not in stored or size not in (None, stored[key]):
                lost.append(key)
    if not lost:
        return Status.OK, f"all {count} recorded files exist"
    named = ", ".join(lost[:_NAMED]) + (", ..." if len(lost) > _NAMED else "")
    return Status.FAILED, f"{len(lost)} of {count} files are missing or of another size: {named}"


_CHECKS: tuple[tuple[str, Callable[[Runtime], _Answer], tuple[str, ...]], ...] = (
    ("database", _database, ()),
    ("disk", _room, ("database",)),
    ("queue", _queue, ()),
    ("objects", _objects, ()),
    ("schema", _schema, ("database",)),
    ("events", _events, ("schema",)),
    ("ledger", _ledger, ("schema",)),
    ("videos", _videos, ("schema", "objects")),
)
