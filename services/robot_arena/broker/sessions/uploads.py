"""An episode's files. An object is stored before its row is written, so a row always has one."""

import uuid
from collections.abc import Mapping
from typing import IO

from sqlalchemy import select

from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.platforms.stations import check_file_kind
from robot_arena.broker.sessions.lifecycle import (
    check_takes_episodes,
    labelled_episode,
    own_session,
    receipt_for,
    record_episode,
)
from robot_arena.core.clock import now
from robot_arena.core.database.tables.sessions import Episode, Session, Upload
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.events.kinds import EpisodeUploaded
from robot_arena.core.events.outbox import announce
from robot_arena.core.runtime import Runtime
from robot_arena.wire.api.sessions import EpisodeResult, Receipt, SessionKind, UploadTarget
from robot_arena.wire.platforms import TRAJECTORY

MAX_UPLOADS_PER_ATTEMPT = 100


def object_key(session_id: str, label: str, kind: str, upload_id: str) -> str:
    """A file's key in the object store. An evaluator sees it, so it names no policy."""
    extension = "npz" if kind == TRAJECTORY else "mp4"
    return f"sessions/{session_id}/{label}/{kind}-{upload_id}.{extension}"


def attach(
    db: Transaction, episode: Episode, kind: str, key: str, size: int, *, ring: bool = True
) -> None:
    earlier = [upload for upload in episode.uploads if upload.kind == kind]
    if any(upload.key == key for upload in earlier):
        return
    for upload in earlier:
        upload.replaced = True
    # A station that sends a video again must not undo its take-down.
    taken_down_at = max(filter(None, (upload.taken_down_at for upload in earlier)), default=None)
    episode.uploads.append(
        upload := Upload(kind=kind, key=key, size=size, taken_down_at=taken_down_at)
    )
    db.flush()
    if kind != TRAJECTORY:
        announce(db, EpisodeUploaded(episode.session_id, upload.id), ring=ring)


def receive_episode(
    runtime: Runtime,
    who: Caller,
    session_id: str,
    label: str,
    result: EpisodeResult,
    files: Mapping[str, IO[bytes]],
) -> Receipt:
    """A result together with its files: all of it is recorded, or none."""
    with runtime.database.read() as db:
        session = own_session(db, who, session_id, locked=False)
        for kind in files:
            check_file_kind(session, kind)
        _check_takes_files(session, labelled_episode(session, label))
    stored = {kind: _store(runtime, session_id, label, kind, files[kind]) for kind in files}
    with runtime.database.write() as db:
        session = own_session(db, who, session_id)
        episode = record_episode(db, session, label, result)
        for kind, (key, size) in stored.items():
            attach(db, episode, kind, key, size, ring=_is_awaited(session))
        return receipt_for(db, session)


def receive_file(
    runtime: Runtime, who: Caller, session_id: str, label: str, kind: str, source: IO[bytes]
) -> Receipt:
    _check_file_allowed(runtime, who, session_id, label, kind)
    key, size = _store(runtime, session_id, label, kind, source)
    return _record_file(runtime, who, session_id, label, kind, key, size)


def offer_upload(
    runtime: Runtime, who: Caller, session_id: str, label: str, kind: str, size: int
) -> UploadTarget:
    if size > (limit := runtime.settings.max_upload_bytes):
        raise Refusal(413, f"a file may hold {limit} bytes", field="size")
    _check_file_allowed(runtime, who, session_id, label, kind)
    upload_id = uuid.uuid4().hex
    url = runtime.objects.upload_url(object_key(session_id, label, kind, upload_id), size)
    return UploadTarget(url=url, upload_id=upload_id if url else None)


def confirm_upload(
    runtime: Runtime, who: Caller, session_id: str, label: str, kind: str, upload_id: str
) -> None:
    """Records a presigned upload under a new key, so that nothing can overwrite it later."""
    _check_file_allowed(runtime, who, session_id, label, kind)
    sent = object_key(session_id, label, kind, upload_id)

    def recorded() -> bool:
        own = select(Upload.key).join(Episode).join(Session).where(Session.public_id == session_id)
        with runtime.database.read() as db:
            return any(f"/{label}/{kind}-{upload_id}-" in key for key in db.scalars(own))

    if recorded():
        return
    key = object_key(session_id, label, kind, f"{upload_id}-{uuid.uuid4().hex[:8]}")
    try:
        runtime.objects.copy_upload(sent, key)
    except FileNotFoundError:
        # An earlier try of this request may have finished meanwhile.
        if recorded():
            return
        raise Refusal(409, "the object store has no such file yet", field="upload_id") from None
    _record_file(runtime, who, session_id, label, kind, key, runtime.objects.size(key))
    # Last, so that a confirmation that was cut off can be sent again.
    runtime.objects.drop_upload(sent)


def _store(
    runtime: Runtime, session_id: str, label: str, kind: str, source: IO[bytes]
) -> tuple[str, int]:
    key = object_key(session_id, label, kind, uuid.uuid4().hex)
    runtime.objects.put(key, source)
    return key, runtime.objects.size(key)


def _record_file(
    runtime: Runtime, who: Caller, session_id: str, label: str, kind: str, key: str, size: int
) -> Receipt:
    with runtime.database.write() as db:
        session = own_session(db, who, session_id)
        session.active_at = now()
        attach(db, _episode_for_file(session, label), kind, key, size, ring=_is_awaited(session))
        return receipt_for(db, session)


def _is_awaited(session: Session) -> bool:
    """A simulator sends a round's videos many a second, and nobody waits for any one of them."""
    return session.kind != SessionKind.ROUND


def _check_file_allowed(
    runtime: Runtime, who: Caller, session_id: str, label: str, kind: str
) -> None:
    with runtime.database.read() as db:
        session = own_session(db, who, session_id, locked=False)
        check_file_kind(session, kind)
        _episode_for_file(session, label)


def _episode_for_file(session: Session, label: str) -> Episode:
    episode = labelled_episode(session, label)
    _check_takes_files(session, episode)
    if episode.reported_at is None:
        raise Refusal(409, f"send episode {label} before its files", field="label")
    return episode


def _check_takes_files(session: Session, episode: Episode) -> None:
    check_takes_episodes(session)
    if len(episode.uploads) >= MAX_UPLOADS_PER_ATTEMPT:
        raise Refusal(409, f"an episode takes {MAX_UPLOADS_PER_ATTEMPT} files", field="label")
