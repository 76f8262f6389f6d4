"""Boards that are not computed ahead: filters and dry runs."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from sqlalchemy import delete, select, tuple_
from sqlalchemy.exc import SQLAlchemyError

from robot_arena.core.boards import (
    FIT_COLUMNS,
    platforms,
    present_snapshot,
    question_key,
    result_of,
    session_rows,
    waiting_requests,
)
from robot_arena.core.database.tables.boards import BoardRequest
from robot_arena.core.database.tables.ranking import Board, JobResult, Snapshot
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.delivery import Park
from robot_arena.core.logs import log
from robot_arena.core.runtime import Runtime
from robot_arena.ranking.fitting import NothingToRank, answer, fit, movements
from robot_arena.ranking.frames import amended, comparisons_of, input_of, read_frame
from robot_arena.ranking.inputs import BOARDS_LOCK, recipe
from robot_arena.wire.api.boards import BoardQuery

MOST_CACHED = 500
_BATCH = 5000


def run_jobs(runtime: Runtime, request_id: int) -> None:
    """Answer a request, after any of operators and evaluators that are waiting."""
    with runtime.database.read() as db:
        first = db.scalars(waiting_requests().where(BoardRequest.urgent).order_by(BoardRequest.id))
        others = [request for request in first if request.id != request_id]
    for request in others:
        _run(runtime, request.id)
    if error := _run(runtime, request_id):
        raise Park(error)  # it would fail again, and the operator should see why


def _run(runtime: Runtime, request_id: int) -> str | None:
    """Record the job's result, unless it has succeeded before. Returns its error."""
    with runtime.database.read() as db:
        request = db.get(BoardRequest, request_id)
        if request is None or ((earlier := result_of(db, request)) and not earlier.error):
            return None
    result = JobResult(request_key=request.key, asked_at=request.created_at, boards=[], error=None)
    try:
        if "board" in request.question:
            _filter_board(runtime, BoardQuery(**request.question["board"]))
        else:
            result.boards = _dry_run(runtime, request.question["start"], request.question["stop"])
    except SQLAlchemyError:
        raise
    except Exception as error:
        log.exception("job failed", request_id=request_id)
        result.error = f"{type(error).__name__}: {error}"
    with runtime.database.write() as db:
        lock(db, BOARDS_LOCK)
        db.merge(result)
    return result.error


def _filter_board(runtime: Runtime, question: BoardQuery) -> None:
    """Answer from the present snapshot, which may be later than the one that was asked about."""
    database, key = runtime.database, question_key(question)
    with database.read() as db:
        snapshot = present_snapshot(db, question.platform)
        if snapshot is None or _is_answered(db, key, snapshot):
            return
    board = answer(comparisons_of(input_of(database, snapshot)), snapshot, question, ahead=False)
    with database.write() as db:
        lock(db, BOARDS_LOCK)
        if not _is_answered(db, key, snapshot):
            cached = select(Board.question, Board.snapshot_id).where(~Board.ahead)
            surplus = cached.order_by(Board.created_at.desc()).offset(MOST_CACHED - 1)
            db.execute(delete(Board).where(~Board.ahead, Board.question == key))
            db.execute(delete(Board).where(tuple_(Board.question, Board.snapshot_id).in_(surplus)))
            db.add(board)


def _is_answered(db: Transaction, key: str, snapshot: Snapshot) -> bool:
    later = select(Board.snapshot_id).where(Board.question == key, Board.snapshot_id >= snapshot.id)
    return db.scalar(later.limit(1)) is not None


def _dry_run(runtime: Runtime, start: Sequence[int], stop: Sequence[int]) -> list[dict[str, Any]]:
    """A `BoardChange` for each platform that these sessions are on."""
    with runtime.database.read() as db:
        names = platforms(db)
    changes = []
    for platform in names:
        with runtime.database.read() as db:
            added = _sessions(db, platform, start)
            snapshot = present_snapshot(db, platform)
            method = snapshot or Snapshot(**recipe(db, runtime.settings, platform))
        before = input_of(runtime.database, snapshot) if snapshot else added[:0]
        after = amended(before, stop, added)
        if len(added) or len(after) != len(before):
            changes.append(
                {
                    "platform": platform,
                    "method": method.headline,
                    "comparisons_before": len(before),
                    "comparisons_after": len(after),
                    "policies": movements(_places(before, method), _places(after, method)),
                }
            )
    return changes


def _sessions(db: Transaction, platform: str, ids: Sequence[int]) -> pd.DataFrame:
    rows = session_rows(platform, "session_id", *FIT_COLUMNS).where(Session.preference.is_not(None))
    return pd.concat(
        read_frame(db, rows.where(Session.id.in_(ids[first : first + _BATCH])))
        for first in range(0, len(ids) or 1, _BATCH)
    )


def _places(frame: pd.DataFrame, method: Snapshot) -> dict[str, tuple[int | None, float]]:
    try:
        standings = fit(comparisons_of(frame), method).policies
    except NothingToRank:
        return {}
    return {line.policy: (line.rank, line.score) for line in standings}
