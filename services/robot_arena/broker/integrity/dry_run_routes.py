"""How the board would move, before the operator makes a change."""

from functools import partial

from flask import Response, after_this_request, url_for

from robot_arena.broker.boards.jobs import checked_result, request_dry_run
from robot_arena.broker.boards.versions import movements_without, unlisted
from robot_arena.broker.http.access import Access
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.openapi import pending
from robot_arena.broker.http.routing import Steady, api_blueprint, route
from robot_arena.broker.integrity.effects import effect_of
from robot_arena.core.boards import KEEP_RESULTS
from robot_arena.core.clock import now
from robot_arena.core.database.tables.boards import BoardRequest
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api.integrity import DryRun, Preview

blueprint = api_blueprint("Dry runs", "dry_runs")


@route(blueprint, "POST", "/dry-runs", Access.OPERATOR, status=202)
def start_dry_run(body: DryRun) -> Preview:
    """Ask what a void, a restoration or a decision on a held session would do"""
    with runtime().database.read(steady=True) as db:
        effect = effect_of(db, body)
    with runtime().database.write() as db:
        question = {"change": body.model_dump(mode="json"), **vars(effect)}
        return _preview(db, request_dry_run(db, question))


@route(blueprint, "GET", "/dry-runs/<id:dry_run_id>", Access.OPERATOR, responses=pending(Preview))
def get_dry_run(db: Steady, dry_run_id: int) -> Preview:
    """The headline board before and after"""
    return _preview(db, dry_run_id)


def _preview(db: Transaction, dry_run_id: int) -> Preview:
    request = db.get(BoardRequest, dry_run_id)
    if not request or "etag" not in request.question or request.created_at < now() - KEEP_RESULTS:
        raise Refusal(404, f"there is no dry run {dry_run_id}, or it is no longer kept")
    asked, result = request.question, checked_result(db, request)
    preview = Preview(
        id=dry_run_id,
        state="done" if result else "pending",
        start_counting=len(asked["start"]),
        stop_counting=len(asked["stop"]),
        boards=result.boards if result else [],
        etag=asked["etag"],
        outdated=False,
        notes=asked["notes"],
    )
    for board in preview.boards:
        board.policies = movements_without(unlisted(db, board.platform).all, board.policies)
    if result is None:
        after_this_request(partial(_say_where_to_poll, dry_run_id))
        return preview
    try:
        present = effect_of(db, DryRun.model_validate(asked["change"]), preview.etag)
        preview.outdated, preview.notes = present.etag != preview.etag, present.notes
    except Refusal as refusal:
        preview.outdated, preview.notes = True, [f"{str(refusal).capitalize()}."]
    return preview


def _say_where_to_poll(dry_run_id: int, reply: Response) -> Response:
    reply.status_code = 202
    reply.headers["Location"] = url_for(".get_dry_run", dry_run_id=dry_run_id)
    reply.headers["Retry-After"] = "1"
    return reply
