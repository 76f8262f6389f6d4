"""Asking the ranking worker for what was not computed ahead.

Each asker has a share of the worker. Operators and evaluators go first, and visitors' requests
never count against them.
"""

import secrets
from datetime import timedelta
from typing import Any

import flask
from sqlalchemy import Select, delete, func, select

from robot_arena.broker.http.access import viewer
from robot_arena.broker.http.errors import Refusal
from robot_arena.core.boards import question_key, result_of, waiting_requests
from robot_arena.core.clock import now
from robot_arena.core.database.tables.boards import BoardRequest
from robot_arena.core.database.tables.ranking import JobResult
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.kinds import BoardRequested
from robot_arena.core.events.outbox import announce
from robot_arena.core.runtime import Runtime
from robot_arena.core.secrets import digest
from robot_arena.core.settings import Settings
from robot_arena.wire.api.boards import BoardQuery

MOST_REQUESTS = 2000
_LOCK = "board requests"


def request_board(runtime: Runtime, question: BoardQuery, snapshot_id: int) -> None:
    """Ask the worker for a board, once. Refuses if its fit failed, or if too many wait."""
    key, who = f"{question_key(question)}@{snapshot_id}", viewer()
    asker = digest(f"account {who.id}" if who else f"address {flask.request.remote_addr}")
    urgent = bool(who and (who.operator or who.evaluator))

    def must_ask(db: Transaction) -> bool:
        if known := db.scalar(select(BoardRequest).filter_by(key=key)):
            checked_result(db, known)
            waiting = db.scalar(waiting_requests().filter_by(id=known.id))
            if waiting and known.urgent >= urgent:
                return False
        _check_room(db, runtime.settings, asker, urgent)
        return True

    # Polls and refusals are settled without a write, which would hold up evaluators.
    with runtime.database.read() as db:
        if not must_ask(db):
            return
    with runtime.database.write() as db:
        lock(db, _LOCK)
        if must_ask(db):
            _ask(db, key, {"board": question.model_dump(exclude_none=True)}, asker, urgent)


def request_dry_run(db: Transaction, question: dict[str, Any]) -> int:
    """Ask the worker for a dry run. The limits on boards do not apply to it."""
    lock(db, _LOCK)
    return _ask(db, f"dry-run-{secrets.token_hex(16)}", question, None, True)


def _ask(
    db: Transaction, key: str, question: dict[str, Any], asker: str | None, urgent: bool
) -> int:
    # A request can outlive its answer, and is then made again.
    request = db.scalar(select(BoardRequest).filter_by(key=key)) or BoardRequest(key=key)
    request.question, request.created_at = question, now()
    request.asker, request.urgent = asker, urgent
    db.add(request)
    db.flush()
    announce(db, BoardRequested(request.id))
    alike = select(BoardRequest.id).filter_by(urgent=urgent)
    surplus = alike.order_by(BoardRequest.created_at.desc()).offset(MOST_REQUESTS)
    db.execute(delete(BoardRequest).where(BoardRequest.id.in_(surplus)))
    return request.id


def checked_result(db: Transaction, request: BoardRequest) -> JobResult | None:
    """The request's result, if it has one. Refuses if the job failed."""
    result = result_of(db, request)
    if result and result.error:
        message = "the fit failed; an operator can see why among the parked events"
        raise Refusal(500, message, code="fit_failed")
    return result


def _check_room(db: Transaction, settings: Settings, asker: str, urgent: bool) -> None:
    def check(requests: Select[BoardRequest], most: int, share: int, what: str, wait: int) -> None:
        counted = requests.with_only_columns(func.count(BoardRequest.id))
        if db.execute(counted.where(BoardRequest.asker == asker)).scalar_one() >= share:
            raise Refusal(429, f"{share} of your boards {what}; try again", retry_after=wait)
        if not urgent and db.execute(counted.where(~BoardRequest.urgent)).scalar_one() >= most:
            raise Refusal(429, f"{most} boards {what}; try again", retry_after=wait)

    most = settings.board_jobs_waiting
    check(waiting_requests(), most, max(most // 5, 3), "are waiting to be computed", 2)
    recent = select(BoardRequest).where(BoardRequest.created_at > now() - timedelta(minutes=1))
    most = settings.board_jobs_per_minute
    check(recent, most, max(most // 4, 5), "were asked for in the last minute", 10)
