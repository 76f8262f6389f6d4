"""A table as columns under a header, whatever format it came in."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robot_arena.sheets import limits
from robot_arena.sheets.cells import BadRow, Column, clean_text
from robot_arena.sheets.headers import Fields, column_flag, header_key, listed, match_fields, quoted
from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.tables import TableError

Row = tuple[int, Sequence[Any]]

# These are also what cells say, so by themselves they do not show a row to be the header.
_ALSO_VALUES = frozenset(("a", "b", "left", "right", "tie", "draw", "success", "valid", "invalid"))


@dataclass(eq=False)
class Grid:
    """Columns of equal length. `grid[field]` is the column that holds a field."""

    name: str
    columns: list[Column]
    above: Sequence[Sequence[Any]] = ()
    """The rows above the header, such as a title."""
    fields: Mapping[str, list[int]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def rows(self) -> "pd.Index[Any]":
        """Row numbers, as a spreadsheet shows them."""
        return self.columns[0].rows

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return bool(self.fields.get(name))

    def __getitem__(self, name: str) -> Column:
        if name not in self:
            raise self.missing([name])
        found = [self.columns[position] for position in self.fields[name]]
        if len(found) > 1:
            raise TableError(
                f"{self.name} has more than one {name} column:"
                f" {listed(each.name for each in found)}. Remove or rename one."
            )
        return found[0]

    def get(self, name: str) -> Column | None:
        return self[name] if name in self else None  # noqa: SIM401

    def others(self) -> list[Column]:
        """The columns that have a header and hold no field."""
        taken = set(chain(*self.fields.values()))
        return [each for at, each in enumerate(self.columns) if each.name and at not in taken]

    def with_fields(self, fields: Fields, options: ReadOptions = DEFAULTS) -> "Grid":
        headers = [column.name for column in self.columns]
        return replace(self, fields=match_fields(headers, fields, options.column, self.name))

    def assign(self, **fields: Column | None) -> "Grid":
        """With each of these fields in another column, or in none."""
        places = {name: [self.columns.index(c)] if c else [] for name, c in fields.items()}
        return replace(self, fields={**self.fields, **places})

    def take(self, keep: NDArray[np.bool_]) -> "Grid":
        return self if keep.all() else replace(self, columns=[c.take(keep) for c in self.columns])

    def find(self, header: str) -> Column | None:
        """The column that a flag names, by its header or its field."""
        found = [c for c in self.columns if c.name == header]
        found += [c for c in self.columns if c.name and header_key(c.name) == header_key(header)]
        return found[0] if found else self.get(header.lower())

    def keep_going(self) -> dict[int, BadRow]:
        """From now on a bad cell is recorded in the result, by row, where it would raise."""
        bad_rows: dict[int, BadRow] = {}
        for column in self.columns:
            column.bad_rows = bad_rows
        return bad_rows

    def missing(
        self, names: Sequence[str], guesses: Mapping[str, Column] | None = None, advice: str = ""
    ) -> TableError:
        """The refusal for absent fields, with `--column` filled in from `guesses` or in order."""
        absent, guesses = [name for name in names if name not in self], guesses or {}
        spare = iter(column for column in self.others() if column not in guesses.values())
        chosen = {name: guesses.get(name) or next(spare, None) for name in absent}
        message = str(self.lacks(absent))
        if any(chosen.values()):
            flags = (
                column_flag(name, each.name if each else "HEADER") for name, each in chosen.items()
            )
            message += f" Say which to use, such as {' '.join(flags)}."
        return TableError(f"{message} {advice}".strip())

    def lacks(self, names: Sequence[str]) -> TableError:
        headers = listed(column.name for column in self.columns if column.name)
        return TableError(
            f"{self.name} has no {' or '.join(names)} column. Its columns are {headers}."
        )


def header_fit(top: Sequence[Row], fields: Fields, options: ReadOptions) -> tuple[Any, int]:
    """How well the best of a table's first rows does as its header, and that row's index.

    The best is the first with most known names, or else the first that is as wide as the table.
    """
    known = set(map(header_key, chain(fields, *fields.values())))
    given = set(map(header_key, filter(None, options.column.values())))
    filled = [
        {
            at: header_key(cell)
            for at, cell in enumerate(row[: limits.MAX_COLUMNS])
            if str(cell).strip()
        }
        for _, row in top
    ]
    # A title in merged cells repeats one text.
    widths = [
        max(keys) + 1 if len({str(row[at]) for at in keys}) > 1 else bool(keys)
        for keys, (_, row) in zip(filled, top, strict=True)
    ]
    usual = median_high([width for width in widths if width > 1] or [1])
    fits = []
    for keys, width in zip(filled, widths, strict=True):
        names = (known | given).intersection(keys.values())
        count = len(names) if names - (_ALSO_VALUES - given) else 0
        fits.append((count if count > 1 else 0, min(width, usual), count))
    best = max(fits, default=(0, 0, 0))
    return best, fits.index(best) if fits else 0


def grid_below_title(rows: Iterator[Row], name: str, fields: Fields, options: ReadOptions) -> Grid:
    top = list(islice(rows, limits.HEADER_WITHIN))
    _, start = header_fit(top, fields, options)
    grid = grid_of_rows(chain(top[start:], rows), name)
    grid.above = [cells for _, cells in top[:start]]
    known = [at[0] for at in grid.with_fields(fields, options).fields.values() if at][:3]
    for number, cells in top[:start]:
        # Sorting a file can put rows above its header. Unlike a title's, their values recur.
        values = {at: cells[at] for at in known if at < len(cells) and str(cells[at]).strip()}
        if len(values) == len(known) > 1 and any(
            value in grid.columns[at].values for at, value in values.items()
        ):
            raise TableError(
                f"Row {number} looks like data but is above the header in row {top[start][0]}."
                " Move the header to the top."
            )
    return grid


def grid_of_rows(rows: Iterator[Row], name: str) -> Grid:
    """The first of `rows` is the header. Blank rows are dropped."""
    _, headers = next(rows, (0, ()))
    if _is_blank(headers):
        raise TableError(f"{name} is empty.")
    width, named = len(headers), sum(bool(str(header).strip()) for header in headers)
    limits.check_width(width, name)
    numbers: list[int] = []
    cells: list[Any] = []
    shared: dict[str, str] = {}  # names repeat, and one copy of each saves most of the memory
    seen = 0
    for number, row in rows:
        seen += max(len(row), width)
        limits.check_cells(seen, name)
        if _is_blank(row) or row == headers:  # files joined end to end repeat their header
            continue
        if len(row) > width and not _is_blank(row[width:]):
            raise TableError(
                f"Row {number} has {len(row)} cells but the header has {width}. Put quotes around"
                " cells that hold the separator, such as numbers with a decimal comma."
            )
        if len(row) == 1 and named > 2:
            raise TableError(
                f"Row {number} has one cell, {quoted(row[0])}, but the header has {width}. Remove"
                " the row if it is a note, or give it the header's separator."
            )
        numbers.append(number)
        cells += [shared.setdefault(c, c) if type(c) is str else c for c in row[:width]]
        cells += [""] * (width - len(row))
    table = np.fromiter(cells, dtype=object, count=len(cells)).reshape(-1, width)
    index = pd.Index(numbers, dtype=np.intp)
    return Grid(name, [Column(_text(h), table[:, at], index) for at, h in enumerate(headers)])


def grid_of_columns(table: pd.DataFrame | Mapping[str, Any], name: str) -> Grid:
    """A DataFrame or a dict of columns, with rows counted from 1. Blank rows are dropped."""
    if isinstance(table, pd.DataFrame) and any(table.index.names):
        table = table.reset_index(allow_duplicates=True)
    lengths = {}
    for header, cells in table.items():
        scalar = isinstance(cells, str | bytes | Mapping | set) or not isinstance(cells, Sized)
        if scalar or getattr(cells, "ndim", 1) != 1:
            raise TableError(f"The column {header} must be a list or an array, one value a row.")
        lengths[len(cells)] = header
    if not lengths:
        raise TableError(f"{name} is empty.")
    if len(lengths) > 1:
        sizes = ", ".join(f"{header} has {length}" for length, header in lengths.items())
        raise TableError(f"The columns differ in length: {sizes}.")
    rows = pd.RangeIndex(1, next(iter(lengths)) + 1)
    columns = [Column(_text(header), cells, rows) for header, cells in table.items()]
    blank = np.ones(len(rows), dtype=bool)
    for column in columns:
        if not any(empty := [type(v) is str and not clean_text(v) for v in column.values]):
            return Grid(name, columns)
        if not (blank := blank & column.spread(empty, bool)).any():
            return Grid(name, columns)
    return Grid(name, columns).take(~blank)


def _text(header: object) -> str:
    return header if isinstance(header, str) else clean_text(header)


def _is_blank(cells: Sequence[Any]) -> bool:
    return not any(str(cell).strip() for cell in cells if cell != "")
