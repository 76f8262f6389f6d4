"""Keeping an experiment in step with its rounds, and asking for its analysis."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from sqlalchemy import select, update

from robot_arena.broker.sessions.visibility import PAIR_RELEASED
from robot_arena.core.clock import now
from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.events.kinds import ExperimentChanged
from robot_arena.core.events.outbox import announce
from robot_arena.core.experiments import FINISHED, LEFT_OUT
from robot_arena.wire.api.sessions import SessionStatus

_SCORED = SessionStatus.SCORED


def mark_changed(
    db: Transaction, experiment_id: int, delay: timedelta = timedelta(0), **columns: Any
) -> None:
    """Has the ranking worker analyse it again. Stations do not wait for a delayed analysis."""
    columns["revision"] = Experiment.revision + 1
    if not delay:
        columns |= {"awaited_revision": columns["revision"], "changed_at": now()}
    changed = update(Experiment).filter_by(id=experiment_id).values(columns)
    revision = db.scalar(changed.returning(Experiment.revision))
    announce(db, ExperimentChanged(experiment_id, revision), delay=delay)


def follow_rounds(db: Transaction, before: Mapping[Session, str]) -> None:
    """Call it when rounds' statuses or scores have changed, with each one's earlier status."""
    moved = defaultdict(list)
    for session, status in before.items():
        place = db.get_one(Round, session.id)
        if not place.replayed_at and session.status in FINISHED:
            moved[place.experiment_id].append((place, status))
    # In order of id, so that two transactions never wait for each other.
    for experiment_id, rounds in sorted(moved.items()):
        used = scored = 0
        columns: dict[str, Any] = {}
        for place, was in rounds:
            status = place.session.status
            used += place.rollouts * ((was in LEFT_OUT) - (status in LEFT_OUT))
            scored += place.rollouts * ((status == _SCORED) - (was == _SCORED))
            if not place.finished_at:
                place.finished_at = columns["last_round_at"] = now()
            _note_naming(db, place)
        columns["rollouts_used"] = Experiment.rollouts_used + used
        columns["rollouts_scored"] = Experiment.rollouts_scored + scored
        mark_changed(db, experiment_id, **columns)


def _note_naming(db: Transaction, place: Round) -> None:
    """Keeps what counted when the names could first be seen. Later changes may be biased."""
    session = place.session
    counts = session.status == _SCORED
    named = select(PAIR_RELEASED).where(Session.id == session.id)
    if place.named_at is None and (counts or db.scalar(named)):
        place.named_at = now()
        place.named_scores = {each.label: each.progress for each in session.episodes if counts}
