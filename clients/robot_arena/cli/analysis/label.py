"""`arena label`: a category for each instruction in a table."""

import csv
import json
import math
import re
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from robot_arena.cli.analysis.table_options import reads_tables
from robot_arena.cli.output import CommandError, Format, FormatOption, note, show
from robot_arena.reports.labelling.categories import load_categories
from robot_arena.sheets import ReadOptions
from robot_arena.wire.spreadsheet import as_text_cell

# A signed number is no formula, and a leading apostrophe already keeps a cell from being one.
_INERT = re.compile(r"[+-]\d*[.,]?\d+([eE][+-]?\d+)?%?\Z|'")


@reads_tables("column", "sheet", "encoding")
def label(
    file: Annotated[Path, typer.Argument(help="A table with an `instruction` column.")],
    categories_file: Annotated[
        Path | None,
        typer.Option(
            "--categories",
            envvar="ARENA_CATEGORIES_FILE",
            help="A YAML file of categories, in place of the built-in ones.",
        ),
    ] = None,
    output: FormatOption = Format.CSV,
    *,
    options: ReadOptions,
) -> None:
    """Print a table with a `category` column, chosen from each instruction's wording."""
    from robot_arena.sheets.labelling import with_categories

    category_of = cache(load_categories(categories_file).by_wording)
    headers, cells, warnings = with_categories(file, category_of, options)
    for warning in warnings:
        note(warning)
    rows = [list(map(_plain, row)) for row in cells]
    try:
        _print(headers, rows, output)
    except UnicodeEncodeError as error:
        raise CommandError(
            f"a cell cannot be written as {error.encoding}: {error.reason}"
        ) from None


def _print(headers: list[str], rows: list[list[object]], output: Format) -> None:
    if output is Format.CSV:
        writer = csv.writer(sys.stdout)
        writer.writerow(map(_cell, headers))
        writer.writerows(map(_cell, row) for row in rows)
    else:
        names = _distinct(headers)
        show([dict(zip(names, row, strict=True)) for row in rows], output, columns=names)


def _plain(cell: object) -> object:
    if isinstance(cell, str | int) or (isinstance(cell, float) and math.isfinite(cell)):
        return cell
    return json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else str(cell)


def _cell(value: object) -> object:
    return value if isinstance(value, str) and _INERT.match(value) else as_text_cell(value)


def _distinct(headers: Sequence[str]) -> list[str]:
    """Columns may share a header, but a JSON object's keys may not."""
    names: dict[str, None] = {}
    for number, header in enumerate(headers, 1):
        while header in names:
            header = f"{header} ({number})"
        names[header] = None
    return list(names)
