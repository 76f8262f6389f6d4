"""A client of `/api/v1`, for the commands, the evaluation client and the demo."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from robot_arena.wire.api.base import MAX_PAGE, ErrorReply
from robot_arena.wire.errors import ArenaError


def segment(text: str) -> str:
    return quote(text, safe="")


class ArenaClient:
    def __init__(
        self,
        url: str,
        secret: str | None,
        *,
        timeout: float = 60,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        """With a `transport`, requests to `url` go through it and not to the network."""
        self.url = url.rstrip("/")
        self.http = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {secret}"} if secret else {},
            timeout=timeout,
            # A proxy from the environment cannot reach this machine's own arena.
            mounts={"all://127.0.0.1": None, "all://localhost": None}
            | ({self.url: transport} if transport else {}),
        )

    def send(self, method: str, path: str, body: object = None, **options: Any) -> httpx.Response:
        """The reply, or ArenaError. `body` is a model or JSON; `options` are httpx's."""
        if isinstance(body, BaseModel):
            body = body.model_dump(mode="json", exclude_unset=True)
        try:
            reply = self.http.request(method, path, json=body, **options)
        except httpx.RequestError as error:
            raise ArenaError(f"cannot reach the arena at {self.url}: {error}") from error
        if reply.is_success:
            return reply
        try:
            problem = ErrorReply.model_validate_json(reply.content).error
        except ValidationError:
            message = f"{self.url} answered {reply.status_code} {reply.reason_phrase}"
            raise ArenaError(message, reply.status_code) from None
        raise ArenaError(problem.message, reply.status_code, problem.code)

    def call(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        reply = self.send(method, path, body, **options)
        try:
            return reply.json()
        except ValueError:
            raise ArenaError(f"{self.url} is not an arena: its reply is not JSON") from None

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, params={k: v for k, v in query.items() if v is not None})

    def post(self, path: str, body: object = None) -> Any:
        return self.call("POST", path, {} if body is None else body)

    def items(self, path: str, **query: Any) -> Iterator[Any]:
        """Every item of a paged list."""
        number, more = 1, True
        while more:
            page = self.get(path, page=number, per_page=MAX_PAGE, **query)
            yield from page["items"]
            number, more = number + 1, page["has_more"]
