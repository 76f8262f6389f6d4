"""Closed sessions and their videos."""

from flask import Response, request
from werkzeug.exceptions import RequestedRangeNotSatisfiable

from robot_arena.broker.http.access import Access, caller, viewer
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.openapi import file_of
from robot_arena.broker.http.routing import Reading, api_blueprint, paged, route
from robot_arena.broker.sessions import browsing
from robot_arena.broker.sessions.lifecycle import own_session
from robot_arena.core.database.tables.ingest import Media
from robot_arena.core.database.tables.sessions import Upload
from robot_arena.core.secrets import digest
from robot_arena.wire.api.base import Page
from robot_arena.wire.api.sessions import SessionDetail, SessionQuery, SessionSummary

blueprint = api_blueprint("Sessions")


_VIDEO, _PICTURE = file_of("video/mp4", ranges=True), file_of("image/jpeg", ranges=True)
_BYTES = file_of("application/octet-stream", ranges=True)


@route(blueprint, "GET", "/sessions", Access.PUBLIC)
def list_sessions(db: Reading, query: SessionQuery) -> Page[SessionSummary]:
    """Search the sessions, newest first."""
    return paged(db, browsing.search(db, query, viewer()), query, browsing.summary_of)


@route(blueprint, "GET", "/sessions/<session_id>", Access.PUBLIC)
def get_session(db: Reading, session_id: str) -> SessionDetail:
    """One session, with its episodes and videos."""
    return browsing.detail_of(db, runtime().settings, session_id, viewer())


@route(blueprint, "GET", "/media/<id:upload_id>/video", Access.PUBLIC, responses=_VIDEO)
def get_video(upload_id: int) -> Response:
    """A video, ready for streaming."""
    _, media = _visible(upload_id)
    return _send(media.video_key if media else None, "video/mp4")


@route(blueprint, "GET", "/media/<id:upload_id>/frame", Access.PUBLIC, responses=_PICTURE)
def get_first_frame(upload_id: int) -> Response:
    """A video's first frame."""
    _, media = _visible(upload_id)
    return _send(media.frame_key if media else None, "image/jpeg")


@route(blueprint, "GET", "/media/<id:upload_id>/original", Access.PUBLIC, responses=_BYTES)
def get_original(upload_id: int) -> Response:
    """A file as it was uploaded, unchecked. The official client's trajectories are pickles."""
    upload, _ = _visible(upload_id)
    reply = _send(upload.key, "application/octet-stream")
    reply.headers.set("Content-Disposition", "attachment", filename=upload.key.rpartition("/")[2])
    return reply


@route(
    blueprint,
    "GET",
    "/sessions/<session_id>/earlier-picture/<camera>",
    Access.EVALUATOR,
    responses=_PICTURE,
)
def get_earlier_picture(db: Reading, session_id: str, camera: str) -> Response:
    """How your round's scene looked when it was last set up."""
    session = own_session(db, caller(), session_id, locked=False)
    if key := browsing.earlier_picture(db, session, camera):
        return _send(key, "image/jpeg")
    raise Refusal(404, "this scene has no earlier picture")


def _visible(upload_id: int) -> tuple[Upload, Media | None]:
    with runtime().database.read() as db:
        return browsing.visible_upload(db, upload_id, viewer())


def _send(key: str | None, media_type: str) -> Response:
    """Passed through from the store, so that access rules hold and the bucket can stay private."""
    if key is None:
        raise Refusal(404, "the video is broken, or has not been checked yet")
    objects, etag = runtime().objects, digest(key)[:32]
    # A stored copy would outlive a sign-out, a revocation or a take-down.
    reply = Response(mimetype=media_type, headers={"Cache-Control": "no-store"})
    reply.set_etag(etag)
    reply.accept_ranges = "bytes"
    if etag in request.if_none_match:
        reply.status_code = 304
        return reply
    try:
        start, stop = 0, (size := objects.size(key))
    except FileNotFoundError:
        raise Refusal(404, "the file is missing from the object store") from None
    if request.range and len(request.range.ranges) == 1:
        first, last = request.range.ranges[0]
        start, stop = first if first >= 0 else max(size + first, 0), min(last or size, size)
        if start >= stop:
            raise RequestedRangeNotSatisfiable(size)
        reply.status_code = 206
        reply.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
    reply.response = objects.read(key, start, stop) if size else iter(())
    reply.content_length = stop - start
    return reply
