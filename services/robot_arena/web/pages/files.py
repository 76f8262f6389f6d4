"""Videos and tables, streamed from the API. A browser sends them a cookie, never a token."""

from flask import Blueprint, Response, request

from robot_arena.web import api, links
from robot_arena.wire.client import segment

_CONDITIONS = ("Range", "If-Range", "If-None-Match")

blueprint = Blueprint("files", __name__)


@blueprint.get("/media/<int:upload_id>/<any(video, frame, original):kind>")
def media(upload_id: int, kind: str) -> Response:
    return _pass_through(f"/media/{upload_id}/{kind}")


@blueprint.get("/snapshots/<int:snapshot_id>/input")
def snapshot_input(snapshot_id: int) -> Response:
    return _pass_through(f"/snapshots/{snapshot_id}/input", "open_source")


@blueprint.get("/export")
def export() -> Response:
    return _pass_through("/export", "platform", "format", "all")


@blueprint.get("/experiments/<experiment_id>/export")
def experiment_export(experiment_id: str) -> Response:
    return _pass_through(f"/experiments/{segment(experiment_id)}/export", "format")


def _pass_through(path: str, *parameters: str) -> Response:
    headers = {name: request.headers[name] for name in _CONDITIONS if name in request.headers}
    reply = api.call("GET", path, links.chosen(*parameters), headers=headers)
    # The API is open to every origin because it takes no cookies. The site does take them.
    reply.headers.remove("Access-Control-Allow-Origin")
    reply.headers.remove("Access-Control-Allow-Headers")
    return reply
