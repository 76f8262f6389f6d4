"""How a session that is imported again differs from the one that the arena has."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any, NamedTuple

from sqlalchemy import select

from robot_arena.broker.imports.sheet_rows import Links
from robot_arena.broker.people.organizations import find_organization
from robot_arena.broker.sessions.counting import standing_voids
from robot_arena.core.database.tables.policies import PolicyVersion
from robot_arena.core.database.tables.sessions import Correction, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api.imports import UNKNOWN_ORGANIZATION, ImportedSession, policy_key
from robot_arena.wire.api.sessions import (
    LABELS,
    CorrectionState,
    SessionKind,
    SessionState,
    SessionStatus,
)

# Begins the reason of each correction that an import makes.
BY_IMPORT = "Import: "
PROGRESS_OF = "progress of "

# A spreadsheet rounds what it saves.
_SAME_PROGRESS = 1e-4
_SAME_TIME = timedelta(minutes=1)


class Difference(NamedTuple):
    field: str
    old: Any
    new: Any

    def __str__(self) -> str:
        old, new = ("none" if value is None else str(value)[:60] for value in self[1:])
        return f"{self.field} is {new}, and was {old}"


class Differences:
    """Compares the sessions of one batch."""

    def __init__(
        self,
        db: Transaction,
        stored: Sequence[Session],
        policies: Mapping[str, PolicyVersion],
        links: Links,
    ) -> None:
        self._policies, self._links = policies, links
        self._organization = cache(partial(find_organization, db))
        self._voided = {void.session_id for void in standing_voids(db)}
        self._imported = _values_before_corrections(db, stored)

    def of(self, session: ImportedSession, row: Session) -> list[Difference]:
        # Whatever a voided session held no longer matters, and an uncounted one may still be blind.
        own = row.kind != SessionKind.IMPORTED
        if row.id in self._voided or (own and row.status != SessionStatus.COUNTED):
            return []
        found = []
        for label, name in zip(LABELS, (session.policy_a, session.policy_b), strict=True):
            version, stored = self._policies.get(policy_key(name)), row.episode(label).version
            if version is None or version.policy_id != stored.policy_id:
                found.append(Difference(f"policy {label}", stored.title, name))
        # A dump can catch a session half done, before or after another that has its end.
        unfinished = (row.state, None if session.row else session.state)
        if not own and session.state != row.state and SessionState.ABANDONED not in unfinished:
            found.append(Difference("state", row.state, session.state))
        for each in self._results(session, row):
            known = (each.old, self._imported[row.id].get(each.field, each.old))
            if not any(_same(value, each.new) for value in known):
                found.append(each)
        return found + (self._details(session, row) if session.row else [])

    def _results(self, session: ImportedSession, row: Session) -> list[Difference]:
        """The preference and the scores that both state, whether or not they differ."""
        results = []
        if session.preference and row.preference:
            results.append(Difference("preference", row.preference, session.preference))
        link = self._links.get((session.row.sheet, session.row.number)) if session.row else None
        reported = {each.label: each.progress for each in row.episodes if each.reported_at}
        for each in session.episodes:
            cleared = link is not None and f"progress_{each.label.lower()}" in link.cells
            if each.label in reported and (each.progress is not None or cleared):
                field = PROGRESS_OF + each.label
                results.append(Difference(field, reported[each.label], each.progress))
        return results

    def _details(self, session: ImportedSession, row: Session) -> list[Difference]:
        """What else shows that a table's row is not the trial that it was."""
        pairs = [
            Difference("time", row.closed_at, session.closed_at),
            Difference("task", row.instruction, session.instruction),
            Difference("feedback", row.feedback, session.feedback),
        ]
        if not session.evaluator.startswith("unknown at "):
            pairs.append(Difference("evaluator", row.evaluator.email, session.evaluator.lower()))
        found = [each for each in pairs if each.old and each.new and not _same(*each[1:])]
        named = session.organization != UNKNOWN_ORGANIZATION
        if named and self._organization(session.organization) is not row.organization:
            found.append(Difference("organization", row.organization.name, session.organization))
        return found


def _values_before_corrections(
    db: Transaction, stored: Sequence[Session]
) -> defaultdict[int, dict[str, Any]]:
    """By session, what was last imported for each value that a person has corrected since.

    A file that still says so has not changed, and must not undo the correction.
    """
    values: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    applied = select(Correction).filter_by(state=CorrectionState.APPLIED).order_by(Correction.id)
    for each in db.scalars(applied.where(Correction.session_id.in_([row.id for row in stored]))):
        before = {PROGRESS_OF + label: x for label, x in each.before.get("progress", {}).items()}
        if "preference" in each.before:
            before["preference"] = each.before["preference"]
        own = values[each.session_id]
        for field, value in before.items():
            if each.reason.startswith(BY_IMPORT):
                own.pop(field, None)
            else:
                own.setdefault(field, value)
    return values


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, int | float) and isinstance(other, int | float):
        return abs(one - other) < _SAME_PROGRESS
    if isinstance(one, datetime) and isinstance(other, datetime):
        return abs(one - other) < _SAME_TIME
    return str(one).split() == str(other).split()
