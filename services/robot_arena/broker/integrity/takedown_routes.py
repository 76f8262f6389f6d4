"""Taking a session's videos down, and putting them back."""

from robot_arena.broker.http.access import Access, caller
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.routing import api_blueprint, route
from robot_arena.broker.integrity.operator_log import record
from robot_arena.broker.integrity.takedowns import set_taken_down
from robot_arena.core.database.tables.sessions import Session
from robot_arena.wire.api.integrity import FileState, FileStates, TakeDown

blueprint = api_blueprint("Integrity", "takedowns")


@route(blueprint, "POST", "/sessions/<session_id>/take-down", Access.OPERATOR)
def take_files_down(session_id: str, body: TakeDown) -> FileStates:
    """Stop serving a session's files, and copies of them, to anyone. Its result still counts."""
    return _change(session_id, body, down=True)


@route(blueprint, "POST", "/sessions/<session_id>/take-down/restoration", Access.OPERATOR)
def put_files_back(session_id: str, body: TakeDown) -> FileStates:
    """Undo a take-down."""
    return _change(session_id, body, down=False)


def _change(session_id: str, body: TakeDown, *, down: bool) -> FileStates:
    with runtime().database.write() as db:
        files = [
            FileState(
                id=upload.id,
                session_id=db.get_one(Session, upload.episode.session_id).public_id,
                label=upload.episode.label,
                camera=upload.kind,
                taken_down_at=upload.taken_down_at,
            )
            for upload in set_taken_down(db, session_id, body, down=down)
        ]
        subject = f"{session_id}: files {', '.join(str(file.id) for file in files)}"
        record(db, caller(), "video.take-down" if down else "video.restore", subject, body.reason)
        return FileStates(files=files)
