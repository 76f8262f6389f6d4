"""The broker's Flask app. It mounts the `blueprint` of every module named `*routes`."""

import importlib
import pkgutil
import time
from importlib.metadata import version
from typing import Any

import structlog
from apiflask import APIFlask
from flask import Response, g, request
from flask.json.provider import DefaultJSONProvider
from prometheus_client import Counter, Histogram
from pydantic_core import from_json
from werkzeug.routing import IntegerConverter, Map, PathConverter

from robot_arena import broker
from robot_arena.broker.http import openapi
from robot_arena.broker.http.errors import Refusal, handle_errors
from robot_arena.core.logs import log, new_trace_id
from robot_arena.core.rates import new_limiter
from robot_arena.core.runtime import Runtime
from robot_arena.wire.api.base import ErrorReply

MAX_JSON_BYTES = 2**20

REQUESTS = Counter("arena_http_requests_total", "API requests.", ["method", "route", "status"])
SECONDS = Histogram("arena_http_request_seconds", "Time to answer one.", ["method", "route"])


class _Id(IntegerConverter):
    def __init__(self, url_map: Map) -> None:
        super().__init__(url_map, min=1, max=2**63 - 1)


class _Json(DefaultJSONProvider):
    sort_keys = False

    def loads(self, s: str | bytes, **kwargs: Any) -> Any:
        # Unlike the standard parser, it refuses deep nesting and lone surrogates cleanly.
        try:
            return from_json(s)
        except ValueError as error:
            raise Refusal(400, f"the body is not JSON: {error}") from None


def create_app(runtime: Runtime) -> APIFlask:
    app = APIFlask(
        __name__,
        title="robot-arena",
        version=version("robot-arena"),
        spec_path="/api/v1/openapi.json",
        docs_path=None,
        static_folder=None,  # type: ignore[arg-type]
    )
    app.json = _Json(app)
    app.config.update(
        MAX_CONTENT_LENGTH=MAX_JSON_BYTES,
        OPENAPI_VERSION="3.1.0",
        AUTO_404_RESPONSE=False,
        AUTO_AUTH_ERROR_RESPONSE=False,
        AUTO_VALIDATION_ERROR_RESPONSE=False,
        AUTO_SERVERS=False,
        HTTP_ERROR_SCHEMA=ErrorReply,
        SECURITY_SCHEMES={"bearer": {"type": "http", "scheme": "bearer"}},
    )
    app.url_map.converters.update(id=_Id, name=PathConverter)
    app.extensions["arena"] = runtime
    app.extensions["limiter"] = new_limiter()
    for module in pkgutil.walk_packages(broker.__path__, f"{broker.__name__}."):
        if module.name.endswith("routes"):
            app.register_blueprint(importlib.import_module(module.name).blueprint)
    app.spec_processor(openapi.complete)
    handle_errors(app)
    app.before_request(_begin)
    app.after_request(_finish)
    return app


def _begin() -> None:
    g.started, g.trace_id = time.perf_counter(), new_trace_id()
    structlog.contextvars.bind_contextvars(trace_id=g.trace_id)
    if "\0" in request.path:
        raise Refusal(404, "no name holds a NUL character")


def _finish(reply: Response) -> Response:
    reply.headers["X-Request-Id"] = g.trace_id
    reply.headers["X-Content-Type-Options"] = "nosniff"
    if request.path.startswith("/api/") and request.method in ("GET", "HEAD", "OPTIONS"):
        # Safe for any origin, because the API takes no cookies.
        reply.headers["Access-Control-Allow-Origin"] = "*"
        reply.headers["Access-Control-Allow-Headers"] = "Authorization, Content-Type, Range"
        if reply.status_code == 200 and not reply.is_streamed:
            reply.headers.setdefault("Cache-Control", "private, no-cache")
            reply.add_etag()
            reply.make_conditional(request)
    # The rule, never the URL: one build of the official client puts its code in the query.
    rule, method = (request.url_rule.rule, request.method) if request.url_rule else ("", "")
    seconds = time.perf_counter() - g.started
    REQUESTS.labels(method, rule, reply.status_code).inc()
    SECONDS.labels(method, rule).observe(seconds)
    if rule not in ("/readyz", "/healthz"):
        status = reply.status_code
        log.info("request", method=method, route=rule, status=status, seconds=round(seconds, 4))
    return reply
