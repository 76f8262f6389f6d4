"""What the broker and the ranking worker must agree on: rows, their order, and questions."""

import hashlib
import json
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, exists, or_, select
from sqlalchemy.orm import aliased

from robot_arena.core.clock import now
from robot_arena.core.database.tables.boards import BoardRequest
from robot_arena.core.database.tables.experiments import IN_EXPERIMENT
from robot_arena.core.database.tables.people import Account, Organization
from robot_arena.core.database.tables.policies import Policy, PolicyVersion
from robot_arena.core.database.tables.ranking import Comparison, JobResult, Snapshot
from robot_arena.core.database.tables.reports import SceneLabel
from robot_arena.core.database.tables.sessions import Episode, Session, episode_of
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api.boards import BoardQuery

# All that a fit or an audit reads of a session.
FIT_COLUMNS = (
    "completed_at", "organization", "evaluator", "category", "policy_a", "policy_b", "preference",
    "progress_a", "progress_b",
)  # fmt: skip
# The same order twice: Elo depends on it, and so does the last digit of any sum.
SESSION_ORDER = (Session.closed_at, Session.id)
COMPARISON_ORDER = (Comparison.completed_at, Comparison.session_id)

LONGEST_WAIT, KEEP_RESULTS = timedelta(minutes=10), timedelta(days=1)

COUNTED = Session.status == "counted"
CLOSED = Session.state != "open"

_A, _B = aliased(Episode, name="a"), aliased(Episode, name="b")
_VERSION_A, _VERSION_B = aliased(PolicyVersion, name="va"), aliased(PolicyVersion, name="vb")
_SOURCES = {
    "session_id": Session.id,
    "public_id": Session.public_id,
    "platform": Session.platform,
    "completed_at": Session.closed_at,
    "organization": Organization.name,
    "evaluator": Account.pseudonym,
    "instruction": Session.instruction,
    "category": SceneLabel.category,
    "policy_a": _VERSION_A.title,
    "policy_b": _VERSION_B.title,
    "preference": Session.preference,
    "progress_a": _A.progress,
    "progress_b": _B.progress,
    "feedback": Session.feedback,
    "status": Session.status,
}

Rows = Select[*tuple[Any, ...]]


def session_rows(platform: str, *columns: str) -> Rows:
    """A platform's sessions as they are now, with names in place of ids, and no rounds."""
    return (
        select(*(_SOURCES[name].label(name) for name in columns))
        .select_from(Session)
        .join(Organization, Organization.id == Session.organization_id)
        .join(Account, Account.id == Session.evaluator_id)
        .join(_A, episode_of(_A, "A"))
        .join(_B, episode_of(_B, "B"))
        .join(_VERSION_A, _VERSION_A.id == _A.version_id)
        .join(_VERSION_B, _VERSION_B.id == _B.version_id)
        .outerjoin(SceneLabel, SceneLabel.session_id == Session.id)
        .where(Session.platform == platform, Session.kind != "round")
    )


def seen_by(snapshot: Snapshot) -> ColumnElement[bool]:
    """Whether a `Comparison` is in the snapshot's input."""
    return and_(
        Comparison.platform == snapshot.platform,
        Comparison.added_in <= snapshot.id,
        or_(Comparison.removed_in.is_(None), Comparison.removed_in > snapshot.id),
    )


def published_snapshots(platform: str) -> Select[Snapshot]:
    """Latest first."""
    published = select(Snapshot).where(Snapshot.published_at.is_not(None))
    return published.where(Snapshot.platform == platform).order_by(Snapshot.id.desc())


def present_snapshot(db: Transaction, platform: str) -> Snapshot | None:
    return db.scalar(published_snapshots(platform).limit(1))


def platforms(db: Transaction) -> list[str]:
    """The platforms that have a board."""
    ranked = select(Policy.platform).where(Policy.status != IN_EXPERIMENT)
    return list(db.scalars(ranked.distinct().order_by(Policy.platform)))


def official_method(snapshot: Snapshot) -> str:
    """The method of the board in the official shape, whose scores must lie around 1500."""
    return "davidson" if snapshot.headline == "progress" else snapshot.headline


def waiting_requests() -> Select[BoardRequest]:
    """The requests that have no result yet. One that has waited too long is taken as lost."""
    answered = exists().where(
        JobResult.request_key == BoardRequest.key, JobResult.asked_at == BoardRequest.created_at
    )
    return select(BoardRequest).where(BoardRequest.created_at > now() - LONGEST_WAIT, ~answered)


def result_of(db: Transaction, request: BoardRequest) -> JobResult | None:
    """The worker's result for the latest time that the request was made."""
    result = db.get(JobResult, request.key)
    return result if result and result.asked_at == request.created_at else None


def question_key(question: BoardQuery) -> str:
    """Stored with each board, so it leaves out unused filters: adding one changes no key."""
    asked = json.dumps(question.model_dump(exclude_none=True), sort_keys=True)
    return hashlib.sha256(asked.encode()).hexdigest()
