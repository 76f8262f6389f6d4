"""The one place where a person's file becomes a grid."""

import csv
import gzip
import io
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from robot_arena.sheets import limits
from robot_arena.sheets.grid import Grid, Row, grid_below_title, grid_of_columns, header_fit
from robot_arena.sheets.headers import Fields, listed, quoted
from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.records import Documents, grid_of_json, is_json, parse_json
from robot_arena.sheets.tables import Comparisons, TableError

Table = str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any] | Comparisons

_WORKBOOK, _OLD_WORKBOOK, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"


def read_grid(table: Table, fields: Fields, options: ReadOptions = DEFAULTS) -> Grid:
    """The columns of a file, a DataFrame or a dict of columns, matched to `fields`.

    A file is CSV, TSV, JSON, JSON Lines, xlsx or Parquet, gzipped or not. Cells are as it has them.
    """
    if isinstance(table, pd.DataFrame | Mapping):
        return grid_of_columns(table, "The table").with_fields(fields, options)
    if not isinstance(table, str | os.PathLike):
        raise TableError("A table is a path, a DataFrame or a dict of columns.")
    grids = grids_of(read_content(Path(table), options), Path(table).name, fields, options)
    if len(grids) > 1:
        raise TableError(f"Several sheets hold tables. Choose one of {listed(grids)} with --sheet.")
    return grids.popitem()[1].with_fields(fields, options)


def read_content(path: Path, options: ReadOptions) -> bytes | str | Documents:
    """A workbook's or Parquet file's bytes, parsed JSON, or other text."""
    try:
        with path.open("rb") as file:
            source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            content = source.read(limits.LIMITS["bytes"] + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TableError(f"{path.name} is a damaged gzip file: {error}.") from None
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror}.") from None
    limits.check(path.name, bytes=len(content))
    if content.startswith(_OLD_WORKBOOK):
        raise TableError(f"{path.name} is an old or password-protected workbook. Save it as xlsx.")
    if content.startswith((_WORKBOOK, _PARQUET)):
        return content
    text = _decoded(content, path.name, options.encoding)
    return parse_json(text, path.name) if is_json(text, path.name) else text


def grids_of(
    content: bytes | str | Documents, name: str, fields: Fields, options: ReadOptions
) -> dict[str, Grid]:
    """A file's table, or a workbook's by their sheets' titles. `fields` help to find the header."""
    if isinstance(content, str):
        return {"": _read_delimited(content, name, fields, options)}
    if isinstance(content, list):
        return {"": grid_of_json(content, name)}
    if content.startswith(_PARQUET):
        return {"": grid_of_columns(_read_parquet(content, name), name)}
    from robot_arena.sheets.workbooks import read_workbook  # openpyxl is slow to import

    return read_workbook(content, name, fields, options)


def _decoded(content: bytes, name: str, encoding: str) -> str:
    advice = "Save it as UTF-8, or name its encoding, such as --encoding cp1252 or utf-16."
    try:
        text = content.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except LookupError:
        raise TableError(f"--encoding {quoted(encoding)} is not a known encoding.") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise TableError(f"{name} is not {encoding} text (line {line}). {advice}") from None
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise TableError(f"{name} has a zero byte in line {line}, which is not text. {advice}")
    return text


def _read_delimited(text: str, name: str, fields: Fields, options: ReadOptions) -> Grid:
    """The separator is the one that gives the best header."""

    def fit(separator: str) -> Any:
        top: list[Row] = []
        with suppress(TableError):  # quotes do not pair up under the wrong separator
            top.extend(islice(_rows(text[: 2**18], separator), limits.HEADER_WITHIN))
        (names, width, known), start = header_fit(top, fields, options)
        return names, width > 1, known, -start, width

    separator = max(",;\t|", key=fit)
    limits.check(name, rows=max(map(text.count, "\r\n")) - 1, cells=text.count(separator))
    return grid_below_title(_rows(text, separator), name, fields, options)


def _rows(text: str, separator: str) -> Iterator[Row]:
    lines, number = io.StringIO(text, newline=""), 0
    # Without `strict`, one unclosed quote would swallow every later row.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    shared: dict[str, str] = {}  # names repeat, and one copy of each saves most of the memory
    try:
        for number, cells in enumerate(reader, 1):
            yield number, list(map(shared.setdefault, cells, cells))
    except csv.Error as error:
        raise TableError(
            f"Row {number + 1} cannot be split into cells ({error}). Look for a stray or unclosed"
            f" quote, or a cell of over {csv.field_size_limit():,} characters."
        ) from None


def _read_parquet(content: bytes, name: str) -> Any:
    from pyarrow import ArrowException, parquet

    try:
        facts = parquet.read_metadata(io.BytesIO(content))
        limits.check(name, rows=facts.num_rows, columns=facts.num_columns)
        groups = [facts.row_group(index) for index in range(facts.num_row_groups)]
        cells = sum(g.column(at).num_values for g in groups for at in range(g.num_columns))
        limits.check(name, bytes=sum(group.total_byte_size for group in groups), cells=cells)
        # As dictionaries, so that a long text in every row is held once.
        paths = [each.path for each in facts.schema]
        return parquet.ParquetFile(io.BytesIO(content), read_dictionary=paths).read().to_pandas()
    except (ArrowException, OSError) as error:
        raise TableError(f"{name} is not a readable Parquet file: {quoted(error)}.") from None
