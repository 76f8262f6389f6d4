import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from robot_arena.core.database.schema import migrate
from robot_arena.core.database.tables.integrity import OperatorAction
from robot_arena.errors import UserError
from tests.support import rows
from tests.support.schema import differences_from_the_code


def test_migrations_make_the_tables_that_the_code_declares(runtime):
    assert differences_from_the_code(runtime) == []


def test_a_database_from_a_later_release_is_left_alone(runtime):
    with runtime.database.write() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UserError, match="later"):
        migrate(runtime.database)


@pytest.mark.parametrize(
    "change", ["UPDATE operator_log SET reason = 'x'", "DELETE FROM operator_log"]
)
def test_the_operator_log_is_append_only(runtime, change):
    with runtime.database.write() as db:
        db.add(OperatorAction(actor_id=rows.account(db).id, action="void", subject="x"))
    with pytest.raises(DBAPIError, match="append-only"), runtime.database.write() as db:
        db.execute(text(change))
