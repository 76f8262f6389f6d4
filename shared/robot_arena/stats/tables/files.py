"""The one place where a person's file becomes a frame."""

import csv
import gzip
import io
import json
import os
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robot_arena.stats.comparisons import TableError
from robot_arena.stats.tables.headers import check_columns, column_names, listed, quoted
from robot_arena.stats.tables.options import DEFAULTS, ReadOptions

MAX_BYTES = 512 * 2**20
MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 50_000_000
HEADER_WITHIN = 50
_SEPARATORS = ",;\t|"

Row = tuple[int, Sequence[Any]]


def read_frame(
    path: str | os.PathLike[str],
    required: Collection[str] = (),
    options: ReadOptions = DEFAULTS,
) -> pd.DataFrame:
    """Read CSV, TSV, JSON or JSON Lines, gzipped or not, or xlsx.

    The index holds row numbers as a spreadsheet shows them. Cells are as the file has them: text,
    or in JSON and xlsx also numbers and dates; an empty one is "". Known and `required` columns
    have their usual names, and `with_original_headers` puts the file's own back.
    """
    name = Path(path).name
    content = _unpacked(Path(path))
    if content.startswith(b"PK\x03\x04"):
        return _from_workbook(content, name, required, options.sheet)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise TableError(f"{name} is an old or password-protected workbook. Save it as xlsx.")
    text = _decoded(content, name, options.encoding)
    del content
    if _is_json(text, name):
        return _frame(_json_rows(text, name, required), name, required)
    separator = max(_SEPARATORS, key=lambda each: _separator_fit(text, each, required))
    return _frame(_below_title(_csv_rows(text, separator), required), name, required)


