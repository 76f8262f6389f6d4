"""Declaring a route: its access rule, and its OpenAPI description from its annotations."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Annotated, Any, TypeVar, get_type_hints

from apiflask import APIBlueprint
from flask import request
from pydantic import BaseModel
from sqlalchemy import Select

from robot_arena.broker.http.access import Access, admit
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.openapi import with_references
from robot_arena.core.database.transactions import Database, Transaction
from robot_arena.wire.api.base import ErrorReply, Page, PageQuery

View = TypeVar("View", bound=Callable[..., Any])
Model = TypeVar("Model", bound=BaseModel)

# The kinds of transaction that a route can ask for, as its parameter `db`.
Reading = Annotated[Transaction, Database.read]
Steady = Annotated[Transaction, partial(Database.read, steady=True)]
Writing = Annotated[Transaction, Database.write]

_ERROR = {
    "description": "A refusal, with its cause.",
    "content": {"application/json": {"schema": ErrorReply}},
}


def api_blueprint(tag: str, name: str | None = None) -> APIBlueprint:
    return APIBlueprint(name or tag.lower(), __name__, tag=tag, url_prefix="/api/v1")


def route(
    blueprint: APIBlueprint,
    method: str,
    path: str,
    access: Access,
    *,
    status: int = 200,
    max_bytes: int | None = None,
    responses: dict[Any, Any] | None = None,
) -> Callable[[View], View]:
    """A parameter named `body` or `query` is validated, and a returned model is sent as JSON.

    A parameter `db` gets a transaction, which begins once the request has been read and ends
    before the reply. `responses` describes any other reply, in OpenAPI's terms. In a path, `<id:x>`
    is a row id and `<name:x>` a name, which may hold slashes.
    """

    def declare(view: View) -> View:
        hints = get_type_hints(view, include_extras=True)

        @wraps(view)
        def in_transaction(**arguments: Any) -> Any:
            with hints["db"].__metadata__[0](runtime().database) as db:
                return view(db=db, **arguments)

        wrapped: Any = in_transaction if "db" in hints else view
        if isinstance(reply := hints.get("return"), type) and issubclass(reply, BaseModel):
            wrapped = blueprint.output(reply, status_code=status)(wrapped)
        for name, location in (("body", "json"), ("query", "query")):
            if name in hints:
                wrapped = blueprint.input(hints[name], location=location, arg_name=name)(wrapped)
        wrapped = blueprint.doc(
            operation_id=view.__name__,
            security=None if access in (Access.ANYONE, Access.PUBLIC) else "bearer",
            responses=with_references({"4XX": _ERROR, **(responses or {})}),
            extensions={"x-access": access.value},
        )(wrapped)

        @wraps(wrapped)
        def guarded(**arguments: Any) -> Any:
            admit(access, request.authorization.token if request.authorization else None)
            if max_bytes:
                request.max_content_length = max_bytes
            return wrapped(**arguments)

        guarded.access = access  # type: ignore[attr-defined]
        blueprint.route(path, methods=[method])(guarded)
        return view

    return declare


def paged(
    db: Transaction,
    statement: Select[*tuple[Any, ...]],
    query: PageQuery,
    present: Callable[..., Model],
) -> Page[Model]:
    """The page that the query asks for, each row's columns passed to `present`.

    There is no total, since counting costs more as the table grows.
    """
    offset = (query.page - 1) * query.per_page
    rows = db.execute(statement.offset(offset).limit(query.per_page + 1)).all()
    items = [present(*row) for row in rows[: query.per_page]]
    has_more = len(rows) > query.per_page
    return Page(items=items, page=query.page, per_page=query.per_page, has_more=has_more)


def from_row(model: type[Model], row: object, /, **given: Any) -> Model:
    """A reply in which each field that is not given is the row's attribute of the same name."""
    copied = {name: getattr(row, name) for name in model.model_fields if name not in given}
    return model(**copied, **given)
