"""A model's label for a session, from its instruction and first frames."""

import io
from typing import Any, Literal

from PIL import Image
from pydantic import Field, create_model
from sqlalchemy import select

from robot_arena.core.boards import COUNTED
from robot_arena.core.clock import now
from robot_arena.core.database.tables.ingest import Media
from robot_arena.core.database.tables.reports import SceneLabel
from robot_arena.core.database.tables.sessions import SHOWN_UPLOAD, Episode, Session, Upload
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.runtime import Runtime
from robot_arena.reports.labelling.categories import Categories
from robot_arena.reports.model.endpoint import ask
from robot_arena.reports.model.prompting import Answer, Question
from robot_arena.wire.api.sessions import LABELS
from robot_arena.wire.platforms import TRAJECTORY

LONGEST_DESCRIPTION = 300
PICTURE_SIZE = (512, 512)

_OF_THE_PICTURE = ("view_clear", "lighting_good", "cluttered")


class Scene(Answer):
    category: str
    view_clear: bool | None
    lighting_good: bool | None
    cluttered: bool | None
    instruction_clear: bool
    reasoning_needed: bool
    description: str = Field(json_schema_extra={"maxLength": LONGEST_DESCRIPTION})


def label_scene(runtime: Runtime, categories: Categories, session_id: int) -> dict[str, Any] | None:
    """The label's new columns, or None if there is nothing for a model to do yet or any more."""
    settings = runtime.settings
    with runtime.database.read() as db:
        instruction = db.scalar(select(Session.instruction).filter_by(id=session_id).where(COUNTED))
        label = db.get(SceneLabel, session_id)
        keys = _frame_keys(db, session_id) if settings.llm_vision_model else []
    if instruction is None or label is None or keys is None:
        return None
    if (label.model or not instruction) and (label.frames or not keys):
        return None
    model = (None if keys else settings.llm_text_model) or settings.llm_vision_model
    if model is None:
        return None
    names: Any = Literal[tuple(categories.names)]
    data = {
        "categories": {each.name: each.meaning for each in categories.categories},
        "instruction": instruction,
    }
    answer = create_model("Scene", __base__=Scene, category=(names, ...))
    pictures = [_thumbnail(b"".join(runtime.objects.read(key))) for key in keys]
    scene = ask(runtime, Question(model, "label", data, answer, pictures=pictures))
    description = "".join(filter(str.isprintable, " ".join(scene.description.split())))
    return {
        **scene.model_dump(),
        **dict.fromkeys(() if pictures else _OF_THE_PICTURE),
        "description": description[:LONGEST_DESCRIPTION],
        "model": model,
        "frames": len(pictures),
        "scheme": categories.scheme,
        "created_at": now(),
    }


def _frame_keys(db: Transaction, session_id: int) -> list[str] | None:
    """One frame for each camera, since both episodes start alike. None while any is unchecked."""
    videos = db.execute(
        select(Upload.kind, Media.upload_id, Media.frame_key)
        .select_from(Episode)
        .join(Upload)
        .outerjoin(Media)
        .where(Episode.session_id == session_id, Episode.label.in_(LABELS))
        .where(SHOWN_UPLOAD, Upload.kind != TRAJECTORY)
        .order_by(Episode.label.desc())
    ).all()
    if any(video.upload_id is None for video in videos):
        return None
    by_camera = {video.kind: video.frame_key for video in videos if video.frame_key}
    return [key for _, key in sorted(by_camera.items())]


def _thumbnail(frame: bytes) -> bytes:
    with Image.open(io.BytesIO(frame)) as picture:
        picture.thumbnail(PICTURE_SIZE)
        picture.convert("RGB").save(small := io.BytesIO(), "JPEG", quality=85)
    return small.getvalue()
