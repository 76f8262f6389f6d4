"""JSON and JSON Lines, as rows under a header."""

import io
import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from robot_arena.sheets import limits
from robot_arena.sheets.grid import Grid, Row, grid_of_columns, grid_of_rows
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
    """Of JSON Lines, a list of objects (alone or under one key), or an object of columns.

    Keys that differ only in case or spacing are one column.
    """
    if len(records) == 1 and isinstance(whole := records[0][1], dict):
        tables = [v for v in whole.values() if v and isinstance(v, list) and type(v[0]) is dict]
        if len(tables) == 1:
            records = list(enumerate(tables[0], 1))
        elif (kinds := set(map(type, whole.values()))) in ({list}, {dict}):
            # pandas saves each column as an object, by the labels of its rows.
            size = len(set().union(*whole.values()) if dict in kinds else whole[min(whole)])
            limits.check(name, rows=size, columns=len(whole), cells=size * len(whole))
            return grid_of_columns(pd.DataFrame(whole) if dict in kinds else whole, name)
    elif len(records) == 1 and isinstance(whole, list):
        records = list(enumerate(whole, 1))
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
