"""Handing events to their handlers, so that each effect happens once.

A worker leases a row, does any slow work outside a transaction, and then marks the row done in
the transaction that holds the effect. A handler that dies, or runs twice, changes nothing more.
"""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import structlog
from prometheus_client import Counter, Histogram
from prometheus_client.registry import Collector
from sqlalchemy import Row, bindparam, select, update
from sqlalchemy.exc import SQLAlchemyError

from robot_arena.core.clock import now
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.events.kinds import Event
from robot_arena.core.events.outbox import WAITING
from robot_arena.core.logs import log
from robot_arena.core.objects.store import StoreUnavailable
from robot_arena.core.runtime import Runtime

HANDLED = Counter("arena_events_total", "Events handled.", ["consumer", "event", "outcome"])
SECONDS = Histogram("arena_event_seconds", "Time to handle an event.", ["consumer", "event"])

_BATCH = 5000

_Leased = Row[*tuple[Any, ...]]

E = TypeVar("E", bound=Event)

# Built once: building a statement costs more than running it.
_OLDEST = (
    select(OutboxRow.id)
    .where(WAITING, OutboxRow.consumer == bindparam("taker"), OutboxRow.due_at <= bindparam("now"))
    .order_by(OutboxRow.due_at)
    .limit(1)
    .with_for_update(skip_locked=True)
)
# The attempt is counted now, so that an event that kills its worker is parked in the end too.
_LEASE = (
    update(OutboxRow)
    .where(OutboxRow.id == _OLDEST.correlate(None).scalar_subquery())
    .values(attempts=OutboxRow.attempts + 1, due_at=bindparam("until"))
    .returning(*OutboxRow.__table__.columns)
)
_FINISH = update(OutboxRow).where(OutboxRow.done_at.is_(None)).values(done_at=bindparam("now"))
_FINISH_ONE = _FINISH.where(OutboxRow.id == bindparam("own"))
# A locked row is being finished by another worker; waiting could deadlock.
_FREE = select(OutboxRow.id).where(OutboxRow.id.in_(bindparam("others", expanding=True)))
_FINISH_OTHERS = _FINISH.where(OutboxRow.id.in_(_FREE.with_for_update(skip_locked=True)))


class Postpone(Exception):
    """Try again later, without counting a failure."""

    def __init__(self, reason: str, seconds: float) -> None:
        super().__init__(reason)
        self.seconds = seconds


class Park(Exception):
    """Trying again cannot help until the operator has acted."""


class _AlreadyDone(Exception):
    pass


class Delivery:
    """What a handler gets beside its event."""

    def __init__(self, runtime: Runtime, row: _Leased) -> None:
        self.runtime = runtime
        self.finished = False
        self._row = row
        self._absorbed: list[int] = []
        self._absorbed_traces: set[str] = set()

    def absorb(self, *kinds: type[E], limit: int | None = None) -> list[E]:
        """Take this consumer's other waiting events of these kinds, to finish with this one.

        Call it before reading the state that the effect is computed from.
        """
        by_name = {kind.name: kind for kind in kinds}
        with self.runtime.database.read() as db:
            rows = db.execute(
                select(OutboxRow.id, OutboxRow.name, OutboxRow.payload, OutboxRow.trace_id)
                .where(WAITING, OutboxRow.consumer == self._row.consumer)
                .where(OutboxRow.name.in_(by_name), OutboxRow.id != self._row.id)
                .order_by(OutboxRow.due_at)
                .limit(limit)
            ).all()
        self._absorbed.extend(row.id for row in rows)
        self._absorbed_traces.update(row.trace_id for row in rows)
        return [by_name[row.name](**row.payload) for row in rows]

    @contextmanager
    def effect(self) -> Iterator[Transaction]:
        """The one transaction that holds the handler's effect and marks the event done."""
        with self.runtime.database.write() as db:
            execute = db.connection().execute
            if not execute(_FINISH_ONE, {"own": self._row.id, "now": now()}).rowcount:
                raise _AlreadyDone
            yield db
            for start in range(0, len(self._absorbed), _BATCH):
                others = self._absorbed[start : start + _BATCH]
                execute(_FINISH_OTHERS, {"others": others, "now": now()})
        self.finished = True
        for trace_id in self._absorbed_traces - {self._row.trace_id}:
            log.info("event handled with another", trace_id=trace_id, other=self._row.trace_id)


