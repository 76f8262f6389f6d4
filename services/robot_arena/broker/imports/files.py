"""The videos and trajectories of imported episodes. They are stored here and never opened."""

import io
from typing import IO, cast

from sqlalchemy import select

from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.imports.sessions import check_takes_imports
from robot_arena.broker.sessions.uploads import attach, object_key
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.objects.store import CHUNK
from robot_arena.core.runtime import Runtime
from robot_arena.wire.api.sessions import SessionKind
from robot_arena.wire.official import FileKind


class _Whole(io.BufferedIOBase):
    """Under gunicorn a cut connection reads as the end of the body, so count the bytes."""

    def __init__(self, source: IO[bytes], size: int) -> None:
        self._source, self._missing = source, size

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        wanted = self._missing if size is None or size < 0 else min(size, self._missing)
        parts = []
        while wanted:
            if not (part := self._source.read(wanted)):
                raise Refusal(400, "the file ended before its Content-Length")
            parts.append(part)
            wanted, self._missing = wanted - len(part), self._missing - len(part)
        return b"".join(parts)


def import_file(
    runtime: Runtime,
    session_id: str,
    label: str,
    kind: FileKind,
    source: IO[bytes],
    size: int | None,
) -> bool:
    """Whether it was added. An episode keeps the first file of each kind."""
    if not size:
        raise Refusal(411, "send the size of a file that is not empty", field="Content-Length")
    if size > (limit := runtime.settings.max_upload_bytes):
        raise Refusal(413, f"a file may hold {limit} bytes", field="Content-Length")
    whole = cast(IO[bytes], _Whole(source, size))
    with runtime.database.read() as db:
        check_takes_imports(db)
        present = _has(_episode(db, session_id, label), kind)
    if present:
        # Unread, the body would reset the connection before the sender saw the reply.
        while whole.read(CHUNK):
            pass
        return False
    # Two imports at once write the same key, so neither leaves an object without a row.
    key = object_key(session_id, label, kind, f"imported-{size}")
    runtime.objects.put(key, whole)
    with runtime.database.write() as db:
        lock(db, f"imported files {session_id}")
        if _has(episode := _episode(db, session_id, label), kind):
            return False
        attach(db, episode, kind, key, size)
        return True


def _episode(db: Transaction, session_id: str, label: str) -> Episode:
    imported = (Session.public_id == session_id) & (Session.kind == SessionKind.IMPORTED)
    reported = select(Episode).join(Session).where(imported, Episode.reported_at.is_not(None))
    if episode := db.scalar(reported.where(Episode.label == label)):
        return episode
    raise Refusal(404, "no imported session has this episode", field="session_id")


def _has(episode: Episode, kind: FileKind) -> bool:
    return any(upload.kind == kind for upload in episode.uploads)
