"""What the official web site and third-party scripts read, in the shapes that they expect."""

import html
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from apiflask import APIBlueprint
from flask import Response, jsonify, request
from sqlalchemy import select, tuple_
from sqlalchemy.orm import selectinload

from robot_arena.broker.boards.versions import unlisted
from robot_arena.broker.http.access import Access
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.routing import Reading, route
from robot_arena.broker.reports.markdown import Markdown, as_entities
from robot_arena.broker.reports.queries import current_report
from robot_arena.broker.sessions.visibility import without_emails
from robot_arena.core.boards import COUNTED, official_method, present_snapshot, question_key
from robot_arena.core.database.tables.ingest import Media
from robot_arena.core.database.tables.policies import CURRENT_VERSION, Policy, PolicyVersion
from robot_arena.core.database.tables.ranking import Board
from robot_arena.core.database.tables.reports import PolicyReport
from robot_arena.core.database.tables.sessions import SHOWN_UPLOAD, Episode, Session, Upload
from robot_arena.core.database.transactions import Database, Transaction
from robot_arena.wire.api.base import iso_time
from robot_arena.wire.api.boards import BoardQuery
from robot_arena.wire.api.reports import Report
from robot_arena.wire.platforms import DEFAULT_PLATFORM

blueprint = APIBlueprint("official_site", __name__, enable_openapi=False)

_BATCH = 2000
# The site inserts a report's text as HTML.
_MARKDOWN = Markdown(as_entities, lambda session_id: f"<ref>{html.escape(session_id)}</ref>")

# By session and label, the URLs of the views `wrist` and `third_person`.
_Videos = defaultdict[tuple[str, str], dict[str, str]]


@route(blueprint, "GET", "/api/leaderboard", Access.PUBLIC)
def official_leaderboard(db: Reading) -> dict[str, Any]:
    """This shape cannot mark provisional policies, so it omits them."""
    if (snapshot := present_snapshot(db, DEFAULT_PLATFORM)) is None:
        return {"last_updated": None, "board": []}
    key = question_key(BoardQuery.model_validate({"method": official_method(snapshot)}))
    stored = select(Board.standings).filter_by(question=key, snapshot_id=snapshot.id)
    board, left_out = db.execute(stored).scalar_one(), unlisted(db, DEFAULT_PLATFORM).all
    listed = [line for line in board.get("policies", ()) if line["policy"] not in left_out]
    lines = [
        {
            "policy": line["policy"],
            "score": round(line["score"]),
            "std": round(line["std"], 1),
            "open_source": board["details"][line["policy"]]["open_source"],
            "num_evals": line["comparisons"],
        }
        for line in [line for line in listed if not line["provisional"]] or listed
    ]
    return {"last_updated": iso_time(snapshot.published_at), "board": lines}


@route(blueprint, "GET", "/api/list_ab_evaluations", Access.PUBLIC)
def list_ab_evaluations() -> Response:
    """Every comparison, streamed because the list has no pages."""
    return Response(_document(runtime().database, request.url_root), mimetype="application/json")


@route(blueprint, "GET", "/api/policy_analysis.json", Access.PUBLIC)
def policy_analysis(db: Reading) -> Response:
    """The reports on the current versions of the default platform's policies."""
    rows = db.execute(
        select(Policy.name, PolicyReport.document)
        .join(PolicyVersion, CURRENT_VERSION)
        .join(PolicyReport)
        .where(Policy.platform == DEFAULT_PLATFORM, ~Policy.hidden)
        .order_by(Policy.name)
    ).all()
    reports = [current_report(db, name, document) for name, document in rows if document]
    return jsonify([_analysis(db, report) for report in reports if report.overall.comparisons])


def _document(database: Database, root: str) -> Iterator[str]:
    related = (Session.organization, Session.evaluator, Session.episodes)
    newest = (
        select(Session)
        .where(COUNTED)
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
            videos = _videos(db, (session.public_id for session in sessions), root)
        if not sessions:
            break
        yield separator + ", ".join(json.dumps(_evaluation(row, videos)) for row in sessions)
        last = (sessions[-1].closed_at, sessions[-1].id)
        batch, separator = newest.where(tuple_(Session.closed_at, Session.id) < last), ", "
    yield "]}"


def _evaluation(session: Session, videos: _Videos) -> dict[str, Any]:
    def side(label: str) -> dict[str, Any]:
        episode = session.episode(label)
        return {
            "name": episode.version.title,
            "partial_success": episode.progress,
            "wrist_video_url": videos[session.public_id, label].get("wrist"),
            "third_person_video_url": videos[session.public_id, label].get("third_person"),
        }

    return {
        "session_id": session.public_id,
        "university": session.organization.name,
        "completion_time": iso_time(session.closed_at),
        "evaluator_name": session.evaluator.pseudonym,
        "preference": session.preference,
        "longform_feedback": without_emails(session.feedback),
        "language_instruction": without_emails(session.instruction),
        "policyA": side("A"),
        "policyB": side("B"),
    }


def _analysis(db: Transaction, report: Report) -> dict[str, Any]:
    cited = {citation.session_id: citation for citation in report.quotations()}
    videos = _videos(db, cited, request.url_root)
    views = {id_: videos[id_, citation.side] for id_, citation in cited.items()}
    return {
        "policy_name": report.policy,
        "number_of_head_to_head_evaluations": report.overall.comparisons,
        "summary": as_entities(" ".join(claim.text for claim in report.summary)),
        "full_report": _MARKDOWN.of(report),
        "session_id_to_video_path": {
            id_: urls.get("third_person", urls.get("wrist")) for id_, urls in views.items()
        },
        "session_id_to_prompt": {id_: citation.instruction for id_, citation in cited.items()},
    }


def _videos(db: Transaction, session_ids: Iterable[str], root: str) -> _Videos:
    """Of several third-person views, the one that the policy had."""
    found: _Videos = defaultdict(dict)
    playable = (
        select(Session.public_id, Episode.label, Episode.camera, Upload.kind, Upload.id)
        .join_from(Session, Episode)
        .join(Upload)
        .join(Media)
        .where(Session.public_id.in_(list(session_ids)), SHOWN_UPLOAD, Media.error.is_(None))
    )
    for session_id, label, camera, kind, upload_id in db.execute(playable):
        urls, view = found[session_id, label], "wrist" if kind == "wrist" else "third_person"
        if view not in urls or kind == camera:
            urls[view] = f"{root}api/v1/media/{upload_id}/video"
    return found
