"""The board in the shape that the official web site and third-party scripts read."""

from apiflask import APIBlueprint

from robot_arena.broker import boards
from robot_arena.broker.access import Access
from robot_arena.broker.context import runtime
from robot_arena.broker.routing import route
from robot_arena.wire.api.boards import OfficialLeaderboard
from robot_arena.wire.api.policies import DEFAULT_PLATFORM

blueprint = APIBlueprint("official_board", __name__, enable_openapi=False)


@route(blueprint, "GET", "/api/leaderboard", Access.PUBLIC)
def official_leaderboard() -> OfficialLeaderboard:
    with runtime().database.read() as db:
        return boards.official_leaderboard(db, DEFAULT_PLATFORM)
