"""Rows written straight into the tables, for tests of the services that only read them."""

import uuid

from sqlalchemy import select, update

from robot_arena.core.clock import now
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.people import Account, Organization, Spelling
from robot_arena.core.database.tables.policies import Policy
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.events.delivery import deliver_next
from robot_arena.core.events.kinds import ExperimentChanged


def organization(db, name="North Lab"):
    if not (row := db.scalar(select(Organization).filter_by(name=name))):
        db.add(row := Organization(name=name))
        db.flush()
        db.add(Spelling(key=name.casefold(), text=name, organization_id=row.id))
    return row


def account(db, email="evaluator@example.org", org="North Lab", **values):
    if not (row := db.scalar(select(Account).filter_by(email=email))):
        values = {"evaluator": True, "submitter": True, **values}
        pseudonym = f"evaluator-{uuid.uuid4().hex[:8]}"
        row = Account(email=email, pseudonym=pseudonym, **values)
        row.organization_id = organization(db, org).id
        db.add(row)
        db.flush()
    return row


def policy(db, name, **values):
    if not (row := db.scalar(select(Policy).filter_by(name=name))):
        db.add(row := Policy(name=name, **{"status": "approved", "open_source": False, **values}))
        db.flush()
    return row


def session(
    db, a="alpha", b="beta", preference="A", evaluator=None, tickets=(None, None), **values
):
    """A counted session, unless `values` say otherwise. It announces nothing."""
    evaluator = evaluator or account(db)
    episodes = [
        Episode(label=label, version=policy(db, name).version, ticket=ticket, reported_at=now())
        for label, name, ticket in zip("AB", (a, b), tickets, strict=True)
    ]
    for episode in episodes:
        episode.progress = values.pop(f"progress_{episode.label.lower()}", None)
    defaults = {
        "public_id": str(uuid.uuid4()),
        "kind": "live",
        "evaluator_id": evaluator.id,
        "organization_id": evaluator.organization_id,
        "instruction": "put the cup in the bowl",
        "episodes": episodes,
        "state": "completed",
        "status": "counted",
        "preference": preference,
        "closed_at": now(),
    }
    db.add(row := Session(**defaults | values))
    db.flush()
    return row


def drain(runtime, *consumers):
    """Deliver events in this process until none is due."""
    with runtime.database.write() as db:
        # An analysis that can wait is put off for a moment.
        put_off = update(OutboxRow).filter_by(name=ExperimentChanged.name, attempts=0)
        db.execute(put_off.values(due_at=OutboxRow.created_at))
    while sum(deliver_next(runtime, consumer) for consumer in consumers):
        pass
