"""Who can pay for a session, before the ledger has booked the earlier ones."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Select, SQLColumnExpression, bindparam, case, func, select, update
from sqlalchemy.orm import aliased

from robot_arena.core.database.tables.ledger import Balance
from robot_arena.core.database.tables.people import Account
from robot_arena.core.database.tables.sessions import IS_OPEN, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.settings import Settings


def with_credit(
    query: Select[*tuple[Any, ...]], account_id: SQLColumnExpression[Any]
) -> Select[*tuple[Any, ...]]:
    """Adds a column: the account's balance, less what its open and unbooked sessions will cost.

    It needs the parameters of `credit_terms`. Being one statement, it sees a session that is
    being booked either in the balance or not yet.
    """
    playing = select(Session.payer_id, func.count().label("sessions")).where(IS_OPEN)
    opened, payer = playing.group_by(Session.payer_id).subquery(), aliased(Account)
    unbooked = payer.paid_sessions - func.coalesce(Balance.booked_sessions, 0)
    owed = func.coalesce(opened.c.sessions, 0) + case((unbooked > 0, unbooked), else_=0)
    balance = func.coalesce(Balance.granted + Balance.earned, bindparam("opening"))
    return (
        query.add_columns(balance - owed * bindparam("price"))
        .outerjoin(payer, payer.id == account_id)
        .outerjoin(Balance, Balance.account_id == account_id)
        .outerjoin(opened, opened.c.payer_id == account_id)
    )


def credit_terms(settings: Settings) -> dict[str, int]:
    return {"opening": settings.credit_opening, "price": settings.credit_price}


def can_pay(credit: int, baseline: bool, settings: Settings) -> bool:
    free = baseline or not settings.credits or not settings.credit_price
    return free or credit >= settings.credit_price


def is_charged(credit: int, baseline: bool, settings: Settings) -> bool:
    return settings.credits and not baseline and can_pay(credit, baseline, settings)


def count_paid_sessions(db: Transaction, changes: Mapping[Session, int]) -> None:
    """The broker calls this with 1 for each session that begins to count, and -1 as one ceases."""
    totals: Counter[int] = Counter()
    for session, change in changes.items():
        if session.payer_id:
            totals[session.payer_id] += change
    # In order of id, so that two transactions never wait for each other.
    for payer_id, change in sorted(totals.items()):
        payer = update(Account).filter_by(id=payer_id)
        db.execute(payer.values(paid_sessions=Account.paid_sessions + change))
