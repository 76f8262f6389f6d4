"""Gauges of the whole arena. They come from the database, so every replica reports the same."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy import case, func, select

from robot_arena.core.clock import now
from robot_arena.core.database.tables.experiments import Analysis, Experiment
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.events.kinds import CONSUMERS
from robot_arena.core.events.outbox import PARKED, WAITING
from robot_arena.core.gauges import DatabaseGauges, gauge, seconds_since
from robot_arena.wire.api.sessions import SessionStatus


class ArenaGauges(DatabaseGauges):
    def collect(self) -> list[Metric]:
        found = super().collect()
        return [GaugeMetricFamily("arena_database_up", "Whether it answered.", bool(found)), *found]

    def read(self, db: Transaction) -> Iterator[Metric]:
        none = dict.fromkeys(CONSUMERS, 0.0)
        events = select(OutboxRow.consumer, func.count(), func.min(OutboxRow.due_at))
        events = events.group_by(OutboxRow.consumer)
        # Not by age since it was stored: one put off on purpose, as by a budget, is no backlog.
        due = db.execute(events.where(WAITING, OutboxRow.due_at <= now())).all()
        yield gauge(
            "arena_events_waiting",
            "Events that are due and that no worker has taken.",
            consumer=none | {name: count for name, count, _ in due},
        )
        yield gauge(
            "arena_oldest_event_seconds",
            "How long the oldest of them has been due.",
            consumer=none | {name: seconds_since(oldest) for name, _, oldest in due},
        )
        parked = none | {name: count for name, count, _ in db.execute(events.where(PARKED))}
        yield gauge("arena_events_parked", "Events that wait for the operator.", consumer=parked)
        sessions = db.execute(select(Session.status, func.count()).group_by(Session.status)).all()
        statuses = dict.fromkeys(SessionStatus, 0.0) | dict(sessions)
        yield gauge("arena_sessions", "Sessions by outcome.", status=statuses)
        state = case((Experiment.stopped_at.is_(None), Analysis.state), else_="stopped")
        kept = select(state.label("now")).join_from(Experiment, Analysis)
        states = kept.where(~Experiment.discarded).subquery()
        experiments = db.execute(select(states.c.now, func.count()).group_by(states.c.now)).all()
        yield gauge(
            "arena_experiments",
            "Experiments by the state that their last analysis found.",
            state={"running": 0.0} | dict(experiments),
        )
