"""An experiment's stored rounds, as its rules and its analysis take them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from sqlalchemy import select, update

from robot_arena.core.clock import now
from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.events.kinds import ExperimentChanged
from robot_arena.core.events.outbox import announce
from robot_arena.wire.api.sessions import SessionKind, SessionStatus

# The statistics are slow to import, and most of a broker's life needs none.
if TYPE_CHECKING:
    from robot_arena.stats.comparing import schedule

# A round that is left out gives its share of the budget back.
LEFT_OUT = (
    SessionStatus.VOIDED, SessionStatus.REJECTED, SessionStatus.HELD, SessionStatus.INCOMPLETE,
)  # fmt: skip
FINISHED = (SessionStatus.SCORED, *LEFT_OUT)
STANDING = Round.replayed_at.is_(None)


def design_of(experiment: Experiment) -> "schedule.Design":
    from robot_arena.stats.comparing import schedule

    fixed = ("budget", "seed", "baseline", "margin", "confidence")
    return schedule.Design(
        policies=tuple(experiment.policies),
        tasks=tuple(task["instruction"] for task in experiment.tasks),
        **{name: getattr(experiment, name) for name in fixed},
    )


def rounds_of(db: Transaction, experiment: Experiment) -> "list[schedule.Round]":
    """Every round, in the order in which they were assigned. `db` should be steady."""
    from robot_arena.stats.comparing import schedule

    names = {entry.version_id: entry.name for entry in experiment.entries}
    own = Round.experiment_id == experiment.id, STANDING
    played = select(Episode.session_id, Episode.version_id, Episode.progress)
    played = played.join(Round, Round.session_id == Episode.session_id)
    scores: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for session_id, version_id, score in db.execute(
        played.where(*own, Episode.cut_reason.is_(None))
    ):
        scores[session_id][names[version_id]] = score or 0.0
    places = select(Round.session_id, Round.cycle, Round.position, Round.cycle_rounds)
    places = places.add_columns(Session.instruction, Session.status).join(Session)
    rounds, left = [], experiment.budget
    for row in db.execute(places.where(*own).order_by(Round.number)):
        scored = scores[row.session_id]
        # Restoring a round whose share was spent again would raise the budget.
        void = row.status in LEFT_OUT or len(scored) > left
        left -= 0 if void else len(scored)
        rounds.append(
            schedule.Round(
                cycle=row.cycle,
                position=row.position,
                cycle_rounds=row.cycle_rounds,
                task=row.instruction,
                policies=tuple(name for name in experiment.policies if name in scored),
                scores=scored if row.status == SessionStatus.SCORED else None,
                void=void,
            )
        )
    return rounds


def mark_changed(db: Transaction, experiment_ids: Iterable[int]) -> None:
    """Has the ranking worker analyse these again. Only the broker calls it."""
    # In order of id, so that two transactions never wait for each other.
    for experiment_id in sorted(set(experiment_ids)):
        row = update(Experiment).filter_by(id=experiment_id)
        db.execute(row.values(revision=Experiment.revision + 1, changed_at=now()))
        announce(db, ExperimentChanged(experiment_id))


def mark_rounds_changed(db: Transaction, sessions: Iterable[Session]) -> None:
    rounds = (db.get(Round, each.id) for each in sessions if each.kind == SessionKind.ROUND)
    mark_changed(db, [each.experiment_id for each in rounds if each])
