"""Opening and weekly grants."""

from typing import Any

from sqlalchemy import Select, or_, select

from robot_arena.core.clock import now
from robot_arena.core.credits.book import open_book
from robot_arena.core.credits.weeks import week_of
from robot_arena.core.database.tables.ledger import Balance
from robot_arena.core.database.tables.people import Account
from robot_arena.core.runtime import Runtime

_BATCH = 100


def accounts_due() -> Select[*tuple[Any, ...]]:
    behind = or_(Balance.week.is_(None), Balance.week < week_of(now()))
    return select(Account.id).outerjoin(Balance).where(~Account.imported, behind)


def grant_due(runtime: Runtime) -> None:
    while runtime.settings.credits:
        with runtime.database.read() as db:
            due = db.scalars(accounts_due().limit(_BATCH)).all()
        if not due:
            return
        with runtime.database.write() as db, open_book(db, runtime.settings) as book:
            for account_id in due:
                book.grant(account_id)
