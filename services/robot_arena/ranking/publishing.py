"""Refitting, and making the result the present board."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import delete, select, update

from robot_arena.core.boards import official_method, present_snapshot
from robot_arena.core.clock import now
from robot_arena.core.database.tables.ranking import Board, Breakdown, Review, Snapshot
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.delivery import Park
from robot_arena.core.logs import log
from robot_arena.core.runtime import Runtime
from robot_arena.ranking import tallies
from robot_arena.ranking.fitting import answer
from robot_arena.ranking.frames import comparisons_of, input_of
from robot_arena.ranking.inputs import BOARDS_LOCK, same_recipe, take_snapshots
from robot_arena.ranking.metrics import REFIT_SECONDS
from robot_arena.sheets.tables import Comparisons, TableError
from robot_arena.wire.api.boards import METHODS, BoardQuery


def refit(runtime: Runtime, changed: Collection[int] | None) -> None:
    """Bring every board up to date with these sessions, or with all. Repeating it does nothing.

    A platform whose headline cannot be fitted keeps its last boards, and its error is raised once
    the other platforms are done.
    """
    errors: list[Exception] = []
    for snapshot in take_snapshots(runtime, changed):
        try:
            publish(runtime, snapshot)
        except TableError as error:
            errors.append(Park(f"{snapshot.platform} keeps its last board. {error}"))
        except Exception as error:
            errors.append(error)
    if errors:
        raise errors[0]


@REFIT_SECONDS.time()
def publish(runtime: Runtime, snapshot: Snapshot) -> None:
    with runtime.database.read() as db:
        last = present_snapshot(db, snapshot.platform)
    before = input_of(runtime.database, last) if last and same_recipe(last, snapshot) else None
    rows = comparisons_of(frame := input_of(runtime.database, snapshot))
    # No method reads the category, so a new label needs no fit and no audit.
    relabelled = before is not None and frame.drop(columns="category").equals(
        before.drop(columns="category")
    )
    copies = _copies(runtime, last, snapshot, rows) if last and relabelled else []
    boards = copies if len(copies) == len(METHODS) else _fitted(rows, snapshot)
    facts = {"comparisons": len(rows), "choices": tallies.choices(rows) if rows else {}}
    breakdowns = tallies.breakdowns(rows) if rows else {}
    with runtime.database.write() as db:
        lock(db, BOARDS_LOCK)
        present = present_snapshot(db, snapshot.platform)
        if present and present.id >= snapshot.id:
            return
        replaced = Board.question.in_(board.question for board in boards), Board.pairs.is_not(None)
        db.execute(update(Board).where(*replaced).values(pairs=None))
        db.execute(
            update(Snapshot).filter_by(id=snapshot.id).values(published_at=(at := now()), **facts)
        )
        db.add_all(boards)
        _replace_breakdowns(db, snapshot.platform, breakdowns)
        if last and relabelled:
            reviewed = update(Review).filter_by(platform=last.platform, snapshot_id=last.id)
            db.execute(reviewed.values(snapshot_id=snapshot.id, snapshot_at=at))


def _fitted(rows: Comparisons, snapshot: Snapshot) -> list[Board]:
    """A board for each method. One that fails is left out, so its last board is served as stale."""
    boards = []
    for method in METHODS:
        question = BoardQuery(platform=snapshot.platform, method=method)
        try:
            boards.append(answer(rows, snapshot, question, ahead=True))
        except Exception:
            if method in (snapshot.headline, official_method(snapshot)):
                raise
            log.exception("fit failed", platform=snapshot.platform, method=method)
    return boards


def _copies(runtime: Runtime, last: Snapshot, snapshot: Snapshot, rows: Comparisons) -> list[Board]:
    """The last snapshot's boards for this one, with the tallies of the new categories."""
    stored = (
        select(Board).filter_by(snapshot_id=last.id, ahead=True).where(Board.pairs.is_not(None))
    )
    with runtime.database.read() as db:
        boards = db.scalars(stored).all()
    by_category = {"by_category": tallies.by_category(rows)}
    return [
        Board(
            question=board.question,
            snapshot_id=snapshot.id,
            ahead=True,
            standings=board.standings,
            pairs=board.pairs and board.pairs | by_category,
        )
        for board in boards
    ]


def _replace_breakdowns(db: Transaction, platform: str, fresh: dict[str, dict[str, Any]]) -> None:
    """Store the fresh tallies. One result changes two policies, so only what differs is written."""
    stored = {row.policy: row for row in db.scalars(select(Breakdown).filter_by(platform=platform))}
    for policy, lists in fresh.items():
        row = stored.get(policy) or Breakdown(platform=platform, policy=policy)
        row.tallies = lists
        db.add(row)
    if gone := stored.keys() - fresh.keys():
        db.execute(delete(Breakdown).filter_by(platform=platform).where(Breakdown.policy.in_(gone)))
