"""Migrating the database, and giving its built-in operator a way in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from robot_arena.broker.people.accounts import LOCAL, is_usable, set_operator_token
from robot_arena.core.database import schema
from robot_arena.core.database.tables.facts import SIMULATED, Fact
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.people import Account
from robot_arena.core.database.transactions import Database, Transaction
from robot_arena.core.events.outbox import WAITING
from robot_arena.core.secrets import new_secret
from robot_arena.core.settings import Settings
from robot_arena.errors import UserError
from robot_arena.local.home import write_secret


def migrate(settings: Settings, note: Callable[[str], None]) -> None:
    with _migrated(settings) as db:
        adopt_operator_token(db, settings, note)


def prepare(settings: Settings, demo: bool, note: Callable[[str], None]) -> str:
    """Migrates the database, and returns the token for this machine's commands.

    That token is not the one in `operator-token`, so a person can replace theirs at any time.
    """
    paths = settings.home / "operator-token", settings.home / "command-token"
    token, command_token = (path.read_text().strip() if path.exists() else "" for path in paths)
    with _migrated(settings) as db:
        if demo and db.get(Fact, SIMULATED) is None:
            if db.scalar(select(Account.id).limit(1)):
                raise UserError(f"{settings.home} holds a real arena; set another ARENA_HOME")
            db.add(Fact(name=SIMULATED, value="true"))
        token = adopt_operator_token(db, settings, note) or token
        if not is_usable(db, token):
            if token:
                note(f"The token in {paths[0]} had ended, so it now holds a new one.")
            # The operator may hold a replacement, which must go on working.
            set_operator_token(db, token := new_secret("token"), replace=False)
        if not is_usable(db, command_token):
            set_operator_token(db, command_token := new_secret("token"), LOCAL)
    for path, secret in zip(paths, (token, command_token), strict=True):
        write_secret(path, f"{secret}\n")
    return command_token


def adopt_operator_token(
    db: Transaction, settings: Settings, note: Callable[[str], None]
) -> str | None:
    """Returns the token that the settings give, if it works."""
    if settings.operator_token is None:
        return None
    set_operator_token(db, token := settings.operator_token.get_secret_value())
    if is_usable(db, token):
        return token
    note("ARENA_OPERATOR_TOKEN was revoked or replaced, and stays so. Set a new one.")
    return None


def working_command_token(settings: Settings) -> str | None:
    """None unless `prepare` would have nothing to do for a command."""
    try:
        token = (settings.home / "command-token").read_text().strip()
        with _opened(settings) as database, database.read() as db:
            current = schema.stored_revision(db) == schema.latest_revision()
            return token if current and is_usable(db, token) else None
    except (FileNotFoundError, DBAPIError):
        return None


def is_settled(settings: Settings) -> bool:
    """Whether every result and video is up to date."""
    waiting = select(OutboxRow.id).where(WAITING, OutboxRow.consumer.in_(("ranking", "ingest")))
    with _opened(settings) as database, database.read() as db:
        return db.scalar(waiting.limit(1)) is None


@contextmanager
def _opened(settings: Settings) -> Iterator[Database]:
    # The dispatcher rings for any event that is stored here.
    database = Database(settings, ring=lambda _: None)
    try:
        yield database
    finally:
        database.engine.dispose()


@contextmanager
def _migrated(settings: Settings) -> Iterator[Transaction]:
    try:
        with _opened(settings) as database:
            schema.migrate(database)
            with database.write() as db:
                yield db
    except DBAPIError as error:
        raise UserError(f"the database failed: {str(error.orig).splitlines()[0]}") from None
