"""JSON and JSON Lines, as numbered rows under a header."""

import io
import json
from collections.abc import Iterator
from typing import Any

from robot_arena.sheets import limits
from robot_arena.sheets.grid import Row
from robot_arena.sheets.headers import header_key, quoted
from robot_arena.sheets.tables import TableError

Documents = list[tuple[int, Any]]
"""Each document with its line number: one for JSON, more for JSON Lines."""


def is_json(text: str, name: str) -> bool:
    start = "".join(text[:4096].split())
    named = name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    return start.startswith(('{"', "[{", "[]")) or (named and bool(start))


def parse_json(text: str, name: str) -> Documents:
    # Parsed, `{},` takes twenty times its size, so these are counted first.
    if text.count("{") + text.count("[") > 2 * limits.MAX_ROWS:
        raise limits.over_limit(name, f"{2 * limits.MAX_ROWS:,} objects and lists")
    if text.count(",") > limits.MAX_CELLS:
        raise limits.over_limit(name, f"{limits.MAX_CELLS:,} cells")
    documents, number = [], 1
    try:
        document, end = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))
        if not text[end:].strip():
            return [(1, document)]
        limits.check_lines(text, name)
        for number, line in enumerate(io.StringIO(text, newline=""), 1):
            limits.check_row_length(len(line), number)
            if line.strip():
                documents.append((number, json.loads(line.rstrip())))
    except json.JSONDecodeError as error:
        line_number = number + error.lineno - 1
        raise TableError(
            f"{name} is not valid JSON at line {line_number}: {_cause(error)}."
        ) from None
    except TableError:
        raise
    except (RecursionError, ValueError):
        raise TableError(f"{name} nests too deeply or holds too long a number.") from None
    return documents


def json_rows(records: Documents, name: str) -> Iterator[Row]:
    """The header, then the records. Keys that differ only in case or spacing are one column."""
    if len(records) == 1:
        records = list(enumerate(_records_in(records[0][1], name), 1))
    limits.check_rows(len(records), name)
    layouts: dict[tuple[str, ...], list[str]] = {}
    headers: dict[str, str] = {}
    for number, record in records:
        if not isinstance(record, dict):
            raise TableError(f"Row {number} of {name} is not a JSON object.")
        if (keys := tuple(record)) not in layouts:
            limits.check_width(len(keys), name)
            folded = [header_key(key) for key in keys]
            layouts[keys] = folded if len(set(folded)) == len(keys) else list(keys)
            for column, key in zip(layouts[keys], keys, strict=True):
                headers.setdefault(column, key)
            limits.check_width(len(headers), name)
    yield 0, list(headers.values())
    for number, record in records:
        cells = dict(zip(layouts[tuple(record)], record.values(), strict=True))
        yield number, ["" if cell is None else cell for cell in map(cells.get, headers)]


def _cause(error: json.JSONDecodeError) -> str:
    before = error.doc[max(error.pos - 200, 0) : error.pos].rstrip()
    after = error.doc[error.pos : error.pos + 30].strip().partition("\n")[0]
    if before.endswith(",") and after.startswith(("]", "}")):
        return f"remove the comma before {after[0]}"
    return f"{error.msg}, at {quoted(after) if after else 'its end'}"


def _records_in(document: Any, name: str) -> list[Any]:
    """A list of objects, alone or under one key; an object of columns; or a single row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    limits.check_width(len(document), name)
    values = list(document.values())
    lists = [value for value in values if isinstance(value, list)]
    tables = [value for value in lists if value and isinstance(value[0], dict)]
    if len(tables) == 1:
        return tables[0]
    if lists and len(lists) == len(values):
        if len(set(map(len, lists))) > 1:
            raise TableError(f"The columns of {name} differ in length.")
        limits.check_rows(len(lists[0]), name)
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    if values and all(isinstance(value, dict) for value in values):
        rows: dict[str, dict[str, Any]] = {}  # as pandas saves a frame: column, row label, cell
        for column, cells in document.items():
            for label, cell in cells.items():
                rows.setdefault(label, {})[column] = cell
        return list(rows.values())
    return [document]
