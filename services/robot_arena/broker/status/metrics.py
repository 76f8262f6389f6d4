"""Gauges of the whole arena. They come from the database, so every replica reports the same."""

from collections.abc import Iterator

import structlog
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import case, func, select
from sqlalchemy.exc import SQLAlchemyError

from robot_arena.core.clock import now
from robot_arena.core.database.tables.experiments import Analysis, Experiment
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.events.kinds import CONSUMERS
from robot_arena.core.events.outbox import PARKED, WAITING
from robot_arena.core.runtime import Runtime
from robot_arena.wire.api.sessions import SessionStatus

_GAUGES = {
    "arena_events_waiting": ("Events that are due and that no worker has taken.", "consumer"),
    "arena_oldest_event_seconds": ("How long the oldest of them has been due.", "consumer"),
    "arena_events_parked": ("Events that wait for the operator.", "consumer"),
    "arena_sessions": ("Sessions by outcome.", "status"),
    "arena_experiments": ("Experiments by the state that their last analysis found.", "state"),
}

log = structlog.get_logger()


class ArenaGauges(Collector):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def describe(self) -> list[GaugeMetricFamily]:
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            with self._runtime.database.read() as db:
                readings = _read(db)
        except SQLAlchemyError as error:
            log.warning("database unreachable", error=type(error).__name__)
            readings = {}
        yield GaugeMetricFamily("arena_database_up", "Whether it answered.", value=bool(readings))
        for name, values in readings.items():
            meaning, label = _GAUGES[name]
            gauge = GaugeMetricFamily(name, meaning, labels=[label])
            for key, value in values.items():
                gauge.add_metric([key], value)
            yield gauge


def _read(db: Transaction) -> dict[str, dict[str, float]]:
    moment, none = now(), dict.fromkeys(CONSUMERS, 0.0)
    events = select(OutboxRow.consumer, func.count(), func.min(OutboxRow.due_at))
    events = events.group_by(OutboxRow.consumer)
    # Not by age since it was stored: an event put off on purpose, as by a budget, is no backlog.
    due = db.execute(events.where(WAITING, OutboxRow.due_at <= moment)).all()
    parked = db.execute(events.where(PARKED)).all()
    sessions = db.execute(select(Session.status, func.count()).group_by(Session.status)).all()
    state = case((Experiment.stopped_at.is_(None), Analysis.state), else_="stopped").label("now")
    states = select(state).join_from(Experiment, Analysis).where(~Experiment.discarded).subquery()
    experiments = db.execute(select(states.c.now, func.count()).group_by(states.c.now)).all()
    return {
        "arena_experiments": {"running": 0.0} | dict(experiments),
        "arena_events_waiting": none | {name: count for name, count, _ in due},
        "arena_oldest_event_seconds": none
        | {name: (moment - oldest).total_seconds() for name, _, oldest in due},
        "arena_events_parked": none | {name: count for name, count, _ in parked},
        "arena_sessions": dict.fromkeys(SessionStatus, 0.0) | dict(sessions),
    }