@dataclass(frozen=True)
class Chore:
    """Work that no event prompts. Every replica runs it, so it must be safe to repeat."""

    seconds: float
    run: Callable[[Runtime], None]


@dataclass(frozen=True)
class Consumer:
    name: str
    handlers: Mapping[type[Event], Callable[[Any, Delivery], None]]
    chores: Sequence[Chore] = ()
    # Makers of metrics that are read from the database at each scrape.
    collectors: Sequence[Callable[[Runtime], Collector]] = ()


def deliver_next(runtime: Runtime, consumer: Consumer) -> bool:
    """Handle the event that has been due longest. False if there is none."""
    row = _lease(runtime, consumer.name)
    if row is None:
        return False
    started = time.perf_counter()
    with structlog.contextvars.bound_contextvars(trace_id=row.trace_id, event_id=row.id):
        outcome = _deliver(runtime, consumer, row)
        seconds = time.perf_counter() - started
        log.info("event handled", name=row.name, outcome=outcome, seconds=round(seconds, 4))
    HANDLED.labels(consumer.name, row.name, outcome).inc()
    SECONDS.labels(consumer.name, row.name).observe(seconds)
    return True


def _deliver(runtime: Runtime, consumer: Consumer, row: _Leased) -> str:
    settings = runtime.settings
    delivery = Delivery(runtime, row)
    try:
        if row.attempts > settings.event_attempts:
            raise Park(row.error or "the worker died each time that it took this event")
        kind = next((kind for kind in consumer.handlers if kind.name == row.name), None)
        if kind is None:
            raise LookupError(f"this version has no handler for {row.name}")
        with _renewing(runtime, row):
            consumer.handlers[kind](kind(**row.payload), delivery)
            if not delivery.finished:
                with delivery.effect():
                    pass
    except _AlreadyDone:
        return "duplicate"
    except (Postpone, StoreUnavailable) as delay:
        # An outage says nothing about the event, and must not use up its attempts.
        seconds = delay.seconds if isinstance(delay, Postpone) else settings.event_retry_seconds
        _amend(runtime, row, seconds, attempts=row.attempts - 1, error=str(delay))
        return "postponed"
    except Exception as error:
        log.exception("event failed", name=row.name, attempt=row.attempts)
        message = f"{type(error).__name__}: {error}"[:2000].replace("\0", "")
        if isinstance(error, Park) or row.attempts >= settings.event_attempts:
            _amend(runtime, row, 0, error=message, parked_at=now())
            return "parked"
        _amend(runtime, row, settings.event_retry_seconds * 4 ** (row.attempts - 1), error=message)
        return "failed"
    return "done"


def _lease(runtime: Runtime, consumer: str) -> _Leased | None:
    with runtime.database.write() as db:
        execute = db.connection().execute
        until = now() + timedelta(seconds=runtime.settings.event_lease_seconds)
        return execute(_LEASE, {"taker": consumer, "now": now(), "until": until}).one_or_none()


def _amend(runtime: Runtime, row: _Leased, due_in: float, **values: object) -> None:
    change = update(OutboxRow).where(OutboxRow.id == row.id, OutboxRow.done_at.is_(None))
    with runtime.database.write() as db:
        db.execute(change.values(due_at=now() + timedelta(seconds=due_in), **values))


@contextmanager
def _renewing(runtime: Runtime, row: _Leased) -> Iterator[None]:
    """Keep the lease while the handler lives, so that leases can be short and handlers slow."""
    lease, stop = runtime.settings.event_lease_seconds, threading.Event()

    def renew() -> None:
        while not stop.wait(lease / 3):
            try:
                _amend(runtime, row, lease)
            except SQLAlchemyError:
                log.warning("lease not renewed", event_id=row.id)

    thread = threading.Thread(target=renew, name="lease", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
