"""Policies as the public sees them: the list, one policy, and two side by side."""

from typing import Any

from flask import Blueprint, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from pydantic import ValidationError

from robot_arena.web import api, links
from robot_arena.web.pages.boards import board_question
from robot_arena.web.pages.sessions import api_period
from robot_arena.wire.api.base import Page
from robot_arena.wire.api.boards import BoardQuery, Leaderboard, Pairs, PolicyResults
from robot_arena.wire.api.policies import Policy, Reliability
from robot_arena.wire.api.reports import Report
from robot_arena.wire.api.sessions import SessionSummary
from robot_arena.wire.client import segment

LATEST_SESSIONS = 5

blueprint = Blueprint("policies", __name__)


@blueprint.get("/policies")
def index() -> str:
    query = {"page": links.page_number(), **links.chosen("platform")}
    found = api.page(Policy, "/policies", per_page=100, **query)
    return render_template("policies/index.html", found=found)


@blueprint.get("/policies/<path:name>")
def policy(name: str) -> ResponseReturnValue:
    found, path = named_policy(name), policy_path(name)
    results = api.get(PolicyResults, "/leaderboard/results", policy=name)
    if results.policy != name:  # a former name
        return redirect(url_for(".policy", name=results.policy))
    listed = "current" if name == found.name else "all"
    return render_template(
        "policies/policy.html",
        policy=found,
        version=next(each for each in found.versions if each.title == name),
        board=api.get_if_ready(
            Leaderboard, "/leaderboard", platform=found.platform, versions=listed
        ),
        versions=_versions(found) if len(found.versions) > 1 else None,
        results=results,
        reliability=api.get(Reliability, f"{path}/reliability"),
        report=api.get_if_any(Report, f"{path}/report"),
        latest=_latest(policy=name),
    )


@blueprint.get("/compare")
def compare() -> ResponseReturnValue:
    pairs = api.get_if_ready(Pairs, "/leaderboard/pairs", **board_question())
    board = api.get_if_ready(Leaderboard, "/leaderboard", **board_question())
    names = list(links.chosen("a", "b").values())
    if pairs and set(names) - set(pairs.policies) and (changes := _as_on_the_board()):
        return redirect(links.changed(**changes))
    found = None
    # A refit can land between the two replies, so a name must be in both.
    if pairs and board and len(set(names) & set(pairs.policies) & set(board.details)) == 2:
        found = _side_by_side(names, board, pairs)
    return render_template(
        "policies/compare.html",
        pairs=pairs,
        board=board,
        names=names,
        found=found,
        question=links.chosen(*BoardQuery.model_fields),
    )


def policy_path(name: str) -> str:
    return f"/policies/{segment(name)}"


def named_policy(name: str) -> Policy:
    try:
        return api.get(Policy, policy_path(name))
    except ValidationError:  # a name may hold slashes, so `x/report` reaches another route
        raise api.Refused(404, f"there is no policy {name!r}") from None


def _versions(policy: Policy) -> dict[str, Any]:
    """By title, each version's line and the chance that the current version is better."""
    every = {"platform": policy.platform, "versions": "all"}
    board = api.get_if_ready(Leaderboard, "/leaderboard", **every)
    pairs = api.get_if_ready(Pairs, "/leaderboard/pairs", **every)
    titles, chances = {each.title for each in policy.versions}, {}
    if pairs and policy.name in pairs.policies:
        row = pairs.chance_better[pairs.policies.index(policy.name)]
        chances = dict(zip(pairs.policies, row, strict=True))
    lines = {line.policy: line for line in board.policies if line.policy in titles} if board else {}
    return {"lines": lines, "chances": chances, "method": board and board.method}


def _as_on_the_board() -> dict[str, str]:
    """The changes to a comparison's URL that a rename or a release since has made necessary."""
    wanted = {}
    for side, name in links.chosen("a", "b").items():
        try:
            wanted[side] = api.get(PolicyResults, "/leaderboard/results", policy=name).policy
            if wanted[side] != named_policy(name).name:
                wanted["versions"] = "all"
        except api.Refused as refusal:
            if not refusal.about_input:
                raise
    return dict(wanted.items() - links.chosen(*wanted).items())


def _side_by_side(names: list[str], board: Leaderboard, pairs: Pairs) -> dict[str, Any]:
    """What the comparison shows of two policies, all of it under the board's filters."""
    a, b = map(pairs.policies.index, names)
    met = pairs.wins[a][b], pairs.ties[a][b], pairs.wins[b][a]
    tallies = [{tally.name: tally for tally in pairs.by_category.get(name, ())} for name in names]
    categories = {name: [each.get(name) for each in tallies] for name in tallies[0] | tallies[1]}
    # Both policies passed the open-source filter, so all of their meetings do.
    search = links.chosen("category", "organization", "since", "until")
    search |= {"policy": names[0], "opponent": names[1]}
    if "category" in search:
        search["category"] = next(iter(categories), search["category"])  # as the board spells it
    return {
        "places": (a, b),
        "lines": [line for name in names for line in board.policies if line.policy == name],
        "met": met,
        "win_rate": (met[0] + met[1] / 2) / sum(met) if sum(met) else None,
        "categories": categories,
        "search": search,
        "latest": _latest(**search | api_period(search)),
    }


def _latest(**filters: str) -> Page[SessionSummary]:
    return api.page(SessionSummary, "/sessions", per_page=LATEST_SESSIONS, **filters)
