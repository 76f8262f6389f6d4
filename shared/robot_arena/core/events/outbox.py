"""Announcing events, and finding those that wait."""

from datetime import timedelta

from sqlalchemy import and_, delete, exists, insert, select

from robot_arena.core.clock import now
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.transactions import TO_RING, Transaction
from robot_arena.core.events.kinds import CONSUMERS, Event
from robot_arena.core.logs import current_trace_id

KEEP_DONE = timedelta(days=7)

WAITING = and_(OutboxRow.done_at.is_(None), OutboxRow.parked_at.is_(None))
PARKED = and_(OutboxRow.done_at.is_(None), OutboxRow.parked_at.is_not(None))

_INSERT = insert(OutboxRow)


def announce(
    db: Transaction, *events: Event, delay: timedelta = timedelta(0), ring: bool = True
) -> None:
    """Store events with the change that they describe. Consumers are woken after the commit.

    Without `ring`, the dispatcher wakes them within a second, once for all that have gathered.
    """
    trace_id, due_at = current_trace_id(), now() + delay
    rows = [
        {
            "consumer": consumer,
            "name": event.name,
            "payload": vars(event),
            "session_id": getattr(event, "session_id", None),
            "trace_id": trace_id,
            "due_at": due_at,
        }
        for event in events
        for consumer in event.consumers
    ]
    if rows:
        db.connection().execute(_INSERT, rows)
    if rows and ring and not delay:
        db.info.setdefault(TO_RING, set()).update(row["consumer"] for row in rows)


def consumers_with_due_events(db: Transaction) -> list[str]:
    due = (exists().where(WAITING, OutboxRow.consumer == name, OutboxRow.due_at <= now())
           for name in CONSUMERS)  # fmt: skip
    found = db.execute(select(*due)).one()
    return [name for name, has_work in zip(CONSUMERS, found, strict=True) if has_work]


def retry_parked(db: Transaction, row: OutboxRow) -> None:
    row.parked_at, row.attempts, row.due_at = None, 0, now()
    db.info.setdefault(TO_RING, set()).add(row.consumer)


def forget_old_events(db: Transaction) -> None:
    db.execute(delete(OutboxRow).where(OutboxRow.done_at < now() - KEEP_DONE))