def with_original_headers(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame from `read_frame`, ready to write back. Columns added since keep their names."""
    return frame.rename(columns=frame.attrs.get("headers", {}))


def _unpacked(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            content = source.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TableError(f"{path.name} is a damaged gzip file: {error}.") from None
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror}.") from None
    _check_size(len(content), path.name)
    return content


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise TableError(f"{name} is over the limit of {MAX_BYTES >> 20} MiB, unpacked.")


def _decoded(content: bytes, name: str, encoding: str) -> str:
    advice = "Save it as UTF-8, or name its encoding, such as --encoding cp1252 or utf-16."
    try:
        text = content.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except LookupError:
        raise TableError(f"--encoding {quoted(encoding)} is not a known encoding.") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise TableError(f"{name} is not {encoding} text (line {line}). {advice}") from None
    if "\0" in text:
        raise TableError(f"{name} is not {encoding} text: it holds zero bytes. {advice}")
    return text


def _csv_rows(text: str, separator: str) -> Iterator[Row]:
    # Without `strict`, one unclosed quote would swallow every later row.
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise TableError(
            f"Row {number + 1} cannot be split into cells ({error}). Look for a stray or unclosed"
            f" quote, or a cell of over {csv.field_size_limit():,} characters."
        ) from None


def _separator_fit(text: str, separator: str, required: Collection[str]) -> tuple[int, int]:
    best = (0, 0)
    try:
        for _, cells in islice(_csv_rows(text[: 2**18], separator), HEADER_WITHIN):
            best = max(best, _header_fit(cells, required))
            if required and best[0] == len(required):
                break
    except TableError:
        pass  # quotes do not pair up under the wrong separator
    return best


def _header_fit(cells: Sequence[Any], required: Collection[str]) -> tuple[int, int]:
    filled = [cell for cell in cells[: MAX_COLUMNS + 1] if str(cell).strip()]
    return len(set(column_names(filled, required)).intersection(required)), len(filled)


def _below_title(rows: Iterator[Row], required: Collection[str]) -> Iterator[Row]:
    """Start at the header: the first row that has the most required names, then the most cells."""
    top: list[Row] = []
    fits = []
    for row in islice(rows, HEADER_WITHIN):
        top.append(row)
        fits.append(_header_fit(row[1], required))
        if fits[-1][0] == len(required) and fits[-1][1] > 1 and required:
            break
    return chain(top[fits.index(max(fits)) :], rows) if top else rows


def _frame(rows: Iterator[Row], name: str, required: Collection[str]) -> pd.DataFrame:
    _, headers = next(rows, (0, ()))
    if _is_blank(headers):
        raise TableError(f"{name} is empty.")
    width = len(headers)
    if width > MAX_COLUMNS:
        raise TableError(f"{name} is over the limit of {MAX_COLUMNS:,} columns.")
    names = column_names(headers, required)
    check_columns(names, required, name)
    most_rows = min(MAX_ROWS, MAX_CELLS // width)
    numbers: list[int] = []
    cells: list[Any] = []
    shared: dict[str, str] = {}  # names repeat, and one copy of each saves most of the memory
    for number, row in rows:
        if _is_blank(row) or row == headers:  # files joined end to end repeat their header
            continue
        if len(row) > width and not _is_blank(row[width:]):
            raise TableError(
                f"Row {number} has {len(row)} cells but the header has {width}. Put quotes around"
                " cells that hold the separator, such as numbers with a decimal comma."
            )
        if len(numbers) == most_rows:
            raise TableError(f"{name} is over the limit of {most_rows:,} rows of {width} columns.")
        numbers.append(number)
        cells += [shared.setdefault(c, c) if type(c) is str else c for c in row[:width]]
        cells += [""] * (width - len(row))
    grid = np.fromiter(cells, dtype=object, count=len(cells)).reshape(-1, width)
    frame = pd.DataFrame(grid, index=pd.Index(numbers, name="row"), columns=names, dtype=object)
    frame.attrs["headers"] = dict(zip(names, map(str, headers), strict=True))
    return frame


def _is_blank(cells: Iterable[Any]) -> bool:
    return not any(str(cell).strip() for cell in cells)


def _is_json(text: str, name: str) -> bool:
    start = "".join(text[:4096].split())
    named = name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    return start.startswith(('{"', "[{", "[]")) or (named and bool(start))


def _json_rows(text: str, name: str, required: Collection[str]) -> Iterator[Row]:
    records = _json_records(text, name)
    spellings: dict[tuple[str, ...], list[str]] = {}
    headers: dict[str, str] = {}
    for number, record in records:
        if not isinstance(record, dict):
            raise TableError(f"Row {number} of {name} is not a JSON object.")
        if (keys := tuple(record)) not in spellings:
            spellings[keys] = column_names(keys, required)
            check_columns(spellings[keys], (), f"Row {number}")
            for column, key in zip(spellings[keys], keys, strict=True):
                headers.setdefault(column, key)
        if len(headers) > MAX_COLUMNS:
            break
    yield 0, list(headers.values())
    for number, record in records:
        cells = dict(zip(spellings[tuple(record)], record.values(), strict=True))
        yield number, _filled(map(cells.get, headers))


def _json_records(text: str, name: str) -> list[tuple[int, Any]]:
    decoder = json.JSONDecoder()
    first_line = 0
    try:
        document, end = decoder.raw_decode(text, len(text) - len(text.lstrip()))
        if text[end:].strip():
            records = []
            for first_line, line in enumerate(io.StringIO(text, newline=None)):
                if line.strip():
                    records.append((first_line + 1, decoder.decode(line.rstrip())))
            return records
    except json.JSONDecodeError as error:
        line_number = first_line + error.lineno
        raise TableError(f"{name} is not valid JSON: {error.msg} (line {line_number}).") from None
    except (RecursionError, ValueError):
        raise TableError(f"{name} nests too deeply or holds too long a number.") from None
    return list(enumerate(_records_in(document, name), 1))


def _records_in(document: Any, name: str) -> list[Any]:
    """A list of objects, alone or under one key; an object of columns; or a single row."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        return [document]
    lists = [value for value in document.values() if isinstance(value, list)]
    tables = [value for value in lists if value and isinstance(value[0], dict)]
    if len(tables) == 1 and not any(map(_names_a_policy, document)):
        return tables[0]
    if lists and len(lists) == len(document):
        if len(set(map(len, lists))) > 1:
            raise TableError(f"The columns of {name} differ in length.")
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    return [document]


def _names_a_policy(key: str) -> bool:
    return column_names([key]) == ["policy_a"]


def _filled(cells: Iterable[Any]) -> list[Any]:
    return ["" if cell is None else cell for cell in cells]


def _from_workbook(
    content: bytes, name: str, required: Collection[str], sheet: str | None
) -> pd.DataFrame:
    import openpyxl  # slow to import, and most tables are text

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()), name)
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            chosen = _choose_sheet(book.worksheets, name, required, sheet)
            return _frame(_below_title(_sheet_rows(chosen), required), name, required)
    except TableError:
        raise
    except Exception as error:  # openpyxl lets the errors of its zip and XML readers through
        raise TableError(f"{name} is not a readable xlsx workbook: {quoted(error)}.") from error


def _choose_sheet(
    sheets: Sequence[Any], name: str, required: Collection[str], wanted: str | None
) -> Any:
    if wanted is None:
        fits = [_sheet_fit(sheet, required) for sheet in sheets]
        found = [sheet for sheet, fit in zip(sheets, fits, strict=True) if fit == max(fits)]
        if max(fits) < (len(required), True):
            return found[0]  # its header gives the message about what is missing
        problem = "more than one sheet with a table"
    else:
        found = [each for each in sheets if each.title.casefold() == wanted.strip().casefold()]
        problem = f"no sheet called {quoted(wanted)}"
    if len(found) != 1:
        titles = listed(sheet.title for sheet in found or sheets)
        raise TableError(f"{name} has {problem}. Choose one of {titles} with --sheet.")
    return found[0]


def _sheet_fit(sheet: Any, required: Collection[str]) -> tuple[int, bool]:
    top = islice(_sheet_rows(sheet), HEADER_WITHIN)
    named, filled = max((_header_fit(cells, required) for _, cells in top), default=(0, 0))
    return named, filled > 0


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record too small a size, which would hide rows
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > MAX_ROWS:
            raise TableError(f"The sheet is over the limit of {MAX_ROWS:,} rows.")
        yield number, _filled(row)
