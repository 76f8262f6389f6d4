"""The reports in the shape that the official web site reads."""

from apiflask import APIBlueprint
from flask import Response, jsonify, request

from robot_arena.broker.access import Access
from robot_arena.broker.context import runtime
from robot_arena.broker.report_official import policy_analyses
from robot_arena.broker.routing import route

blueprint = APIBlueprint("official_reports", __name__, enable_openapi=False)


@route(blueprint, "GET", "/api/policy_analysis.json", Access.PUBLIC)
def policy_analysis() -> Response:
    with runtime().database.read() as db:
        return jsonify(policy_analyses(db, request.url_root))
