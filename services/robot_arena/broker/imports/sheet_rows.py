"""Which session each row of an imported table became, where the table gave it no UUID."""

from collections.abc import Iterable, Sequence

from sqlalchemy import delete, select, tuple_, update

from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.integrity.voids import void_sessions
from robot_arena.core.database.tables.imports import ImportedRow
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api.imports import UNNAMED_SHEET, ImportedSession, SheetRow, SheetRowKey
from robot_arena.wire.api.integrity import NewVoid

Links = dict[tuple[str, int], ImportedRow]


def links_of(db: Transaction, rows: Iterable[SheetRow | SheetRowKey | None]) -> Links:
    keys = [(row.sheet, row.number) for row in rows if row]
    wanted = select(ImportedRow).where(tuple_(ImportedRow.sheet, ImportedRow.number).in_(keys))
    return {(link.sheet, link.number): link for link in db.scalars(wanted)} if keys else {}


def find_sessions(db: Transaction, sessions: Sequence[ImportedSession]) -> Links:
    """Give each session the id that the arena has for its row, and return those rows' links."""
    own = links_of(db, (session.row for session in sessions))
    others = links_of(db, (session.same_as for session in sessions))
    in_sheets = select(ImportedRow.sheet, ImportedRow.session_id).where(
        ImportedRow.session_id.in_([link.session_id for link in others.values()])
    )
    held = {(sheet, session_id) for sheet, session_id in db.execute(in_sheets)}
    for session in sessions:
        if session.row is None:
            continue
        link = own.get((session.row.sheet, session.row.number))
        if link is None and session.same_as:
            link = others.get((session.same_as.sheet, session.same_as.number))
            # Two rows of one sheet are never one trial.
            if link is None or (session.row.sheet, link.session_id) in held:
                continue
            held.add((session.row.sheet, link.session_id))
        if link:
            session.session_id = link.session.public_id
    if len({session.session_id for session in sessions}) < len(sessions):
        raise Refusal(422, "two of the sessions are one in the arena", field="sessions")
    return own


def keep_links(db: Transaction, links: Links, rows: Iterable[tuple[SheetRow, Session]]) -> None:
    added = []
    for row, session in rows:
        if link := links.get((row.sheet, row.number)):
            link.place, link.cells = row.place, row.cells
        else:
            db.add(ImportedRow(session_id=session.id, **row.model_dump()))
            added.append(session.id)
    if added:
        db.flush()
        unnamed = ImportedRow.sheet.startswith(UNNAMED_SHEET)
        db.execute(delete(ImportedRow).where(unnamed, ImportedRow.session_id.in_(added)))


def move_links(db: Transaction, old: Session, new: Session) -> None:
    db.execute(update(ImportedRow).filter_by(session_id=old.id).values(session_id=new.id))


def remove_rows(db: Transaction, keys: Sequence[SheetRowKey], reason: str) -> int:
    """Void the sessions of these rows, and free their places. Returns how many there were."""
    links = links_of(db, keys)
    for link in links.values():
        void_sessions(db, NewVoid(session_id=link.session.public_id, reason=reason))
        db.delete(link)
    return len(links)
