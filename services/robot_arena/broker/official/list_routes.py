"""The official list of every comparison, streamed because it has no pages."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from apiflask import APIBlueprint
from flask import Response, request
from sqlalchemy import select, tuple_
from sqlalchemy.orm import selectinload

from robot_arena.broker.http.access import Access
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.routing import route
from robot_arena.broker.sessions.visibility import without_emails
from robot_arena.core.database.tables.ingest import Media
from robot_arena.core.database.tables.sessions import Episode, Session, Upload
from robot_arena.core.database.transactions import Database, Transaction
from robot_arena.wire.api.sessions import SessionStatus

blueprint = APIBlueprint("official_list", __name__, enable_openapi=False)

_BATCH = 2000


@route(blueprint, "GET", "/api/list_ab_evaluations", Access.PUBLIC)
def list_ab_evaluations() -> Response:
    return Response(_document(runtime().database, request.url_root), mimetype="application/json")


def _document(database: Database, root: str) -> Iterator[str]:
    related = (Session.organization, Session.evaluator, Session.episodes)
    newest = (
        select(Session)
        .filter_by(status=SessionStatus.COUNTED)
        .order_by(Session.closed_at.desc(), Session.id.desc())
        .options(*map(selectinload, related))
        .limit(_BATCH)
    )
    batch, separator = newest, ""
    yield '{"evaluations": ['
    while True:
        # A transaction for each batch, so that a slow reader holds no connection.
        with database.read() as db:
            sessions = db.scalars(batch).all()
            videos = _videos(db, sessions, root)
        if not sessions:
            break
        yield separator + ", ".join(json.dumps(_evaluation(row, videos)) for row in sessions)
        last = (sessions[-1].closed_at, sessions[-1].id)
        batch, separator = newest.where(tuple_(Session.closed_at, Session.id) < last), ", "
    yield "]}"


_Videos = defaultdict[tuple[int, str], dict[str, str]]


def _videos(db: Transaction, sessions: Sequence[Session], root: str) -> _Videos:
    found: _Videos = defaultdict(dict)
    playable = (
        select(Episode.session_id, Episode.label, Episode.camera, Upload.kind, Upload.id)
        .select_from(Episode)
        .join(Upload)
        .join(Media)
        .where(Episode.session_id.in_([session.id for session in sessions]))
        .where(Episode.cut_reason.is_(None), ~Upload.replaced, Media.error.is_(None))
        .where(Upload.taken_down_at.is_(None))
    )
    for session_id, label, camera, kind, upload_id in db.execute(playable):
        urls, view = found[session_id, label], "wrist" if kind == "wrist" else "third_person"
        if view not in urls or kind == camera:
            urls[view] = f"{root}api/v1/media/{upload_id}/video"
    return found


def _evaluation(session: Session, videos: _Videos) -> dict[str, Any]:
    def side(label: str) -> dict[str, Any]:
        episode = session.episode(label)
        return {
            "name": episode.version.title,
            "partial_success": episode.progress,
            "wrist_video_url": videos[session.id, label].get("wrist"),
            "third_person_video_url": videos[session.id, label].get("third_person"),
        }

    assert session.closed_at
    return {
        "session_id": session.public_id,
        "university": session.organization.name,
        "completion_time": session.closed_at.isoformat().replace("+00:00", "Z"),
        "evaluator_name": session.evaluator.pseudonym,
        "preference": session.preference,
        "longform_feedback": without_emails(session.feedback),
        "language_instruction": without_emails(session.instruction),
        "policyA": side("A"),
        "policyB": side("B"),
    }
