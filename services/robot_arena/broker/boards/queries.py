"""Reading what the ranking worker has published. Nothing here grows with the sessions."""

import shlex
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import InstrumentedAttribute

from robot_arena.broker.boards.jobs import request_board
from robot_arena.broker.boards.versions import pairs_without, standings_without, unlisted
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.routing import from_row
from robot_arena.broker.people.organizations import find_organization
from robot_arena.broker.policies.names import named_version
from robot_arena.core.boards import platforms, present_snapshot, question_key
from robot_arena.core.database.tables.ranking import Board, Breakdown, Review, Snapshot
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.wire.api import boards as api

Part = InstrumentedAttribute[Any]


class Computing(Exception):
    """The board has been asked for, and is not ready."""


@dataclass(frozen=True)
class _Answer:
    question: api.BoardQuery
    snapshot: Snapshot | None
    fields: dict[str, Any]
    stale: bool = False

    def reply(self) -> dict[str, Any]:
        known = _edition(self.question.platform, self.snapshot)
        return known | {"method": self.question.method, "stale": self.stale} | self.fields


def leaderboard(runtime: Runtime, query: api.BoardQuery) -> api.Leaderboard:
    return _leaderboard(_look_up(runtime, query, Board.standings))


def pairs(runtime: Runtime, query: api.BoardQuery) -> api.Pairs:
    return api.Pairs(**_look_up(runtime, query, Board.pairs).reply())


def filters(db: Transaction, settings: Settings, platform: str) -> api.Filters:
    snapshot = present_snapshot(db, platform)
    return api.Filters(
        platforms=[name for name in platforms(db) if present_snapshot(db, name)],
        headline=snapshot.headline if snapshot else settings.ranking_method,
        methods=list(api.METHODS),
        seed=snapshot.seed if snapshot else settings.ranking_seed,
        min_comparisons=(snapshot or settings).min_comparisons,
        **_edition(platform, snapshot),
        **((snapshot and snapshot.choices) or {}),
    )


def policy_results(db: Transaction, policy: str) -> api.PolicyResults:
    version = named_version(db, policy, "policy")
    platform, policy = version.policy.platform, version.title
    row = db.get(Breakdown, (platform, policy))
    known = _edition(platform, present_snapshot(db, platform))
    return api.PolicyResults(policy=policy, **known, **(row.tallies if row else {}))


def reviewed(db: Transaction, settings: Settings, platform: str, part: Part) -> dict[str, Any]:
    """The fields of `History` or `Transparency`, which follow a little behind the board."""
    columns = select(Review.snapshot_id, Review.snapshot_at, part)
    row = db.execute(columns.where(Review.platform == platform)).first()
    snapshot_id, published_at, fields = row or (None, None, None)
    present = present_snapshot(db, platform)
    return {
        "platform": platform,
        "snapshot_id": snapshot_id,
        "published_at": published_at,
        "stale": present is not None and present.id != snapshot_id,
        "method": settings.ranking_method,
        **(fields or {}),
    }


def audit_runs(db: Transaction, platform: str | None) -> list[api.AuditRun]:
    runs = select(Review.platform, Review.snapshot_id, Review.audited_at, Review.warnings)
    runs = runs.where(Review.audited_at.is_not(None)).order_by(Review.platform)
    rows = db.execute(runs.where(Review.platform == platform) if platform else runs)
    return [api.AuditRun(**row._asdict()) for row in rows]


def find_snapshot(db: Transaction, snapshot_id: int) -> Snapshot:
    snapshot = db.get(Snapshot, snapshot_id)
    if snapshot is None or snapshot.published_at is None:
        raise Refusal(404, f"there is no snapshot {snapshot_id}, or it is no longer kept")
    return snapshot


def summary(snapshot: Snapshot) -> api.SnapshotSummary:
    return from_row(api.SnapshotSummary, snapshot, input_url=_input_url(snapshot, None))


def describe(db: Transaction, snapshot: Snapshot) -> api.Snapshot:
    boards = _published(db, snapshot)
    return api.Snapshot(**dict(summary(snapshot)), version=snapshot.version, boards=boards)


def input_name(snapshot: Snapshot, open_source: bool | None) -> str:
    part = {None: "", True: "-open", False: "-closed"}[open_source]
    return f"snapshot-{snapshot.id}{part}.csv"


