"""Looking up a platform's description, for the broker and the relay."""

from sqlalchemy import bindparam, select

from robot_arena.core.database.tables.platforms import PlatformDescription
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.platforms import BUILT_IN, Platform

_LATEST = (
    select(PlatformDescription.description)
    .where(PlatformDescription.name == bindparam("name"))
    .order_by(PlatformDescription.id.desc())
    .limit(1)
)


def find_platform(db: Transaction, name: str) -> Platform | None:
    """The built-in platform of this name, or else its latest stored description, if it has one."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    description = db.scalar(_LATEST, {"name": name})
    return Platform.model_validate(description) if description else None
