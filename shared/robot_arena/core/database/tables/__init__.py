"""The database's tables, by subject. Any service may read one, and one service writes it.

The broker writes those that are not named for another service.
"""

from robot_arena.core.database.tables import (
    boards,
    experiments,
    facts,
    imports,
    ingest,
    integrity,
    ledger,
    outbox,
    people,
    platforms,
    policies,
    ranking,
    relay,
    reports,
    sessions,
)
from robot_arena.core.database.tables.base import Base

__all__ = [
    "Base",
    "boards",
    "experiments",
    "facts",
    "imports",
    "ingest",
    "integrity",
    "ledger",
    "outbox",
    "people",
    "platforms",
    "policies",
    "ranking",
    "relay",
    "reports",
    "sessions",
]
