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
from robot_arena.core.experiments import FINISHED, LEFT_OUT, STANDING, UNFINISHED
from robot_arena.stats.comparing.schedule import may_lag
from robot_arena.wire.api.sessions import SessionStatus

# How long an analysis may be put off: a long experiment's is slow, and one round changes little.
_SHORTEST_DELAY, _LONGEST_DELAY = 2, 60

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
        routine = len(rounds) == 1 and "last_round_at" in columns
        place, seconds = rounds[0][0], 0
        if routine and _can_wait(db, place):
            seconds = min(_SHORTEST_DELAY + may_lag(place.number), _LONGEST_DELAY)
        mark_changed(db, experiment_id, timedelta(seconds=seconds), **columns)


def _can_wait(db: Transaction, place: Round) -> bool:
    """Whether a round that has just finished may share its analysis with the next few.

    Only the end of a cycle can decide anything. A long experiment may even skip some of those.
    """
    experiment = db.get_one(Experiment, place.experiment_id)
    answered = experiment.analysis and experiment.analysis.answer
    spent = experiment.budget - experiment.rollouts_used < place.rollouts
    if answered or spent or experiment.stopped_at:
        return False
    lag = may_lag(place.number)
    if lag and experiment.revision - experiment.awaited_revision < lag:
        return True
    # With several stations, the last of a cycle's rounds to finish may be any of them.
    last = place.number + place.cycle_rounds - place.position
    others = select(Round.number).filter_by(experiment_id=place.experiment_id).limit(1)
    assigned = last == place.number or db.scalar(others.where(STANDING, Round.number == last))
    return not assigned or bool(db.scalar(others.where(UNFINISHED, Round.number <= last)))


def _note_naming(db: Transaction, place: Round) -> None:
    """Keeps what counted when the names could first be seen. Later changes may be biased."""
    session = place.session
    counts = session.status == _SCORED
    named = select(PAIR_RELEASED).where(Session.id == session.id)
    if place.named_at is None and (counts or db.scalar(named)):
        place.named_at = now()
        place.named_scores = {each.label: each.progress for each in session.episodes if counts}
