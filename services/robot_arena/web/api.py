"""`/api/v1`, called in this process as the visitor, so that its access rules are the only ones."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, TypeVar

from flask import Response, current_app, g, request
from pydantic import BaseModel
from werkzeug.test import create_environ

from robot_arena.web.form_errors import in_form_words
from robot_arena.wire.api.base import MAX_PAGE, ErrorReply, Page

PREFIX = "/api/v1"
# By these the API tells a visitor on this machine from one who came through a proxy or a tunnel.
_WHENCE = ("Host", "Origin", "X-Forwarded-For", "Forwarded")

Model = TypeVar("Model", bound=BaseModel)


class Refused(Exception):
    """An error reply, from the API or from the site itself."""

    def __init__(self, status: int, message: str, retry_after: str | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @property
    def about_input(self) -> bool:
        """Whether the form that caused it should be shown again."""
        return self.status in (400, 403, 404, 409, 422)


def call(
    method: str,
    path: str,
    query: Mapping[str, Any] | None = None,
    body: object = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """The API's reply, unread so that it can be streamed. Blank parameters are left out."""
    sent = {name: request.headers[name] for name in _WHENCE if name in request.headers}
    if token := g.get("token"):
        sent["Authorization"] = f"Bearer {token}"
    environ = create_environ(
        PREFIX + path,
        method=method,
        query_string={k: v for k, v in (query or {}).items() if v not in (None, "")},
        json=body,
        headers={**(headers or {}), **sent},
        environ_base={"REMOTE_ADDR": request.remote_addr or ""},
    )
    reply = Response.from_app(current_app.extensions["api"], environ)
    assert isinstance(reply, Response)
    if reply.status_code >= 400 and reply.status_code != 416:
        problem = ErrorReply.model_validate_json(_read(reply)).error
        raise Refused(reply.status_code, in_form_words(problem), reply.headers.get("Retry-After"))
    return reply


def get(model: type[Model], path: str, /, **query: Any) -> Model:
    return model.model_validate_json(_read(call("GET", path, query)))


def get_if_ready(model: type[Model], path: str, /, **query: Any) -> Model | None:
    """The reply, or None while the ranking worker computes it."""
    reply = call("GET", path, query)
    content = _read(reply)
    return None if reply.status_code == 202 else model.model_validate_json(content)


def get_if_any(model: type[Model], path: str) -> Model | None:
    try:
        return get(model, path)
    except Refused as refusal:
        if refusal.status == 404:
            return None
        raise


def page(item: type[Model], path: str, /, **query: Any) -> Page[Model]:
    return get(Page[item], path, **query)  # type: ignore[valid-type]


def items(item: type[Model], path: str, /, **query: Any) -> Iterator[Model]:
    """Every item of a paged list. Not for lists that grow with the sessions."""
    for number in count(1):
        found = page(item, path, page=number, per_page=MAX_PAGE, **query)
        yield from found.items
        if not found.has_more:
            return


def send(model: type[Model], method: str, path: str, body: Mapping[str, Any]) -> Model:
    return model.model_validate_json(_read(call(method, path, body=body)))


def _read(reply: Response) -> bytes:
    with reply:
        return reply.get_data()