def _look_up(runtime: Runtime, query: api.BoardQuery, part: Part) -> _Answer:
    """The latest answer. It may be an earlier snapshot's, so polling ends while results arrive."""
    with runtime.database.read(steady=True) as db:
        present = present_snapshot(db, query.platform)
        headline = present.headline if present else runtime.settings.ranking_method
        question = query.model_copy(update={"method": query.method or headline})
        if present is None:
            return _Answer(question, None, {})
        if missing := _respell(db, question, present):
            return _Answer(question, present, {"warnings": [missing]})
        latest = db.execute(
            select(Snapshot, part)
            .join(Board, Board.snapshot_id == Snapshot.id)
            .where(Board.question == question_key(question), Board.pairs.is_not(None))
            .order_by(Board.snapshot_id.desc())
            .limit(1)
        ).first()
        fields = _listed(db, question, latest[0], part, latest[1]) if latest else {}
    if latest is None:
        request_board(runtime, question, present.id)
        raise Computing
    snapshot = latest[0]
    if snapshot.id != present.id:
        with suppress(Refusal):  # an earlier answer is better than none
            request_board(runtime, question, present.id)
    return _Answer(question, snapshot, fields, stale=snapshot.id != present.id)


def _listed(
    db: Transaction,
    question: api.BoardQuery,
    snapshot: Snapshot,
    part: Part,
    fields: dict[str, Any],
) -> dict[str, Any]:
    """The stored fields, without hidden policies and, unless asked for, earlier versions."""
    hidden, earlier = unlisted(db, question.platform)
    if question.versions == "all":
        earlier = set()
    if not hidden | earlier:
        return fields
    if part is Board.pairs:
        return pairs_without(hidden | earlier, fields)
    same = select(Board.pairs).filter_by(question=question_key(question), snapshot_id=snapshot.id)
    shown = standings_without(hidden | earlier, fields, db.scalar(same) or {})
    return shown | {"earlier_versions": len(earlier.intersection(fields.get("details", ())))}


def _respell(db: Transaction, question: api.BoardQuery, snapshot: Snapshot) -> str | None:
    """Spell the question's names as the snapshot does, or say which it does not have."""
    if question.organization and (meant := find_organization(db, question.organization)):
        question.organization = meant.name  # links outlive a merge or a new spelling
    for field, plural in (("category", "categories"), ("organization", "organizations")):
        if wanted := getattr(question, field):
            known = (snapshot.choices or {}).get(plural, ())
            names = {each["name"].casefold(): each["name"] for each in known}
            if not (name := names.get(" ".join(wanted.casefold().split()))):
                return f"No comparison has the {field} {wanted!r}."
            setattr(question, field, name)
    return None


def _published(db: Transaction, snapshot: Snapshot) -> list[api.Leaderboard]:
    stored = db.scalars(select(Board.standings).filter_by(snapshot_id=snapshot.id, ahead=True))
    boards = [
        _leaderboard(_Answer(question, snapshot, fields))
        for fields in stored
        for question in [api.BoardQuery(platform=snapshot.platform, method=fields["method"])]
    ]
    return sorted(boards, key=lambda board: (board.method != snapshot.headline, board.method))


def _leaderboard(found: _Answer) -> api.Leaderboard:
    board = api.Leaderboard(**found.reply())
    if found.snapshot and board.policies:
        board.input_url = _input_url(found.snapshot, found.question.open_source)
        board.command = _command(found.snapshot, found.question)
    return board


def _command(snapshot: Snapshot, question: api.BoardQuery) -> str:
    flags = {
        "method": question.method,
        "seed": snapshot.seed,
        "min-comparisons": snapshot.min_comparisons,
        **question.model_dump(exclude={"method", "platform", "open_source"}, exclude_none=True),
    }
    words = (
        word
        for name, value in flags.items()
        if value is not None
        for word in (f"--{name}", str(value))
    )
    return shlex.join(["arena", "rank", input_name(snapshot, question.open_source), *words])


def _input_url(snapshot: Snapshot, open_source: bool | None) -> str:
    query = "" if open_source is None else f"?open_source={str(open_source).lower()}"
    return f"/api/v1/snapshots/{snapshot.id}/input{query}"


def _edition(platform: str, snapshot: Snapshot | None) -> dict[str, Any]:
    return {
        "platform": platform,
        "snapshot_id": snapshot and snapshot.id,
        "published_at": snapshot and snapshot.published_at,
    }
