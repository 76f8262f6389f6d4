"""Measuring how alike the episodes of a session started."""

import io
from collections.abc import Collection
from contextlib import suppress
from itertools import groupby

import PIL.Image
from sqlalchemy import select

from robot_arena.core.database.tables.ingest import Media, SceneDifference
from robot_arena.core.database.tables.sessions import SHOWN_UPLOAD, Episode, Upload
from robot_arena.core.runtime import Runtime
from robot_arena.wire.scenes import changed_areas


def differences_from(runtime: Runtime, upload_ids: Collection[int]) -> list[SceneDifference]:
    """These videos' first frames against the same camera's in their sessions' first episodes.

    If one is itself the first that has been checked, each of the others is set against it.
    """
    sessions = select(Episode.session_id).join(Upload).where(Upload.id.in_(upload_ids))
    checked = (
        select(Episode.session_id, Upload.kind, Upload.id, Media.frame_key)
        .join_from(Episode, Upload)
        .join(Media)
        .where(Episode.session_id.in_(sessions.correlate(None)), SHOWN_UPLOAD)
        .where(Media.frame_key.is_not(None))
        .order_by(Episode.session_id, Upload.kind, Episode.label)
    )
    with runtime.database.read() as db:
        rows = db.execute(checked).all()
    found = []
    for _, (first, *others) in groupby(rows, lambda row: (row.session_id, row.kind)):
        later = [row for row in others if first.id in upload_ids or row.id in upload_ids]
        # One lost picture must not keep the other sessions from being measured.
        with suppress(FileNotFoundError):
            picture = _read(runtime, first.frame_key) if later else b""
            for row in later:
                share = _share(picture, _read(runtime, row.frame_key))
                found.append(
                    SceneDifference(upload_id=first.id, other_upload_id=row.id, share=share)
                )
    return found


def _read(runtime: Runtime, key: str) -> bytes:
    return b"".join(runtime.objects.read(key))


def _share(first: bytes, later: bytes) -> float:
    # A simulator starts every policy from the very same picture.
    return 0.0 if first == later else float(changed_areas(_picture(first), _picture(later)).mean())


def _picture(jpeg: bytes) -> PIL.Image.Image:
    """The decoder wrote this file, so it is no stranger's."""
    picture = PIL.Image.open(io.BytesIO(jpeg), formats=["JPEG"])
    picture.thumbnail((640, 640))
    return picture
