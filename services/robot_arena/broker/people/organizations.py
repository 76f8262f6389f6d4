"""Organizations, their other spellings, and which of them are related."""

import unicodedata

from sqlalchemy import delete, or_, select, update

from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.sessions.counting import guard_counting, recount
from robot_arena.core.database.tables.experiments import Experiment
from robot_arena.core.database.tables.integrity import Void
from robot_arena.core.database.tables.people import Account, Organization, Relation, Spelling
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.kinds import CatalogChanged
from robot_arena.core.events.outbox import announce


def spelling_key(name: str) -> str:
    """The key under which names that differ only in case or spacing are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_organization(db: Transaction, name: str) -> Organization | None:
    return db.scalar(select(Organization).join(Spelling).where(Spelling.key == spelling_key(name)))


def named_organization(db: Transaction, name: str, field: str = "organization") -> Organization:
    if found := find_organization(db, name):
        return found
    raise Refusal(404, f"no organization is called {name!r}", field=field)


def ensure_organization(db: Transaction, name: str) -> Organization:
    if found := find_organization(db, name):
        return found
    lock(db, "organizations")
    if found := find_organization(db, name):
        return found
    db.add(created := Organization(name=" ".join(name.split())))
    db.flush()
    db.add(Spelling(key=spelling_key(name), text=created.name, organization_id=created.id))
    return created


def add_alias(db: Transaction, alias: str, name: str) -> Organization:
    guard_counting(db, exclusive=True)
    lock(db, "organizations")
    kept, other = named_organization(db, name), find_organization(db, alias)
    if other is None:
        db.add(Spelling(key=spelling_key(alias), text=alias, organization_id=kept.id))
    elif other is not kept:
        _merge(db, other, kept)
    return kept


def set_related(db: Transaction, one: int, other: int, related: bool) -> None:
    if one == other:
        raise Refusal(409, "it is the same organization", field="other")
    lock(db, "organizations")
    for left, right in ((one, other), (other, one)):
        db.execute(delete(Relation).filter_by(organization_id=left, related_id=right))
        if related:
            db.add(Relation(organization_id=left, related_id=right))


def _merge(db: Transaction, gone: Organization, kept: Organization) -> None:
    gone.merged_into_id = kept.id
    for table in (Spelling, Account, Session, Void, Experiment):
        db.execute(update(table).filter_by(organization_id=gone.id).values(organization_id=kept.id))
    related = db.scalars(select(Relation.related_id).filter_by(organization_id=gone.id)).all()
    either = or_(Relation.organization_id == gone.id, Relation.related_id == gone.id)
    db.execute(delete(Relation).where(either))
    for other in set(related) - {kept.id}:
        set_related(db, kept.id, other, True)
    # A void of either now covers both.
    if db.scalar(select(Void.id).filter_by(organization_id=kept.id, restored_at=None).limit(1)):
        recount(db, db.scalars(select(Session).filter_by(organization_id=kept.id)).all())
    announce(db, CatalogChanged())
