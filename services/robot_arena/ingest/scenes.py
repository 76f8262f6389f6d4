"""Measuring how alike the episodes of a session started."""

import io

import PIL.Image
from sqlalchemy import select

from robot_arena.core.database.tables.ingest import Media, SceneDifference
from robot_arena.core.database.tables.sessions import Episode, Upload
from robot_arena.core.runtime import Runtime
from robot_arena.wire.scenes import changed_areas


def differences_from(runtime: Runtime, upload_id: int) -> list[SceneDifference]:
    """This video's first frame against the same camera's in the session's other episodes."""
    with runtime.database.read() as db:
        upload = db.get_one(Upload, upload_id)
        checked = select(Episode.label, Upload.id, Media.frame_key).join_from(Episode, Upload)
        rows = db.execute(
            checked.join(Media).where(
                Episode.session_id == upload.episode.session_id,
                Episode.cut_reason.is_(None),
                Upload.kind == upload.kind,
                ~Upload.replaced,
                Upload.taken_down_at.is_(None),
                Media.frame_key.is_not(None),
            )
        ).all()
    frames = {row.id: row for row in rows}
    if (own := frames.pop(upload_id, None)) is None or not frames:
        return []
    pictures = {row.id: _picture(runtime, str(row.frame_key)) for row in rows}
    pairs = (sorted((own, other), key=lambda row: row.label) for other in frames.values())
    return [
        SceneDifference(
            upload_id=first.id,
            other_upload_id=later.id,
            share=float(changed_areas(pictures[first.id], pictures[later.id]).mean()),
        )
        for first, later in pairs
    ]


def _picture(runtime: Runtime, key: str) -> PIL.Image.Image:
    """The decoder wrote this file, so it is no stranger's."""
    picture = PIL.Image.open(io.BytesIO(b"".join(runtime.objects.read(key))), formats=["JPEG"])
    picture.thumbnail((640, 640))
    return picture
