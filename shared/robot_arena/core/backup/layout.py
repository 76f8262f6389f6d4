"""The tables of any schema revision, and their values as JSON."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import date, datetime
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from alembic import command

from robot_arena.core.backup.archive import BackupError
from robot_arena.core.database.schema import alembic_config, is_known
from robot_arena.core.database.tables.base import UtcTime
from robot_arena.core.database.transactions import Transaction

VERSION_TABLE = "alembic_version"
# Its tables hold nothing that loading the sessions does not put back.
TEXT_INDEX = "session_text"


class _Kind(NamedTuple):
    portable: sa.types.TypeEngine[Any]
    to_json: Callable[[Any], Any] = lambda value: value
    from_json: Callable[[Any], Any] = lambda value: value


_KINDS: dict[type[Any], _Kind] = {
    sa.Integer: _Kind(sa.BigInteger()),
    sa.Float: _Kind(sa.Double()),
    sa.Boolean: _Kind(sa.Boolean()),
    sa.String: _Kind(sa.Text()),
    sa.JSON: _Kind(sa.JSON(none_as_null=True)),
    sa.DateTime: _Kind(UtcTime(), datetime.isoformat, datetime.fromisoformat),
    sa.Date: _Kind(sa.Date(), date.isoformat, date.fromisoformat),
    sa.LargeBinary: _Kind(sa.LargeBinary(), lambda data: b64encode(data).decode(), b64decode),
}


@cache
def tables_at(revision: str) -> list[sa.Table]:
    """Each after those that it refers to.

    They are read from a scratch database that the migrations build, since the table classes
    describe only the latest schema, and a live database may hold the operator's own tables too.
    """
    if not is_known(revision):
        raise BackupError(f"schema {revision} is from a later robot-arena; upgrade this one")
    engine, found = sa.create_engine("sqlite://"), sa.MetaData()
    with Transaction(engine) as db:
        command.upgrade(alembic_config(db), revision)
        found.reflect(
            db.connection(), only=lambda name, _: not name.startswith((VERSION_TABLE, TEXT_INDEX))
        )
    engine.dispose()
    for table in found.tables.values():
        for column in table.columns:
            kind = next(kind for base, kind in _KINDS.items() if isinstance(column.type, base))
            column.type, column.info["kind"] = kind.portable, kind
    return found.sorted_tables


def to_json(column: sa.Column[Any], value: Any) -> Any:
    return None if value is None else column.info["kind"].to_json(value)


def from_json(column: sa.Column[Any], value: Any) -> Any:
    return None if value is None else column.info["kind"].from_json(value)
