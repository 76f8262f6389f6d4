"""The leaderboard, the head-to-head matrix and scores over time."""

import csv
import io
from datetime import timedelta

from flask import Blueprint, Response, g, render_template, request, url_for
from flask.typing import ResponseReturnValue

from robot_arena.core.clock import now
from robot_arena.web import api, links, visitor
from robot_arena.wire.api.boards import (
    BoardQuery,
    Filters,
    History,
    Leaderboard,
    Pairs,
    PolicyDetail,
    Standing,
)
from robot_arena.wire.api.experiments import ExperimentSummary
from robot_arena.wire.spreadsheet import as_text_cell

blueprint = Blueprint("boards", __name__)


@blueprint.get("/leaderboard")
@blueprint.get("/")
def ranking() -> ResponseReturnValue:
    return _board_page("boards/ranking.html")


@blueprint.get("/head-to-head")
def head_to_head() -> ResponseReturnValue:
    return _board_page("boards/matrix.html", with_pairs=True)


@blueprint.get("/history")
def history() -> str:
    platform = links.platform()
    return render_template(
        "boards/history.html",
        filters=api.get(Filters, "/leaderboard/filters", platform=platform),
        history=api.get(History, "/leaderboard/history", platform=platform, anchored=True),
        question=links.chosen("platform"),
    )


@blueprint.get("/leaderboard.<any(csv, json):kind>")
def download(kind: str) -> Response:
    """A file cannot catch up as a page does, so it waits for the refit of a filtered board.

    In a busy arena every fit is soon behind. So a page's link, or a retry, names the `snapshot`
    that will do, which it does for a minute. The file's name then says that it is behind.
    """
    board = api.get_if_ready(Leaderboard, "/leaderboard", **board_question())
    awaited = links.whole_number("snapshot")
    reached = board and awaited and (board.snapshot_id or 0) >= awaited
    recent = board and board.published_at and now() - board.published_at < timedelta(minutes=1)
    if board is None or (board.stale and not (reached and recent)):
        present = api.get(Filters, "/leaderboard/filters", platform=links.platform()).snapshot_id
        g.retry_at = links.changed(snapshot=awaited if awaited and not reached else present)
        raise api.Refused(503, "this board is still being computed", retry_after="1")
    if kind == "json":
        reply = Response(board.model_dump_json(indent=2), mimetype="application/json")
    else:
        reply = Response(_as_csv(board), mimetype="text/csv")
    name = "leaderboard-out-of-date" if board.stale else "leaderboard"
    reply.headers.set("Content-Disposition", "attachment", filename=f"{name}.{kind}")
    return reply


def board_question() -> dict[str, str]:
    """The platform, method and filters in the URL, as parameters for the API."""
    return links.chosen(*BoardQuery.model_fields) | {"platform": links.platform()}


def _has_only_experiments(filters: Filters) -> bool:
    if filters.platforms or visitor.arena().simulated:
        return False
    return bool(api.page(ExperimentSummary, "/experiments", per_page=1).items)


def _board_page(template: str, *, with_pairs: bool = False) -> ResponseReturnValue:
    filters = api.get(Filters, "/leaderboard/filters", platform=links.platform())
    if request.full_path == "/?" and _has_only_experiments(filters):
        return links.see_other(url_for("experiments.index"))
    board, pairs, problem = None, None, None
    try:
        if with_pairs:
            pairs = api.get_if_ready(Pairs, "/leaderboard/pairs", **board_question())
        if pairs or not with_pairs:
            board = api.get_if_ready(Leaderboard, "/leaderboard", **board_question())
    except api.Refused as refusal:
        problem = refusal
    question = links.chosen(*BoardQuery.model_fields)
    page = render_template(
        template, filters=filters, board=board, pairs=pairs, problem=problem, question=question
    )
    return page, problem.status if problem else 200 if board else 202


def _as_csv(board: Leaderboard) -> str:
    columns = [*Standing.model_fields, *PolicyDetail.model_fields]
    writer = csv.DictWriter(text := io.StringIO(), columns)
    writer.writeheader()
    for line in board.policies:
        values = dict(line) | dict(detail := board.details[line.policy])
        values["explanation"] = detail.explanation and detail.explanation.model_dump_json()
        writer.writerow({name: as_text_cell(value) for name, value in values.items()})
    return text.getvalue()
