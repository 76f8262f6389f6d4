"""A table as columns under a header, whatever format it came in."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd

from robot_arena.sheets import limits
from robot_arena.sheets.cells import Column, clean_text
from robot_arena.sheets.headers import Fields, column_flag, header_key, listed, match_fields, quoted
from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.tables import Mask, TableError

Row = tuple[int, Sequence[Any]]

# These are also what cells say, so by themselves they do not show a row to be the header.
_ALSO_VALUES = frozenset(("a", "b", "left", "right", "tie", "draw", "success", "valid", "invalid"))


@dataclass(eq=False)
class Grid:
    """Columns of equal length. `grid[field]` is the column that holds a field."""

    name: str
    columns: list[Column]
    above: Sequence[Any] = ()
    """The row above the header, such as a title."""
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
            raise self.missing([name], {})
        first, *others = (self.columns[at] for at in self.fields[name])
        if others:
            names = listed(each.name for each in (first, *others))
            raise TableError(f"{self.name} has more than one {name} column: {names}. Rename one.")
        return first

    def get(self, name: str) -> Column | None:
        return self[name] if name in self else None  # noqa: SIM401

    def others(self) -> list[Column]:
        """The columns that have a header and hold no field."""
        taken = set(chain(*self.fields.values()))
        return [each for at, each in enumerate(self.columns) if each.name and at not in taken]

    def with_fields(self, fields: Fields, options: ReadOptions = DEFAULTS) -> "Grid":
        headers = [column.name for column in self.columns]
        if absent := [h for h in options.column.values() if h and not self.find(h)]:
            raise self.lacks([f"{quoted(absent[0])} (--column)"])
        return replace(self, fields=match_fields(headers, fields, options.column))

    def assign(self, **fields: Column | None) -> "Grid":
        """With each of these fields in another column, or in none."""
        places = {name: [self.columns.index(c)] if c else [] for name, c in fields.items()}
        return replace(self, fields={**self.fields, **places})

    def take(self, keep: Mask) -> "Grid":
        return self if keep.all() else replace(self, columns=[c.take(keep) for c in self.columns])

    def find(self, header: str) -> Column | None:
        """The column that a flag names, by its header or its field."""
        found = [c for c in self.columns if c.name == header]
        found += [c for c in self.columns if c.name and header_key(c.name) == header_key(header)]
        return found[0] if found else self.get(header.lower())

    def missing(
        self, names: Sequence[str], guesses: Mapping[str, Column], advice: str = ""
    ) -> TableError:
        """The refusal for absent fields, with `--column` filled in from `guesses` or in order."""
        absent = [name for name in names if name not in self]
        spare = (column for column in self.others() if column not in guesses.values())
        chosen = {name: guesses.get(name) or next(spare, None) for name in absent}
        flags = " ".join(column_flag(name, c.name if c else "HEADER") for name, c in chosen.items())
        advice = f"Say which to use, such as {flags}. {advice}".strip()
        return TableError(f"{self.lacks(absent)} {advice}")

    def lacks(self, names: Sequence[str]) -> TableError:
        headers = listed(column.name for column in self.columns if column.name)
        absent = " or ".join(names)
        return TableError(f"{self.name} has no {absent} column. Its columns are {headers}.")


def header_fit(rows: Iterable[Row], fields: Fields, options: ReadOptions) -> tuple[Any, int]:
    """How well the best of a table's first rows does as its header, and that row's index.

    The best is the first with most known names, or else the first that is as wide as the table.
    """
    given = set(map(header_key, filter(None, options.column.values())))
    known = given.union(map(header_key, chain(fields, *fields.values())))
    widths, counts = [], []
    for _, row in islice(rows, limits.HEADER_WITHIN):
        filled = {at: str(c) for at, c in enumerate(row[: limits.LIMITS["columns"]]) if c != ""}
        # A title in merged cells repeats one text.
        widths.append(max(filled) + 1 if len(set(filled.values())) > 1 else bool(filled))
        names = known.intersection(map(header_key, filled.values()))
        counts.append(len(names) if names - (_ALSO_VALUES - given) else 0)
    usual = median_high([width for width in widths if width > 1] or [1])
    fits = [(n if n > 1 else 0, min(w, usual), n) for n, w in zip(counts, widths, strict=True)]
    return (max(fits), fits.index(max(fits))) if fits else ((0, 0, 0), 0)


def grid_below_title(rows: Iterator[Row], name: str, fields: Fields, options: ReadOptions) -> Grid:
    top = list(islice(rows, limits.HEADER_WITHIN))
    _, start = header_fit(top, fields, options)
    grid = grid_of_rows(chain(top[start:], rows), name)
    known = [at[0] for at in grid.with_fields(fields, options).fields.values() if at][:3]
    for number, cells in top[:start]:
        grid.above = cells
        # Sorting a file can put rows above its header. Unlike a title's, their values recur.
        is_full = len(known) > 1 and all(at < len(cells) and cells[at] != "" for at in known)
        if is_full and any(cells[at] in grid.columns[at].values for at in known):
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
    width, named = len(headers), sum(header != "" for header in headers)
    numbers: list[int] = []
    cells: list[Any] = []
    for seen, (number, row) in enumerate(rows, 1):
        if seen % 1000 == 1:
            limits.check(name, rows=seen, columns=width, cells=seen * width)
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
        cells += row if len(row) == width else [*row[:width], *[""] * (width - len(row))]
    limits.check(name, rows=len(numbers), columns=width, cells=len(cells))
    table = np.fromiter(cells, dtype=object, count=len(cells)).reshape(-1, width)
    index = pd.Index(np.array(numbers, np.intp))
    return Grid(name, [Column(_text(h), table[:, at], index) for at, h in enumerate(headers)])


def grid_of_columns(table: pd.DataFrame | Mapping[str, Any], name: str) -> Grid:
    """A DataFrame or a dict of columns, with rows counted from 1. Blank rows are dropped."""
    if isinstance(table, pd.DataFrame) and any(table.index.names):
        table = table.reset_index(allow_duplicates=True)
    for header, cells in table.items():
        scalar = isinstance(cells, str | bytes | Mapping | set) or not isinstance(cells, Sized)
        if scalar or getattr(cells, "ndim", 1) != 1:
            raise TableError(f"The column {header} must be a list or an array, one value a row.")
    lengths = {len(cells): f"{header} has {len(cells)}" for header, cells in table.items()}
    if len(lengths) > 1:
        raise TableError(f"The columns differ in length: {', '.join(lengths.values())}.")
    if not lengths:
        raise TableError(f"{name} is empty.")
    rows = pd.RangeIndex(1, min(lengths) + 1)
    grid = Grid(name, [Column(_text(header), cells, rows) for header, cells in table.items()])
    blank = np.ones(len(rows), bool)
    for column in grid.columns:
        if blank.any() and column.is_numeric:  # the first column mostly settles it
            blank &= np.isnan(column.numbers)
        elif blank.any():
            blank &= column.each(lambda value: type(value) is str and not clean_text(value), bool)
    return grid.take(~blank)


def _text(header: object) -> str:
    return header if isinstance(header, str) else clean_text(header)


def _is_blank(cells: Sequence[Any]) -> bool:
    return not any(map(str.strip, map(str, cells)))
