"""Platforms: listing, reading and storing them."""

from robot_arena.broker.http.access import Access, caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.routing import Reading, Writing, api_blueprint, route
from robot_arena.broker.platforms import registry
from robot_arena.wire.api.base import Page, PageQuery
from robot_arena.wire.api.platforms import Replacement, StoredPlatform
from robot_arena.wire.platforms import Platform

blueprint = api_blueprint("Platforms")


@route(blueprint, "GET", "/platforms", Access.PUBLIC)
def list_platforms(db: Reading, query: PageQuery) -> Page[StoredPlatform]:
    """Every platform, by name."""
    start, end = (query.page - 1) * query.per_page, query.page * query.per_page
    names = registry.platform_names(db)
    items = [registry.stored_platform(db, name) for name in names[start:end]]
    return Page(items=items, has_more=len(names) > end, **query.model_dump())


@route(blueprint, "GET", "/platforms/<name:name>", Access.PUBLIC)
def get_platform(db: Reading, name: str) -> StoredPlatform:
    """One platform, with its rate, cameras, state and limits."""
    return registry.stored_platform(db, name.upper())


@route(blueprint, "PUT", "/platforms/<name:name>", Access.OPERATOR)
def put_platform(db: Writing, name: str, query: Replacement, body: Platform) -> StoredPlatform:
    """Store a platform. The same one again changes nothing, and another needs `replace`."""
    if body.name != name.upper():
        raise Refusal(422, "must be the name in the path", field="name", code="invalid")
    registry.store_platform(db, caller(), body, replace=query.replace)
    return registry.stored_platform(db, body.name)


@route(blueprint, "GET", "/station/platforms/<name:name>", Access.EVALUATOR)
def get_station_platform(db: Reading, name: str) -> Platform:
    """The description that a station must obey. An access code may read it."""
    return registry.runnable_platform(db, name.upper(), 404)
