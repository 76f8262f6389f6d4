"""Withdrawing a session's files from view. The files stay stored, and the result counts."""

from collections.abc import Collection, Sequence

from sqlalchemy import select
from sqlalchemy.orm import joinedload

from robot_arena.broker.http.errors import Refusal
from robot_arena.core.boards import CLOSED
from robot_arena.core.clock import now
from robot_arena.core.database.tables.ingest import Media
from robot_arena.core.database.tables.sessions import Episode, Session, Upload
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.wire.api.integrity import TakeDown

_LOCK = "take-downs"


def set_taken_down(
    db: Transaction, session_id: str, request: TakeDown, *, down: bool
) -> Sequence[Upload]:
    """Take the chosen files down, or put them back. Returns them and their copies elsewhere.

    Replaced uploads and attempts that were run again are included.
    """
    lock(db, _LOCK)
    # Locked, so that a replacement arriving now is either found or inherits the take-down.
    closed = select(Session.id).where(Session.public_id == session_id, CLOSED)
    if (row_id := db.scalar(closed.with_for_update(key_share=True))) is None:
        raise Refusal(404, "there is no such session", field="session_id")
    chosen = select(Upload.id).join(Episode).where(Episode.session_id == row_id)
    if request.label:
        chosen = chosen.where(Episode.label == request.label.upper())
    if request.camera:
        chosen = chosen.where(Upload.kind == request.camera)
    uploads = _with_copies(db, db.scalars(chosen).all())
    if not uploads:
        raise Refusal(404, "the session has no such file")
    for upload in uploads:
        upload.taken_down_at = (upload.taken_down_at or now()) if down else None
    return uploads


def take_down_copies(db: Transaction, upload_id: int) -> None:
    """Once a video has been checked: if it or a copy of it is taken down, all of them are."""
    lock(db, _LOCK)
    # A simulator may give thousands of equal videos, which are then not worth loading.
    own = select(Media.fingerprint).filter_by(upload_id=upload_id).correlate(None)
    down = select(Upload.id).join(Media).where(Upload.taken_down_at.is_not(None))
    if not db.scalar(down.where(Media.fingerprint == own.scalar_subquery()).limit(1)):
        return
    uploads = _with_copies(db, [upload_id])
    if moment := next((upload.taken_down_at for upload in uploads if upload.taken_down_at), None):
        for upload in uploads:
            upload.taken_down_at = upload.taken_down_at or moment


def _with_copies(db: Transaction, ids: Collection[int]) -> Sequence[Upload]:
    """These uploads, and all that have the same pictures."""
    fingerprints = select(Media.fingerprint).where(Media.upload_id.in_(ids)).correlate(None)
    copies = db.scalars(select(Media.upload_id).where(Media.fingerprint.in_(fingerprints)))
    wanted = select(Upload).where(Upload.id.in_({*ids, *copies})).order_by(Upload.id)
    return db.scalars(wanted.options(joinedload(Upload.episode))).all()
