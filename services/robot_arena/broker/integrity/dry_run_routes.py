"""How the board would move, before the operator makes a change."""

from flask import Response, after_this_request, url_for

from robot_arena.broker.boards.jobs import dry_run_result, request_dry_run
from robot_arena.broker.http.access import Access
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.routing import api_blueprint, route
from robot_arena.broker.integrity.effects import effect_of
from robot_arena.core.database.tables.boards import BoardRequest
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api.integrity import DryRun, Preview

blueprint = api_blueprint("Dry runs", "dry_runs")

_PENDING = {
    202: {
        "description": "Being computed. Ask again after Retry-After seconds.",
        "content": {"application/json": {"schema": Preview}},
    }
}


@route(blueprint, "POST", "/dry-runs", Access.OPERATOR, status=202)
def start_dry_run(body: DryRun) -> Preview:
    """Ask what a void, a restoration or a decision on a held session would do"""
    with runtime().database.read(steady=True) as db:
        effect = effect_of(db, body)
    basis = {"change": body.model_dump(mode="json"), "etag": effect.etag, "notes": effect.notes}
    with runtime().database.write() as db:
        request = db.get_one(BoardRequest, request_dry_run(db, effect.start, effect.stop))
        request.question = request.question | basis
        return _reply(_preview(db, request.id))


@route(blueprint, "GET", "/dry-runs/<id:dry_run_id>", Access.OPERATOR, responses=_PENDING)
def get_dry_run(dry_run_id: int) -> Preview:
    """The headline board before and after"""
    with runtime().database.read(steady=True) as db:
        return _reply(_preview(db, dry_run_id))


def _preview(db: Transaction, dry_run_id: int) -> Preview:
    result = dry_run_result(db, dry_run_id)
    asked = db.get_one(BoardRequest, dry_run_id).question
    if "etag" not in asked:
        raise Refusal(404, f"dry run {dry_run_id} is no longer kept")
    outdated, notes = False, asked["notes"]
    if result.state == "done":
        try:
            present = effect_of(db, DryRun.model_validate(asked["change"]), asked["etag"])
            outdated, notes = present.etag != asked["etag"], present.notes
        except Refusal as refusal:
            outdated, notes = True, [f"{str(refusal).capitalize()}."]
    return Preview(**dict(result), etag=asked["etag"], outdated=outdated, notes=notes)


def _reply(result: Preview) -> Preview:
    def say_where_to_poll(reply: Response) -> Response:
        reply.status_code = 202
        reply.headers["Location"] = url_for(".get_dry_run", dry_run_id=result.id)
        reply.headers["Retry-After"] = "1"
        return reply

    if result.state == "pending":
        after_this_request(say_where_to_poll)
    return result
