"""The sessions that a report may cite."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from sqlalchemy import Select, exists, func

from robot_arena.core.database.tables.policies import PolicyVersion
from robot_arena.core.database.tables.reports import Mention, SceneLabel
from robot_arena.core.database.tables.sessions import Correction, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.reports.reading.sentences import without_labels
from robot_arena.reports.writing.records import Viewpoint
from robot_arena.wire.api.reports import Citation, Outcome

# Shorter feedback is quoted only if there is no other.
_SHORT_FEEDBACK = 40


@dataclass(frozen=True)
class Evidence:
    """A counted session, from one policy's side."""

    id: int
    public_id: str
    instruction: str
    feedback: str
    opponent: str
    side: Literal["A", "B"]
    outcome: Outcome
    progress: float | None
    other_progress: float | None
    category: str | None
    view_clear: bool | None
    lighting_good: bool | None
    cluttered: bool | None
    reasoning_needed: bool | None

    def cited(self, quote: str | None) -> Citation:
        return Citation(
            session_id=self.public_id,
            instruction=self.instruction,
            opponent=self.opponent,
            side=self.side,
            outcome=self.outcome,
            quote=quote,
        )


@dataclass(frozen=True)
class Quote:
    """A sentence in which a model found a behaviour of this policy."""

    session: Evidence
    behaviour: str
    text: str

    @cached_property
    def shown(self) -> str:
        """The text as a writing model sees it."""
        return without_labels(self.text, self.session.side)


def unchanged_since(
    db: Transaction, version_id: int, session_ids: Collection[int], moment: datetime
) -> dict[int, Evidence]:
    """By id, those of these sessions that count and have not been corrected since the moment."""
    corrected = exists().where(
        Correction.session_id == Session.id,
        Correction.state == "applied",
        func.coalesce(Correction.decided_at, Correction.created_at) > moment,
    )
    rows = _rows(Viewpoint(version_id)).where(Session.id.in_(session_ids), ~corrected)
    return {row[0]: Evidence(*row) for row in db.execute(rows)}


def quotes_of(db: Transaction, version_id: int) -> list[Quote]:
    """Every mention of the version in a counted session."""
    view = Viewpoint(version_id)
    rows = (
        _rows(view)
        .add_columns(Mention.behaviour, Mention.sentence)
        .join(Mention, (Mention.session_id == Session.id) & (Mention.label == view.side))
        .order_by(Session.id, Mention.behaviour)
    )
    return [Quote(Evidence(*row[:-2]), *row[-2:]) for row in db.execute(rows)]


def clearest(db: Transaction, version_id: int, outcome: Outcome, limit: int) -> list[Evidence]:
    """Wins or losses with a written reason, by the gap in progress."""
    view = Viewpoint(version_id)
    lead = func.coalesce(view.progress - view.other_progress, 0)
    rows = (
        _rows(view)
        .where(view.outcome == outcome, Session.feedback != "")
        .order_by(
            func.length(Session.feedback) < _SHORT_FEEDBACK,
            lead.desc() if outcome == "won" else lead,
            Session.id.desc(),
        )
    )
    return [Evidence(*row) for row in db.execute(rows.limit(limit))]


def _rows(view: Viewpoint) -> Select[*tuple[Any, ...]]:
    return view.select(
        Session.id, Session.public_id, Session.instruction, Session.feedback, PolicyVersion.title,
        view.side, view.outcome, view.progress, view.other_progress, SceneLabel.category,
        SceneLabel.view_clear, SceneLabel.lighting_good, SceneLabel.cluttered,
        SceneLabel.reasoning_needed,
    )  # fmt: skip
