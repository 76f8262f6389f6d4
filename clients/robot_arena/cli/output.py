"""How commands print data and report errors."""

import csv
import errno
import json
import re
import sys
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from robot_arena.errors import UserError
from robot_arena.wire.spreadsheet import as_text_cell

if TYPE_CHECKING:
    from pydantic import ValidationError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class CommandError(UserError):
    """A command's own refusal."""


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


FormatOption = Annotated[
    Format, typer.Option("--format", metavar="F", case_sensitive=False, help="table, json or csv.")
]


def first_problem(error: "ValidationError") -> str:
    """What is wrong with the first option that a model refused."""
    from robot_arena.wire.problems import plain  # pydantic is too slow to load for --help

    problem = error.errors()[0]
    return "".join(f"{name}: " for name in problem["loc"][-1:]) + plain(problem["msg"])


def cause_of(error: Exception) -> str:
    """An error's message. The system's errors lose their number, and lead with their file."""
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return cause + ("; free some space and try again" if error.errno == errno.ENOSPC else "")


def new_app(description: str | None = None) -> typer.Typer:
    return typer.Typer(help=description, add_completion=False)


def printable(text: str) -> str:
    """Keep users' text from steering the terminal."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


def note(message: str) -> None:
    """Say something to the person, apart from the data on standard output."""
    print(printable(message), file=sys.stderr)


def show(
    rows: Sequence[Mapping[str, object]],
    output: Format,
    *,
    document: object = None,
    columns: Sequence[str] | None = None,
    title: str | None = None,
) -> None:
    """Print `rows`. JSON prints `document` in their place when there is one."""
    names = list(columns or (rows[0] if rows else ()))
    if output is Format.JSON:
        print(json.dumps(rows if document is None else document, indent=2, allow_nan=False))
    elif output is Format.CSV:
        writer = csv.writer(sys.stdout)
        writer.writerow(map(as_text_cell, names))
        writer.writerows([as_text_cell(_flat(row.get(name))) for name in names] for row in rows)
    elif not rows:
        note("Nothing to show.")
    else:
        table = Table(title=Text(printable(title)) if title else None, box=None, pad_edge=False)
        for name in names:
            table.add_column(Text(printable(name)), overflow="fold")
        for row in rows:
            table.add_row(*(Text(_for_people(row.get(name))) for name in names))
        # A pipe has no width, and a token folded over two lines cannot be copied.
        Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def show_one(
    row: Mapping[str, object], output: Format, columns: Sequence[str] | None = None
) -> None:
    show([row], output, document=row, columns=columns)


def _flat(value: object) -> object:
    return ", ".join(map(str, value)) if isinstance(value, list) else value


def _for_people(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.1f}" if abs(value) >= 10 else f"{value:.3g}"
        case list():
            return ", ".join(map(_for_people, value))
    return printable(str(value))
