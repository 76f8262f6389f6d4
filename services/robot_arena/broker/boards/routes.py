"""Boards, and what is published with them."""

from functools import partial

from flask import Response, jsonify
from sqlalchemy import select

from robot_arena.broker.boards import queries
from robot_arena.broker.boards.history import anchored
from robot_arena.broker.boards.versions import history_without, transparency_without, unlisted
from robot_arena.broker.http.access import Access
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.openapi import pending
from robot_arena.broker.http.routing import Reading, Steady, api_blueprint, from_row, paged, route
from robot_arena.core.database.tables import ranking as tables
from robot_arena.wire.api.boards import (
    BoardQuery,
    Filters,
    Finding,
    FindingPage,
    FindingQuery,
    History,
    HistoryQuery,
    Leaderboard,
    Pairs,
    Pending,
    PlatformQuery,
    PolicyResults,
    ResultsQuery,
    Transparency,
)

blueprint = api_blueprint("Boards")


@blueprint.errorhandler(queries.Computing)
def _ask_again(_: queries.Computing) -> tuple[Response, int, dict[str, str]]:
    return jsonify(Pending().model_dump()), 202, {"Retry-After": "1", "Cache-Control": "no-store"}


@route(blueprint, "GET", "/leaderboard", Access.PUBLIC, responses=pending(Pending))
def get_leaderboard(query: BoardQuery) -> Leaderboard:
    """A board

    Every method's board is computed ahead. A filtered one is computed when first asked for.
    """
    return queries.leaderboard(runtime(), query)


@route(blueprint, "GET", "/leaderboard/pairs", Access.PUBLIC, responses=pending(Pending))
def get_pairs(query: BoardQuery) -> Pairs:
    """A board's chances and head-to-head counts"""
    return queries.pairs(runtime(), query)


@route(blueprint, "GET", "/leaderboard/filters", Access.PUBLIC)
def get_filters(db: Reading, query: PlatformQuery) -> Filters:
    """The platforms, methods, categories, organizations and period to choose from"""
    return queries.filters(db, runtime().settings, query.platform)


@route(blueprint, "GET", "/leaderboard/results", Access.PUBLIC)
def get_policy_results(db: Steady, query: ResultsQuery) -> PolicyResults:
    """A policy's results by opponent, category and organization"""
    return queries.policy_results(db, query.policy)


@route(blueprint, "GET", "/leaderboard/history", Access.PUBLIC)
def get_history(db: Reading, query: HistoryQuery) -> History:
    """Scores over time"""
    fields = queries.reviewed(db, runtime().settings, query.platform, tables.Review.history)
    hidden = unlisted(db, query.platform).hidden
    history = anchored(History(**fields)) if query.anchored else History(**fields)
    return history_without(hidden, history)


@route(blueprint, "GET", "/transparency", Access.PUBLIC)
def get_transparency(db: Reading, query: PlatformQuery) -> Transparency:
    """Each organization's share and completion rate, and the board without it"""
    part = tables.Review.transparency
    report = Transparency(**queries.reviewed(db, runtime().settings, query.platform, part))
    return transparency_without(unlisted(db, query.platform).all, report)


@route(blueprint, "GET", "/findings", Access.OPERATOR)
def list_findings(db: Steady, query: FindingQuery) -> FindingPage:
    """What the latest audit found"""
    findings = select(tables.Finding).order_by(tables.Finding.p_value, tables.Finding.id)
    if query.platform:
        findings = findings.filter_by(platform=query.platform)
    page = paged(db, findings, query, partial(from_row, Finding))
    return FindingPage(**dict(page), audits=queries.audit_runs(db, query.platform))
