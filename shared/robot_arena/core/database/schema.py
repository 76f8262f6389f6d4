"""Bringing a database to this version's schema."""

from functools import cache
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from robot_arena.core.database.transactions import Database, Transaction, lock
from robot_arena.errors import UserError

_SCRIPTS = Path(__file__).with_name("migrations")


@cache
def latest_revision() -> str:
    head = ScriptDirectory(_SCRIPTS).get_current_head()
    assert head
    return head


def stored_revision(db: Transaction) -> str | None:
    return MigrationContext.configure(db.connection()).get_current_revision()


@cache
def is_known(revision: str) -> bool:
    return any(script.revision == revision for script in ScriptDirectory(_SCRIPTS).walk_revisions())


def is_behind(db: Transaction) -> bool:
    """Whether the database needs migrating. A later schema does not, as in a rolling upgrade."""
    stored = stored_revision(db)
    return stored is None or (stored != latest_revision() and is_known(stored))


def alembic_config(db: Transaction) -> Config:
    config = Config(attributes={"connection": db.connection()})
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    return config


def migrate(database: Database, revision: str = "head") -> None:
    with database.write() as db:
        lock(db, "schema")
        stored = stored_revision(db)
        if stored and not is_known(stored):
            raise UserError(f"the database is at schema {stored}, from a later robot-arena")
        if stored != latest_revision():
            command.upgrade(alembic_config(db), revision)
