"""The site's Flask app."""

from http import HTTPStatus
from wsgiref.types import WSGIApplication

from flask import Flask, Response, g, make_response, render_template, request
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException
from werkzeug.utils import find_modules, import_string
from werkzeug.wrappers import Response as Reply

from robot_arena.core.rates import new_limiter
from robot_arena.core.settings import Settings
from robot_arena.web import charts, links, pages, visitor, wording
from robot_arena.web.api import Refused
from robot_arena.web.pages.sessions import video_to_show
from robot_arena.wire.api.base import ErrorReply, Problem
from robot_arena.wire.scenes import scene_cameras

MAX_FORM_BYTES = 2**18

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(api: WSGIApplication, settings: Settings) -> WSGIApplication:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_FORM_BYTES
    app.extensions.update(api=api, settings=settings, limiter=new_limiter())
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update(wording.FILTERS)
    app.jinja_env.globals.update(
        charts=charts, links=links, visitor=visitor, wording=wording, site_name=settings.site_name
    )
    app.add_template_global(scene_cameras)
    app.add_template_global(video_to_show)
    for module in find_modules(pages.__name__):
        if blueprint := getattr(import_string(module), "blueprint", None):
            app.register_blueprint(blueprint)
    app.before_request(_check_access)
    app.after_request(_add_headers)
    app.register_error_handler(Refused, _error_page)
    app.register_error_handler(HTTPException, _http_error)
    return app


def _check_access() -> None:
    visitor.read_token()
    # Seeking in a video makes many requests, and the API checks each of them anyway.
    if request.endpoint in ("static", "files.media"):
        return
    visitor.load_account()
    if request.blueprint != "sign_in" and visitor.arena().private:
        visitor.require_account()
    if request.method == "POST" and request.endpoint:
        if request.blueprint != "sign_in":
            visitor.require_account()
        if request.endpoint == "sign_in.sign_out" and not visitor.account():
            return  # signed out already, in another tab
        visitor.check_form()


def _add_headers(reply: Response) -> Response:
    reply.headers.update(HEADERS)
    if not request.is_secure:
        del reply.headers["Cross-Origin-Opener-Policy"]  # browsers complain of it on plain HTTP
    if request.endpoint == "static":
        return reply
    reply.vary.add("Cookie")
    if request.method == "POST" or visitor.is_confidential():
        reply.headers["Cache-Control"] = "no-store"
    reply.headers.setdefault("Cache-Control", "private, no-cache")
    if request.method in ("GET", "HEAD") and reply.status_code == 200 and not reply.is_streamed:
        reply.add_etag()
        reply.make_conditional(request)
    return reply


def _error_page(refusal: Refused) -> Reply:
    if request.blueprint == "report" and request.authorization:
        problem = Problem(code=HTTPStatus(refusal.status).name.lower(), message=str(refusal))
        return make_response(ErrorReply(error=problem).model_dump(), refusal.status)
    if refusal.status == 401 and "arena" in g:
        return links.see_other(links.sign_in())
    status = HTTPStatus(refusal.status)
    reply = make_response(render_template("error.html", status=status, cause=refusal), status)
    if refusal.retry_after:
        reply.headers["Retry-After"] = refusal.retry_after
    if "retry_at" in g:
        reply.headers["Refresh"] = f"1; url={g.retry_at}"
    return reply


def _http_error(error: HTTPException) -> Reply:
    causes = {
        404: "there is no page at this address",
        413: f"a form may hold {MAX_FORM_BYTES:,} bytes",
        500: "the site failed, and the broker's log says why",
    }
    status = error.code or 500
    reply = _error_page(Refused(status, causes.get(status) or error.description or error.name))
    reply.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return reply
