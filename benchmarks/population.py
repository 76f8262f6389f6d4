"""Fills an empty arena's database with seeded, simulated sessions, much faster than its API."""

import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import numpy as np
from sqlalchemy import insert, select, text

from benchmarks.ranking_worlds import World
from robot_arena.broker.people.organizations import spelling_key
from robot_arena.core.database.tables.people import Account, Organization, Spelling
from robot_arena.core.database.tables.policies import Policy
from robot_arena.core.database.tables.relay import PolicyHealth
from robot_arena.core.database.tables.reports import SceneLabel
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.events.kinds import CatalogChanged
from robot_arena.core.events.outbox import announce
from robot_arena.core.runtime import Runtime
from robot_arena.sheets.tables import Comparisons

START, SPAN = datetime(2025, 1, 1, tzinfo=UTC), timedelta(days=365)
CATEGORIES = ("Pick and Place", "Open / Close", "Move / Slide", "Tool Use")
_THINGS = ("cup", "red block", "sponge", "marker", "towel", "spoon", "bottle")
_BATCH = 5000


def populate(
    runtime: Runtime,
    sessions: int,
    *,
    policies: int = 10,
    organizations: int = 7,
    expired: float = 0.0,
    categories: Sequence[str] = CATEGORIES,
    url: str | None = None,
    seed: int = 0,
) -> None:
    """Add sessions of 2025, each with two episodes, no videos and one of `categories`.

    Policies are `policy-000` on, every second one open source; organizations are `lab-000` on.
    A share `expired` of the sessions does not count. With `url` the policies are approved and
    healthy baselines at that address, with their number for `{}`; without it they are inactive. No
    credit moves, and the only event is one `catalog.changed`, which rebuilds boards and reports.
    """
    random = np.random.default_rng(seed)
    world = World(policies=policies, organizations=organizations, lab_std=0.1)
    rows = world.sample(world.abilities(random), sessions, random)
    counted = random.random(sessions) >= expired
    played = np.bincount(np.append(rows.a[counted], rows.b[counted]), minlength=policies).tolist()
    with runtime.database.write() as db:
        people = [_add_lab(db, name) for name in rows.organizations]
        ids = [_add_policy(db, index, rows, played[index], url) for index in range(policies)]
        _insert(db, Session, _sessions(rows, counted.tolist(), people, random))
        stored = select(Session.id, Session.closed_at).where(
            Session.evaluator_id.in_(person.id for person in people)
        )
        closings = db.execute(stored.order_by(Session.id)).all()
        _insert(db, Episode, _episodes(rows, closings, ids))
        if categories:
            drawn = random.integers(len(categories), size=sessions)
            labels = (
                {"session_id": closings[row].id, "category": categories[drawn[row]]}
                for row in np.flatnonzero(counted)
            )
            _insert(db, SceneLabel, labels)
        announce(db, CatalogChanged())
        if runtime.settings.database_url:
            # As autovacuum would have long ago, in an arena that had grown to this size.
            db.execute(text("ANALYZE"))


def _add_lab(db: Transaction, name: str) -> Account:
    db.add(lab := Organization(name=name))
    db.flush()
    person = Account(email=f"{name}@example.org", pseudonym=f"evaluator-of-{name}", evaluator=True)
    person.organization_id = lab.id
    db.add_all([person, Spelling(key=spelling_key(name), text=name, organization_id=lab.id)])
    db.flush()
    return person


def _add_policy(
    db: Transaction, index: int, rows: Comparisons, played: int, url: str | None
) -> int:
    """Returns the id of its version."""
    policy = Policy(name=rows.policies[index], open_source=index % 2 == 0)
    policy.version.comparisons = played
    policy.status, policy.baseline = "approved" if url else "inactive", bool(url)
    # One server is never drawn against itself.
    policy.url = url and url.format(index)
    db.add(policy)
    db.flush()
    if url:
        db.add(PolicyHealth(policy_id=policy.id, revision=1, healthy=True, format_ok=True))
    return policy.version.id


def _sessions(
    rows: Comparisons,
    counted: list[bool],
    people: list[Account],
    random: np.random.Generator,
) -> Iterator[dict[str, Any]]:
    for row, counts in enumerate(counted):
        person, at = people[rows.organization[row]], START + SPAN * (row / len(rows))
        thing, preference = _THINGS[row % len(_THINGS)], ("B", "TIE", "A")[rows.outcome[row] + 1]
        yield {
            "public_id": str(uuid.UUID(bytes=random.bytes(16), version=4)),
            "kind": "imported",
            "evaluator_id": person.id,
            "organization_id": person.organization_id,
            "instruction": f"put the {thing} in tray {row % 100}",
            "state": "completed" if counts else "expired",
            "status": "counted" if counts else "expired",
            "preference": preference if counts else None,
            "feedback": f"Simulated: both reached for the {thing}." if counts else "",
            "created_at": at - timedelta(minutes=5),
            "active_at": at,
            "closed_at": at,
        }


def _episodes(
    rows: Comparisons, closings: Sequence[Any], versions: list[int]
) -> Iterator[dict[str, Any]]:
    for row, (session_id, at) in enumerate(closings):
        for label, side, progress in ("A", rows.a, rows.progress_a), ("B", rows.b, rows.progress_b):
            yield {
                "session_id": session_id,
                "label": label,
                "version_id": versions[side[row]],
                "progress": float(progress[row]),
                "reported_at": at,
            }


def _insert(db: Transaction, table: Any, rows: Iterator[dict[str, Any]]) -> None:
    while batch := list(islice(rows, _BATCH)):
        db.connection().execute(insert(table), batch)
