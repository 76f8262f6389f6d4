"""Every error leaves the broker in one shape: `{"error": {"code", "message", "field"}}`."""

from collections.abc import Mapping
from http import HTTPStatus

from apiflask import APIFlask, HTTPError
from flask import Response, jsonify, request
from pydantic import ValidationError
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from werkzeug.exceptions import HTTPException

from robot_arena.core.logs import log
from robot_arena.core.objects.store import StoreUnavailable
from robot_arena.wire.api.base import ErrorReply, Problem
from robot_arena.wire.problems import plain


class Refusal(Exception):
    """An error reply. Raised inside a transaction, it also undoes the request's changes."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        field: str | None = None,
        code: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.status, self.field, self.retry_after = status, field, retry_after
        self.code = code or HTTPStatus(status).name.lower()


def invalid(problems: Mapping[str, list[str]]) -> Refusal:
    """A refusal that lists pydantic's errors by field."""
    lines = [
        ("" if field in ("", "_schema") else f"{field[:100]}: ") + plain(why)
        for field, causes in problems.items()
        for why in causes
    ]
    refusal = Refusal(422, "; ".join(lines[:10]), code="invalid")
    refusal.field = next((field[:100] for field in problems if field not in ("", "_schema")), None)
    return refusal


def invalid_model(error: ValidationError) -> Refusal:
    return invalid({".".join(map(str, item["loc"])): [item["msg"]] for item in error.errors()})


def handle_errors(app: APIFlask) -> None:
    app.register_error_handler(Refusal, _reply)
    app.register_error_handler(HTTPError, _invalid_input)
    app.register_error_handler(HTTPException, _http_error)
    for outage in (OperationalError, InterfaceError, PoolTimeout, StoreUnavailable):
        app.register_error_handler(outage, _outage)


def _reply(refusal: Refusal) -> Response:
    problem = Problem(code=refusal.code, message=str(refusal), field=refusal.field)
    reply = jsonify(ErrorReply(error=problem).model_dump())
    reply.status_code = refusal.status
    if refusal.retry_after is not None:
        reply.headers["Retry-After"] = str(int(refusal.retry_after) + 1)
    if refusal.status == 401:
        reply.headers["WWW-Authenticate"] = "Bearer"
    return reply


def _invalid_input(error: HTTPError) -> Response:
    if isinstance(error.detail, dict) and error.detail:
        return _reply(invalid(next(iter(error.detail.values()))))
    return _reply(Refusal(error.status_code, error.message or "refused"))


def _http_error(error: HTTPException) -> Response:
    message = error.description or error.name
    if error.code == 413:
        message = (
            f"too large: this request may hold {request.max_content_length} bytes, "
            f"and a text field {request.max_form_memory_size}"
        )
    reply = _reply(Refusal(error.code or 500, message))
    reply.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return reply


def _outage(error: Exception) -> Response:
    store = "object store" if isinstance(error, StoreUnavailable) else "database"
    log.error("store unavailable", store=store, error=str(error).partition("\n")[0])
    return _reply(Refusal(503, f"the {store} is unavailable; try again", retry_after=2))
