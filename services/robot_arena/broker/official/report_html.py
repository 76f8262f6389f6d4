"""Reports for the official web site, which inserts their text as HTML."""

import html
from typing import Any

from sqlalchemy import select

from robot_arena.broker.reports.markdown import Markdown, as_entities
from robot_arena.broker.reports.queries import current_report
from robot_arena.core.database.tables.ingest import Media
from robot_arena.core.database.tables.policies import CURRENT_VERSION, Policy, PolicyVersion
from robot_arena.core.database.tables.reports import PolicyReport
from robot_arena.core.database.tables.sessions import Episode, Session, Upload
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api.reports import Report
from robot_arena.wire.official import FileKind
from robot_arena.wire.platforms import DEFAULT_PLATFORM

_MARKDOWN = Markdown(as_entities, lambda session_id: f"<ref>{html.escape(session_id)}</ref>")


def policy_analyses(db: Transaction, root: str) -> list[dict[str, Any]]:
    """The reports on the current versions of the default platform's policies."""
    rows = db.execute(
        select(Policy.name, PolicyReport.document)
        .join(PolicyVersion, CURRENT_VERSION)
        .join(PolicyReport)
        .where(Policy.platform == DEFAULT_PLATFORM, ~Policy.hidden)
        .order_by(Policy.name)
    ).all()
    reports = [current_report(db, name, document) for name, document in rows if document]
    return [_analysis(db, report, root) for report in reports if report.overall.comparisons]


def _analysis(db: Transaction, report: Report, root: str) -> dict[str, Any]:
    cited = {citation.session_id: citation for citation in report.quotations()}
    playable = (
        select(Session.public_id, Episode.label, Upload.id)
        .select_from(Session)
        .join(Episode)
        .join(Upload)
        .join(Media)
        .where(Session.public_id.in_(cited), ~Upload.replaced, Media.error.is_(None))
        .where(Upload.taken_down_at.is_(None))
        .where(Episode.cut_reason.is_(None))
        # The last one stays: the view that the policy had, or else any but the wrist's.
        .order_by(Upload.kind.is_not_distinct_from(Episode.camera), Upload.kind != FileKind.WRIST)
    )
    videos: dict[str, str | None] = dict.fromkeys(cited)
    for session_id, label, upload_id in db.execute(playable):
        if label == cited[session_id].side:
            videos[session_id] = f"{root}api/v1/media/{upload_id}/video"
    return {
        "policy_name": report.policy,
        "number_of_head_to_head_evaluations": report.overall.comparisons,
        "summary": as_entities(" ".join(claim.text for claim in report.summary)),
        "full_report": _MARKDOWN.of(report),
        "session_id_to_video_path": videos,
        "session_id_to_prompt": {id_: citation.instruction for id_, citation in cited.items()},
    }
