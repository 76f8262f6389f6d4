"""Tables that anyone can rank for themselves, streamed in constant memory."""

import csv
import io
import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from itertools import chain
from threading import Semaphore
from typing import Any

from flask import Response, current_app
from sqlalchemy import case, select

from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.sessions.visibility import named_to, without_emails
from robot_arena.core.boards import (
    CLOSED,
    COMPARISON_ORDER,
    COUNTED,
    FIT_COLUMNS,
    SESSION_ORDER,
    Rows,
    seen_by,
    session_rows,
)
from robot_arena.core.database.tables.ranking import Comparison, Snapshot
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.runtime import Runtime
from robot_arena.wire.api.base import iso_time
from robot_arena.wire.spreadsheet import as_text_cell

_BATCH = 500
_EXPORTED = (
    "completed_at", "organization", "evaluator", "instruction", "category", "policy_a", "policy_b",
    "preference", "progress_a", "progress_b", "feedback", "status",
)  # fmt: skip
_SESSION_ID = Session.public_id.label("session_id")

Batch = Sequence[Sequence[Any]]


def exported_sessions(platform: str, who: Caller | None, *, uncounted: bool) -> Rows:
    rows = session_rows(platform, *_EXPORTED).where(CLOSED if uncounted else COUNTED)
    # An operator who evaluates gets the pair of a dropped session again, and must not learn it.
    columns = (
        case((named_to(who), column)).label(name) if name in ("policy_a", "policy_b") else column
        for name, column in rows.selected_columns.items()
    )
    return rows.with_only_columns(_SESSION_ID, *columns).order_by(*SESSION_ORDER)


def snapshot_input(snapshot: Snapshot, open_source: bool | None) -> Rows:
    rows = (
        select(_SESSION_ID, *(getattr(Comparison, name) for name in FIT_COLUMNS))
        .join_from(Comparison, Session, Session.id == Comparison.session_id)
        .where(seen_by(snapshot))
        .order_by(*COMPARISON_ORDER)
    )
    if open_source is None:
        return rows
    sides = (Comparison.policy_a, Comparison.policy_b)
    if open_source:
        return rows.where(*(side.in_(snapshot.open_source) for side in sides))
    not_closed = [*snapshot.open_source, *snapshot.source_unknown]
    return rows.where(*(side.not_in(not_closed) for side in sides))


def download(runtime: Runtime, rows: Rows, name: str, who: Caller | None) -> Response:
    """The rows as a streamed file: JSON if `name` ends in .json, and otherwise CSV."""
    names, operator = rows.selected_columns.keys(), bool(who and who.operator)
    write, kind = (_json, "application/json") if name.endswith(".json") else (_csv, "text/csv")
    batches = _batches(runtime, rows) if operator else _for_the_public(runtime, rows, who)
    # The query starts before the reply does, so that an outage still gets its error status.
    first = next(batches, ())
    reply = Response(write(names, chain([first], batches)), mimetype=kind)
    reply.headers["Content-Disposition"] = f"attachment; filename={name}"
    reply.call_on_close(batches.close)
    return reply


def _batches(runtime: Runtime, rows: Rows) -> Generator[Batch, None, None]:
    with (
        runtime.database.read() as db,
        db.connection().execute(rows, execution_options={"yield_per": _BATCH}) as result,
    ):
        yield from result.partitions(_BATCH)


def _for_the_public(
    runtime: Runtime, rows: Rows, who: Caller | None
) -> Generator[Batch, None, None]:
    # A slow reader holds a connection, and sessions need some. Evaluators wait for no visitor.
    most = max(runtime.settings.broker_threads // 2, 1)
    group = "evaluators' downloads" if who and who.evaluator else "visitors' downloads"
    places: Semaphore = current_app.extensions.setdefault(group, Semaphore(most))
    if not places.acquire(blocking=False):
        raise Refusal(429, f"{most} downloads are under way; try again", retry_after=2)
    prose = [column.name in ("instruction", "feedback") for column in rows.selected_columns]
    try:
        with closing(_batches(runtime, rows)) as batches:
            for batch in batches:
                yield [list(map(_withheld, row, prose)) for row in batch]
    finally:
        places.release()


def _withheld(cell: Any, is_prose: bool) -> Any:
    return without_emails(cell) if is_prose and "@" in cell else cell


def _csv(names: list[str], batches: Iterator[Batch]) -> Iterator[str]:
    for batch in chain([[names]], batches):
        csv.writer(text := io.StringIO()).writerows(map(_cell, row) for row in batch)
        yield text.getvalue()


def _json(names: list[str], batches: Iterator[Batch]) -> Iterator[str]:
    yield "["
    for number, batch in enumerate(batches):
        objects = (
            json.dumps(dict(zip(names, row, strict=True)), default=iso_time) for row in batch
        )
        yield (",\n" if number else "\n") + ",\n".join(objects)
    yield "\n]\n"


def _cell(value: object) -> object:
    return iso_time(value) if isinstance(value, datetime) else as_text_cell(value)
