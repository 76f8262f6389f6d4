"""xlsx workbooks, read as their cells are shown."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import openpyxl
from openpyxl.worksheet.cell_range import CellRange

from robot_arena.sheets import limits
from robot_arena.sheets.cells import CellError, cell_key
from robot_arena.sheets.grid import Grid, Row, grid_below_title, header_fit
from robot_arena.sheets.headers import Fields, listed, quoted
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.tables import TableError

# openpyxl's streaming reader gives neither merged ranges nor formulas beside their results.
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
# A script can save a formula without its result, which would pass for an empty cell.
_NO_RESULT = re.compile(rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_LITERAL_TEXT = re.compile(r'"[^"]*"|\\.')
_UNSAVED = "holds a formula with no saved result. Open it in a spreadsheet program and save it."


def read_workbook(data: bytes, name: str, fields: Fields, options: ReadOptions) -> dict[str, Grid]:
    """The sheet that --sheet names, or else each one that has a table, by title."""

    def fit(sheet: Any) -> tuple[int, int]:
        if options.sheet is not None:
            return cell_key(sheet.title) == cell_key(options.sheet), 0
        (_, width, known), _ = header_fit(_rows(sheet), fields, options)
        # Three names make a table, so that an optional column does not hide another sheet.
        return min(known, 3), min(width, 2)

    try:
        # `zipfile` reads no more of a member than the size that the archive declares.
        size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
        limits.check(name, bytes=size)
        if size > max(8 * 2**20, 100 * len(data)):  # real ones unpack to about ten times
            raise TableError(f"{name} unpacks to over 100 times its size. Save it as CSV.")
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(data), True, data_only=True, keep_links=False)
            fits = {sheet.title: fit(sheet) for sheet in book.worksheets}
            if options.sheet is not None and (1, 0) not in fits.values():
                raise TableError(f"--sheet: the sheets of {name} are {listed(fits)}.")
            titles = [title for title in fits if fits[title] == max(fits.values())]
            names = {t: f"{name}, sheet {quoted(t)}" if len(titles) > 1 else name for t in titles}
            return {t: grid_below_title(_rows(book[t]), names[t], fields, options) for t in titles}
    except TableError:
        raise
    except Exception as error:  # openpyxl lets the errors of its zip and XML readers through
        raise TableError(f"{name} is not a readable xlsx workbook: {quoted(error)}.") from error


def _rows(sheet: Any) -> Iterator[Row]:
    """A cell that is merged down a column gives its value to each row that it covers."""
    with sheet._get_source() as source:
        xml = source.read()
    unsaved = {place.decode() for place in _NO_RESULT.findall(xml)}
    merges = defaultdict(list)
    for merged in (CellRange(place.decode()) for place in _MERGED.findall(xml)):
        merges[merged.min_row].append(merged)
    del xml
    covering: dict[int, tuple[int, Any]] = {}  # by column: the last row, and the value
    sheet.reset_dimensions()  # some programs record too small a size, which would hide rows
    for number, cells in enumerate(sheet.iter_rows(), 1):
        row = [_shown(cell, unsaved) for cell in cells]
        # Formatting alone can reach the sheet's last column, and a merge run on below its last row.
        if width := max((at for at, value in enumerate(row, 1) if value != ""), default=0):
            covering = {at: cover for at, cover in covering.items() if cover[0] >= number}
            for at, (_, value) in covering.items():
                row += [""] * (at + 1 - len(row))
                row[at] = value
        limits.check(f"Row {number}", columns=width)
        for merged in merges.pop(number, ()):
            if merged.min_col <= len(row):
                covering[merged.min_col - 1] = (merged.max_row, row[merged.min_col - 1])
        yield number, row[: limits.LIMITS["columns"]]


def _shown(cell: Any, unsaved: set[str]) -> Any:
    """The cell's value, but text such as "90%" where it is formatted as a percentage."""
    if (value := cell.value) is None:
        place = getattr(cell, "coordinate", "") if unsaved else ""
        return CellError(f"(cell {place}) {_UNSAVED}") if place in unsaved else ""
    if type(value) in (int, float) and "%" in (style := cell.number_format or ""):
        return f"{value * (100 if '%' in _LITERAL_TEXT.sub('', style) else 1):.12g}%"
    return value
