"""Stored labels. A counted session gets one at once from its wording, and a model's later."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, delete, insert, select, update

from robot_arena.core.boards import COUNTED
from robot_arena.core.database.tables.reports import SceneLabel
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.events.kinds import SessionLabelled
from robot_arena.core.events.outbox import announce
from robot_arena.reports.labelling.categories import Categories


def needing_a_label(categories: Categories) -> ColumnElement[bool]:
    """The condition for sessions with no label, or one from other categories.

    A model's label stays as long as its category exists.
    """
    redone = SceneLabel.model.is_(None) | SceneLabel.category.not_in(categories.names)
    outdated = (SceneLabel.scheme != categories.scheme) & redone
    # Without frames, there is a category only if there is an instruction. An import can add one.
    mismatched = (Session.instruction == "") != SceneLabel.category.is_(None)
    unlabelled = COUNTED & SceneLabel.session_id.is_(None)
    return unlabelled | outdated | ((SceneLabel.frames == 0) & mismatched)


def label_by_wording(db: Transaction, categories: Categories, session_ids: Collection[int]) -> None:
    rows = db.execute(
        select(Session.id, Session.instruction, SceneLabel.category)
        .outerjoin(SceneLabel)
        .where(Session.id.in_(session_ids), needing_a_label(categories))
    ).all()
    if not rows:
        return
    category_of = cache(lambda text: categories.by_wording(text) if text else None)
    db.execute(delete(SceneLabel).where(SceneLabel.session_id.in_([row.id for row in rows])))
    db.execute(
        insert(SceneLabel).values(scheme=categories.scheme, wanted=True),
        [{"session_id": row.id, "category": category_of(row.instruction)} for row in rows],
    )
    changed = (row.id for row in rows if row.category != category_of(row.instruction))
    announce(db, *map(SessionLabelled, changed))


def want_model_labels(db: Transaction, session_ids: Collection[int]) -> None:
    """Ask for a model's label for each of these sessions, unless one has seen its frames."""
    unseen = update(SceneLabel).where(SceneLabel.session_id.in_(session_ids))
    db.execute(unseen.filter_by(frames=0).values(wanted=True))


def keep_model_label(db: Transaction, session_id: int, columns: Mapping[str, Any]) -> bool:
    """Store a model's label. Returns whether the category changed."""
    label = db.get_one(SceneLabel, session_id)
    if label.frames:  # another replica was quicker
        return False
    changed: bool = label.category != columns["category"]
    db.execute(update(SceneLabel).filter_by(session_id=session_id).values(**columns))
    if changed:
        announce(db, SessionLabelled(session_id))
    return changed
