"""Balances and their history, read from the ledger's tables."""

from sqlalchemy import and_, select

from robot_arena.broker.http.access import Access, caller
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.routing import Reading, api_blueprint, from_row, paged, route
from robot_arena.broker.people.accounts import named_account
from robot_arena.broker.sessions.visibility import named_to, visible_to
from robot_arena.core.clock import now
from robot_arena.core.credits.weeks import WEEK, week_of
from robot_arena.core.database.tables.ledger import Balance, Entry
from robot_arena.core.database.tables.people import Account
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api.base import Page, PageQuery
from robot_arena.wire.api.credits import CreditEntry, Credits

blueprint = api_blueprint("Credits")


@route(blueprint, "GET", "/credits", Access.ACCOUNT)
def get_own_credits(db: Reading) -> Credits:
    """Your balance."""
    return _credits(db, db.get_one(Account, caller().id))


@route(blueprint, "GET", "/credits/entries", Access.ACCOUNT)
def list_own_credit_entries(db: Reading, query: PageQuery) -> Page[CreditEntry]:
    """Every change to your balance, newest first."""
    return _entries(db, caller().id, query)


@route(blueprint, "GET", "/accounts/<name:email>/credits", Access.OPERATOR)
def get_credits(db: Reading, email: str) -> Credits:
    """Any account's balance."""
    return _credits(db, named_account(db, email))


@route(blueprint, "GET", "/accounts/<name:email>/credits/entries", Access.OPERATOR)
def list_credit_entries(db: Reading, email: str, query: PageQuery) -> Page[CreditEntry]:
    """Every change to any account's balance, newest first."""
    return _entries(db, named_account(db, email).id, query)


def _credits(db: Transaction, account: Account) -> Credits:
    settings = runtime().settings
    funded = settings.credits and not account.imported
    # Until the ledger has opened a new account, show what the draw assumes of it.
    opening = Balance(granted=settings.credit_opening if funded else 0, earned=0, expiring=0)
    held = db.get(Balance, account.id) or opening
    return Credits(
        email=account.email,
        enabled=settings.credits,
        balance=held.granted + held.earned,
        granted=held.granted,
        earned=held.earned,
        expiring=held.expiring,
        next_grant=settings.credit_weekly if funded else 0,
        next_grant_at=week_of(now()) + WEEK if funded else None,
        reward=settings.credit_reward,
        price=settings.credit_price,
    )


def _entries(db: Transaction, account_id: int, query: PageQuery) -> Page[CreditEntry]:
    # A charge says that the account's policy was in the session.
    disclosed = and_(Session.id == Entry.session_id, visible_to(caller()), named_to(caller()))
    history = select(Entry, Session.public_id).outerjoin(Session, disclosed)
    history = history.where(Entry.account_id == account_id).order_by(Entry.id.desc())
    return paged(db, history, query, _entry)


def _entry(entry: Entry, session_id: str | None) -> CreditEntry:
    return from_row(CreditEntry, entry, session_id=session_id)
