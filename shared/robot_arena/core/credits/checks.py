"""What must hold of the ledger's tables at any one moment."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Select, func, literal, select, union_all

from robot_arena.core.database.tables.ledger import AccountWeek, Balance, Entry, Settlement
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api.credits import EntryKind
from robot_arena.wire.api.sessions import SessionKind, SessionStatus


def ledger_faults(db: Transaction) -> Iterator[str]:
    """`db` must be steady, or a transfer made meanwhile looks like a fault."""
    for fault, query in _rules():
        if count := db.scalar(select(func.count()).select_from(query.subquery())):
            yield f"{fault}: {count}"


def _rules() -> Iterator[tuple[str, Any]]:
    yield "transfers that do not sum to zero", _not_zero(select(Entry.transfer, Entry.amount))

    entered = select(Entry.account_id, Entry.amount).where(Entry.account_id.is_not(None))
    held = select(Balance.account_id, -(Balance.granted + Balance.earned))
    yield "balances that differ from their entries", _not_zero(entered, held)

    booked = select(Entry.account_id, Entry.week, Entry.amount).where(
        Entry.account_id.is_not(None),
        Entry.kind.not_in((EntryKind.EXPIRY, EntryKind.EXPIRY_REVERSAL)),
    )
    net = AccountWeek.granted + AccountWeek.earned - AccountWeek.spent
    summed = select(AccountWeek.account_id, AccountWeek.week, -net)
    yield "weekly sums that differ from their entries", _not_zero(booked, summed)

    moved = select(Entry.session_id, Entry.account_id, Entry.amount).where(
        Entry.session_id.is_not(None), Entry.account_id.is_not(None)
    )
    rewards = select(Session.id, Session.evaluator_id, -Settlement.reward)
    prices = select(Session.id, Session.payer_id, Settlement.price)
    due = (terms.join(Settlement).where(Settlement.standing) for terms in (rewards, prices))
    yield "payments that differ from their session's terms", _not_zero(moved, *due)

    stands = select(Session.payer_id, literal(1)).join(Settlement).where(Settlement.standing)
    counts = (
        stands.where(Session.payer_id.is_not(None)),
        select(Balance.account_id, -Balance.booked_sessions),
    )
    yield "counts of booked sessions that differ from the settlements", _not_zero(*counts)

    awaited = select(OutboxRow.session_id).filter_by(consumer="ledger", done_at=None)
    wrong = func.coalesce(Settlement.standing, False) != (Session.status == SessionStatus.COUNTED)
    live = select(Session.id).outerjoin(Settlement).where(Session.kind == SessionKind.LIVE)
    yield (
        "sessions whose credit does not follow their status",
        live.where(wrong).except_(awaited),
    )


def _not_zero(*parts: Select[*tuple[Any, ...]]) -> Select[*tuple[Any, ...]]:
    """The groups whose last column, over all `parts`, does not sum to zero."""
    *group, amount = union_all(*parts).subquery().columns
    return select(*group).group_by(*group).having(func.sum(amount) != 0)
