"""Counting the behaviours that a model found in feedback, for reports and for experiments."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, select
from sqlalchemy.orm import aliased

from robot_arena.core.database.tables.policies import PolicyVersion
from robot_arena.core.database.tables.reports import Mention, Reading
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.intervals import paired_interval, wilson_interval
from robot_arena.wire.api.reports import BehaviourCount, BehaviourTable, Frequency, Quotation

EXAMPLES = 5

# Comparisons that count and rounds that were scored, if the evaluator wrote something.
READABLE = Session.status.in_(("counted", "scored")) & (Session.feedback != "")


def behaviour_table(
    db: Transaction, version: PolicyVersion, sessions: ColumnElement[bool]
) -> BehaviourTable | None:
    """How often each behaviour is mentioned of this version and of its opponents.

    It covers the sessions that meet the condition, that the version played and that a model has
    read. Returns None if there are none.
    """
    own = aliased(Episode)
    played = (
        select(Session.id, own.label.label("side"))
        .join(own, own.session_id == Session.id)
        .join(Reading, Reading.session_id == Session.id)
        .where(sessions, READABLE, Reading.read_by.is_not(None))
        .where(own.version_id == version.id, own.cut_reason.is_(None))
    )
    others = played.add_columns(Reading.read_by, Episode.label).join(
        Episode, (Episode.session_id == Session.id) & (Episode.version_id != version.id)
    )
    opponents: defaultdict[int, set[str]] = defaultdict(set)
    models = set()
    for row in db.execute(others.where(Episode.cut_reason.is_(None))):
        opponents[row.id].add(row.label)
        models.add(row.read_by)
    if not opponents:
        return None
    mentions = (
        played.add_columns(Session.public_id, Session.instruction)
        .add_columns(Mention.label, Mention.behaviour, Mention.sentence)
        .join(Mention, Mention.session_id == Session.id)
        .order_by(Session.id.desc())
    )
    by_behaviour = defaultdict(list)
    for row in db.execute(mentions):
        if row.id in opponents:
            by_behaviour[row.behaviour].append(row)
    rows = [
        _count(name, found, opponents, len(by_behaviour)) for name, found in by_behaviour.items()
    ]
    return BehaviourTable(
        policy=version.title,
        sessions=len(opponents),
        models=sorted(models),
        rows=sorted(rows, key=lambda row: (-row.own.rate, -row.opponents.rate, row.behaviour)),
    )


def _count(
    behaviour: str,
    mentions: Sequence[Row[*tuple[Any, ...]]],
    opponents: Mapping[int, set[str]],
    rows: int,
) -> BehaviourCount:
    """One of the table's `rows`. The session is the unit: its episodes share a scene."""
    own = [row for row in mentions if row.label == row.side]
    differences = dict.fromkeys(opponents, 0.0) | {row.id: 1.0 for row in own}
    theirs = 0.0
    for row in mentions:
        if row.label in opponents[row.id]:
            share = 1 / len(opponents[row.id])
            differences[row.id] -= share
            theirs += share
    low, high = paired_interval(list(differences.values()), together=rows)
    difference = (len(own) - theirs) / len(opponents)
    return BehaviourCount(
        behaviour=behaviour,
        own=_frequency(len(own), len(opponents)),
        opponents=_frequency(theirs, len(opponents)),
        difference=difference,
        low=min(low, difference),
        high=max(high, difference),
        standing="more" if low > 0 else "less" if high < 0 else "unclear",
        examples=[
            Quotation(
                session_id=row.public_id,
                instruction=row.instruction,
                side=row.side,
                quote=row.sentence,
            )
            for row in own[:EXAMPLES]
        ],
    )


def _frequency(mentioned: float, sessions: int) -> Frequency:
    mentioned = round(mentioned, 6)
    low, high = wilson_interval(mentioned, sessions)
    return Frequency(sessions=mentioned, rate=mentioned / sessions, low=low, high=high)
