from flask import current_app

from robot_arena.broker.http.access import Access, viewer
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.routing import Reading, api_blueprint, route
from robot_arena.core.boards import platforms
from robot_arena.core.database.tables.facts import SIMULATED, Fact
from robot_arena.wire.api.people import ArenaInfo

blueprint = api_blueprint("Arena")


@route(blueprint, "GET", "/arena", Access.ANYONE)
def describe_arena(db: Reading) -> ArenaInfo:
    """What kind of arena this is."""
    settings = runtime().settings
    return ArenaInfo(
        version=current_app.version,  # type: ignore[attr-defined]
        simulated=db.get(Fact, SIMULATED) is not None,
        private=settings.private,
        credits=settings.credits,
        platforms=platforms(db) if viewer() or not settings.private else [],
    )
