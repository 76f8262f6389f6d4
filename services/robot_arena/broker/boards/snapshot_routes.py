"""Checking a board: snapshots, their inputs, and the export."""

from typing import Any

from flask import Response

from robot_arena.broker.boards import downloads, queries
from robot_arena.broker.http.access import Access, caller, viewer
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.routing import Reading, api_blueprint, paged, route
from robot_arena.core.boards import published_snapshots
from robot_arena.wire.api.base import Page
from robot_arena.wire.api.boards import (
    ExportQuery,
    InputQuery,
    Snapshot,
    SnapshotQuery,
    SnapshotSummary,
)

blueprint = api_blueprint("Snapshots")

_CSV = {"text/csv": {"schema": {"type": "string"}}}
_JSON = {"application/json": {"schema": {"type": "array", "items": {"type": "object"}}}}


def _table(content: dict[str, Any]) -> dict[int, Any]:
    return {200: {"description": "One row a session, oldest first.", "content": content}}


@route(blueprint, "GET", "/snapshots", Access.PUBLIC)
def list_snapshots(db: Reading, query: SnapshotQuery) -> Page[SnapshotSummary]:
    """Snapshots, latest first"""
    return paged(db, published_snapshots(query.platform), query, queries.summary)


@route(blueprint, "GET", "/snapshots/<id:snapshot_id>", Access.PUBLIC)
def get_snapshot(db: Reading, snapshot_id: int) -> Snapshot:
    """A snapshot's boards, as they were published"""
    return queries.describe(db, queries.find_snapshot(db, snapshot_id))


@route(blueprint, "GET", "/snapshots/<id:snapshot_id>/input", Access.PUBLIC, responses=_table(_CSV))
def download_input(snapshot_id: int, query: InputQuery) -> Response:
    """The table that a snapshot was fitted to"""
    with runtime().database.read() as db:
        snapshot = queries.find_snapshot(db, snapshot_id)
    rows = downloads.snapshot_input(snapshot, query.open_source)
    name = queries.input_name(snapshot, query.open_source)
    return downloads.download(runtime(), rows, name, viewer())


@route(blueprint, "GET", "/export", Access.PUBLIC, responses=_table(_CSV | _JSON))
def export_sessions(query: ExportQuery) -> Response:
    """A platform's counted sessions, or for an operator all that have closed"""
    if query.all and not caller().operator:
        raise Refusal(403, "this needs an account with the operator role", field="all")
    rows = downloads.exported_sessions(query.platform, viewer(), uncounted=query.all)
    return downloads.download(runtime(), rows, f"sessions.{query.format}", viewer())
