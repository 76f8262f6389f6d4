"""The one place where a person's file becomes a grid."""

import gzip
import io
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from robot_arena.sheets import limits
from robot_arena.sheets.delimited import read_delimited
from robot_arena.sheets.grid import Grid, grid_of_columns, grid_of_rows
from robot_arena.sheets.headers import Fields, quoted
from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.records import Documents, is_json, json_rows, parse_json
from robot_arena.sheets.tables import Comparisons, TableError

Table = str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any] | Comparisons

_WORKBOOK, _OLD_WORKBOOK, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"


def read_grid(table: Table, fields: Fields, options: ReadOptions = DEFAULTS) -> Grid:
    """The columns of a file, a DataFrame or a dict of columns, matched to `fields`.

    A file is CSV, TSV, JSON, JSON Lines, xlsx or Parquet, gzipped or not. Cells are as it has them.
    """
    if isinstance(table, str | os.PathLike):
        grid = grid_of(read_content(Path(table), options), Path(table).name, fields, options)
    elif isinstance(table, pd.DataFrame | Mapping):
        grid = grid_of_columns(table, "The table")
    else:
        raise TableError("A table is a path, a DataFrame or a dict of columns.")
    return grid.with_fields(fields, options)


def read_content(path: Path, options: ReadOptions) -> bytes | str | Documents:
    """A workbook's or Parquet file's bytes, parsed JSON, or other text."""
    content = _unpacked(path)
    if content.startswith(_OLD_WORKBOOK):
        raise TableError(f"{path.name} is an old or password-protected workbook. Save it as xlsx.")
    if content.startswith((_WORKBOOK, _PARQUET)):
        return content
    text = _decoded(content, path.name, options.encoding)
    return parse_json(text, path.name) if is_json(text, path.name) else text


def grid_of(
    content: bytes | str | Documents, name: str, fields: Fields, options: ReadOptions
) -> Grid:
    """`fields` only help to find the header."""
    if isinstance(content, str):
        return read_delimited(content, name, fields, options)
    if isinstance(content, list):
        return grid_of_rows(json_rows(content, name), name)
    if content.startswith(_PARQUET):
        return grid_of_columns(_read_parquet(content, name), name)
    from robot_arena.sheets.workbooks import read_workbook  # openpyxl is slow to import

    return read_workbook(content, name, fields, options)


def _read_parquet(content: bytes, name: str) -> pd.DataFrame:
    import pyarrow
    from pyarrow import parquet

    try:
        facts = parquet.read_metadata(io.BytesIO(content))
        limits.check_rows(facts.num_rows, name)
        limits.check_width(facts.num_columns, name)
        groups = [facts.row_group(index) for index in range(facts.num_row_groups)]
        limits.check_size(sum(group.total_byte_size for group in groups), name)
        chunks = (group.column(at) for group in groups for at in range(group.num_columns))
        limits.check_cells(sum(chunk.num_values for chunk in chunks), name)
        # As dictionaries, so that a long text in every row is held once.
        file = parquet.ParquetFile(
            io.BytesIO(content), read_dictionary=[each.path for each in facts.schema]
        )
        frame: pd.DataFrame = file.read().to_pandas()
    except (pyarrow.ArrowException, OSError) as error:
        raise TableError(f"{name} is not a readable Parquet file: {quoted(error)}.") from None
    return frame


def _unpacked(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            content = source.read(limits.MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TableError(f"{path.name} is a damaged gzip file: {error}.") from None
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror}.") from None
    limits.check_size(len(content), path.name)
    return content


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
