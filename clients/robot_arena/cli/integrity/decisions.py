"""What voiding and reviewing share: each takes a reason, or shows how the board would move."""

import inspect
import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

import typer
from pydantic import ValidationError

from robot_arena.cli.flags import Command, with_flags
from robot_arena.cli.output import (
    CommandError,
    Format,
    FormatOption,
    first_problem,
    note,
    show,
    show_one,
)
from robot_arena.local.connection import connect
from robot_arena.wire.api.boards import Movement
from robot_arena.wire.api.integrity import DryRun

TIMEOUT_SECONDS = 300


class Decision(NamedTuple):
    """The request that makes a change, and the fields of the `DryRun` that tries it."""

    path: str
    body: Mapping[str, object]
    dry_run: Mapping[str, object]


def decides(command: Callable[..., Decision]) -> Command:
    """Give a command the flags with which its decision is made, or only tried."""

    def run(
        *,
        reason: Annotated[str | None, typer.Option(help="Why. The public sees it.")] = None,
        dry_run: Annotated[
            bool, typer.Option("--dry-run", help="Only show how the board would move.")
        ] = False,
        etag: Annotated[
            str | None,
            typer.Option(help="From --dry-run. Refuses if what that showed has changed."),
        ] = None,
        output: FormatOption = Format.TABLE,
        **arguments: Any,
    ) -> None:
        decision = command(**arguments)
        if dry_run:
            _show_dry_run(_tried(decision), output)
        elif reason is None:
            raise CommandError("say why with --reason, or try it with --dry-run")
        else:
            body = {**decision.body, "reason": reason, "etag": etag}
            _show_outcome(connect().post(decision.path, body), output)

    *flags, _ = inspect.signature(run).parameters.values()
    return with_flags(command, run, flags)


def _tried(decision: Decision) -> Any:
    if decision.body.get("preference"):
        raise CommandError(
            "a dry run cannot try --preference; accepting can be undone by rejecting"
        )
    try:
        dry_run = DryRun.model_validate(decision.dry_run)
    except ValidationError as error:
        raise CommandError(first_problem(error)) from None
    client = connect()
    result = client.post("/dry-runs", dry_run)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while result["state"] == "pending":
        if time.monotonic() > deadline:
            raise CommandError(
                f"no answer in {TIMEOUT_SECONDS} s; is the ranking service running?"
                " Nothing was changed."
            )
        time.sleep(0.25)
        result = client.get(f"/dry-runs/{result['id']}")
    return result


def _show_outcome(decided: dict[str, Any], output: Format) -> None:
    shown = [name for name in decided if name not in ("causes", "notes", "moved")]
    if output is Format.TABLE:
        shown = [name for name in shown if decided[name] is not None]
    show_one(decided, output, shown)
    for line in decided["notes"]:
        note(line)


def _show_dry_run(result: dict[str, Any], output: Format) -> None:
    rows = [
        {"platform": board["platform"], **line}
        for board in result["boards"]
        for line in board["policies"]
    ]
    if output is Format.TABLE:
        rows = [_for_people(row) for row in rows]
    show(rows, output, document=result, columns=["platform", *Movement.model_fields])
    note(
        f"Sessions that would stop counting: {result['stop_counting']:,}."
        f" That would start: {result['start_counting']:,}. Nothing was changed."
    )
    for line in result["notes"]:
        note(line)
    note(f"To make this change only if it is still as shown, add: --etag {result['etag']}")


def _for_people(row: dict[str, Any]) -> dict[str, Any]:
    ranks = {
        f"rank_{when}": row[f"rank_{when}"] or "provisional"
        for when in ("before", "after")
        if row[f"score_{when}"] is not None
    }
    return row | ranks | {"change": None if row["change"] is None else f"{row['change']:+.1f}"}
