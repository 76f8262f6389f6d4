"""Finding words in sessions without reading every one."""

from sqlalchemy import ColumnElement, text, true

from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction

RARE = 500
"""With more matches than this, reading from the newest session on fills a page sooner."""
_TRIGRAM = 3
_MATCHES = text("SELECT rowid FROM session_text WHERE session_text MATCH :phrase LIMIT :limit")


def may_hold(db: Transaction, words: str, *columns: str) -> ColumnElement[bool]:
    """A condition that narrows a search by SQLite's text index. PostgreSQL needs none."""
    if db.get_bind().dialect.name != "sqlite" or len(words) < _TRIGRAM:
        return true()
    phrase = '{{{}}}: "{}"'.format(" ".join(columns), words.replace('"', '""'))
    found = db.scalars(_MATCHES, {"phrase": phrase, "limit": RARE + 1}).all()
    return Session.id.in_(found) if len(found) <= RARE else true()
