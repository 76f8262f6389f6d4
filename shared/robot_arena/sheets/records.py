"""JSON and JSON Lines, as rows under a header."""

import io
import json
from collections.abc import Iterator
from typing import Any

from robot_arena.sheets import limits
from robot_arena.sheets.grid import Grid, Row, grid_of_rows
from robot_arena.sheets.headers import header_key, quoted
from robot_arena.sheets.tables import TableError

Documents = list[tuple[int, Any]]
"""Each document with its line number: one for JSON, more for JSON Lines."""


def is_json(text: str, name: str) -> bool:
    start = "".join(text[:4096].split())
    named = name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    return start.startswith(('{"', "[{", "[]")) or (named and bool(start))


def parse_json(text: str, name: str) -> Documents:
    limits.check(name, brackets=text.count("{") + text.count("["), cells=text.count(","))
    documents, number = [], 1
    try:
        document, end = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))
        if not text[end:].strip():
            return [(1, document)]
        limits.check(name, rows=max(map(text.count, "\r\n")))
        for number, line in enumerate(io.StringIO(text, newline=""), 1):
            if line.strip():
                documents.append((number, json.loads(line.rstrip())))
    except json.JSONDecodeError as error:
        near = quoted(" ".join(error.doc[max(error.pos - 20, 0) : error.pos + 20].split()))
        cause = f"line {number + error.lineno - 1}: {error.msg}, near {near}"
        raise TableError(f"{name} is not valid JSON at {cause}.") from None
    except TableError:
        raise
    except (RecursionError, ValueError):
        raise TableError(f"{name} nests too deeply or holds too long a number.") from None
    return documents


def grid_of_json(records: Documents, name: str) -> Grid:
    """Keys that differ only in case or spacing are one column."""
    if len(records) == 1:
        records = list(enumerate(_records_in(records[0][1], name), 1))
    layouts: dict[tuple[str, ...], list[str]] = {}
    headers: dict[str, str] = {}
    for number, record in records:
        if not isinstance(record, dict):
            raise TableError(f"Row {number} of {name} is not a JSON object.")
        if (keys := tuple(record)) not in layouts:
            folded = [header_key(key) for key in keys]
            layouts[keys] = folded if len(set(folded)) == len(keys) else list(keys)
            for column, key in zip(layouts[keys], keys, strict=True):
                headers.setdefault(column, key)
            limits.check(name, columns=len(headers))

    def rows() -> Iterator[Row]:
        yield 0, list(headers.values())
        for number, record in records:
            cells = dict(zip(layouts[tuple(record)], record.values(), strict=True))
            yield number, ["" if cell is None else cell for cell in map(cells.get, headers)]

    return grid_of_rows(rows(), name)


def _records_in(document: Any, name: str) -> list[Any]:
    """A list of objects, alone or under one key; an object of columns; or a single row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = [value for value in document.values() if isinstance(value, list)]
    tables = [value for value in lists if value and isinstance(value[0], dict)]
    if len(tables) == 1:
        return tables[0]
    if lists and len(lists) == len(document):
        if len(set(map(len, lists))) > 1:
            raise TableError(f"The columns of {name} differ in length.")
        limits.check(name, rows=len(lists[0]))
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    if document and all(isinstance(value, dict) for value in document.values()):
        rows: dict[str, dict[str, Any]] = {}  # as pandas saves a frame: column, row label, cell
        for column, cells in document.items():
            for label, cell in cells.items():
                rows.setdefault(label, {})[column] = cell
        return list(rows.values())
    return [document]
