"""An arena as the ledger sees it: rows and events, without a broker."""

from sqlalchemy import select, update

from robot_arena.core.credits.checks import ledger_faults
from robot_arena.core.credits.grants import grant_due
from robot_arena.core.database.tables.ledger import Balance, Entry
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.people import Account
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.events.kinds import AccountCreated, SessionCounted, SessionUncounted
from robot_arena.core.events.outbox import announce
from robot_arena.ledger.tasks import CONSUMER
from tests.support import rows


class Books:
    def __init__(self, runtime, calendar):
        self.runtime, self.calendar = runtime, calendar

    def account(self, name, **values):
        with self.runtime.database.write() as db:
            account_id = rows.account(db, f"{name}@example.org", **values).id
            if not values.get("imported"):
                announce(db, AccountCreated(account_id))
        return account_id

    def sessions(self, evaluator, payer, count=1, **values):
        with self.runtime.database.write() as db:
            values = {"payer_id": payer, "closed_at": self.calendar.now, **values}
            person = db.get(Account, evaluator)
            made = [rows.session(db, evaluator=person, **values).id for _ in range(count)]
            announce(db, *map(SessionCounted, made))
        return made

    def set_status(self, sessions, status):
        with self.runtime.database.write() as db:
            db.execute(update(Session).where(Session.id.in_(sessions)).values(status=status))
            announce(
                db, *map(SessionCounted if status == "counted" else SessionUncounted, sessions)
            )

    def work(self):
        rows.drain(self.runtime, CONSUMER)
        grant_due(self.runtime)
        with self.runtime.database.read(steady=True) as db:
            assert not db.scalars(
                select(OutboxRow.error).filter_by(consumer="ledger", done_at=None)
            ).all()
            assert not list(ledger_faults(db))

    def weeks_pass(self, weeks):
        self.calendar.advance(weeks=weeks)
        self.work()

    def held(self, account):
        """(granted, earned)"""
        with self.runtime.database.read() as db:
            balance = db.get(Balance, account)
            return balance and (balance.granted, balance.earned)

    def entries(self, account):
        own = select(Entry.kind, Entry.amount).filter_by(account_id=account).order_by(Entry.id)
        with self.runtime.database.read() as db:
            return list(map(tuple, db.execute(own)))
