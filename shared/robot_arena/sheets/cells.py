"""A column as its distinct values, so that a million rows cost one pass and a few parses."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robot_arena.sheets.headers import quoted
from robot_arena.sheets.limits import MAX_VALUE_CHARACTERS
from robot_arena.sheets.tables import Floats, Indices, Mask, TableError

NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?")
_NO_VALUE = re.compile(r"|na[nt]?|#?n/a|<na>|null|none|\\n|--?|[?\N{EN DASH}\N{EM DASH}]", re.I)
_INVISIBLE = dict.fromkeys(map(ord, "\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}\N{WORD JOINER}"))
_ESCAPED_FORMULA = re.compile(r"'+[=+\-@\t\r]")
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")
_SAMPLE = 20_000


class CellError(Exception):
    """What is wrong with a value, before its row is known. The text goes on from the value's.

    A cell that holds no value at all, such as a list, has one of these in its place.
    """


@dataclass(eq=False)
class Column:
    """One column. Row i holds `values[codes[i]]`, and is called row `rows[i]` in messages."""

    header: str
    cells: Any
    rows: "pd.Index[Any]"
    bad_rows: dict[int, tuple[str, str]] | None = None
    """If given, a bad cell's reason and message are recorded here, by i, in place of an error."""

    @property
    def name(self) -> str:
        """The header on one line."""
        return " ".join(self.header.split())

    @property
    def values(self) -> list[Any]:
        """The distinct values, with "" for an empty cell."""
        return self._distinct[1]

    @property
    def codes(self) -> Indices:
        return self._distinct[0]

    @cached_property
    def _distinct(self) -> tuple[Indices, list[Any]]:
        try:
            return _factorize(self.cells)
        except (TypeError, NotImplementedError):
            nested = CellError("holds a list or an object, not a single value.")
            return _numbered([c if pd.api.types.is_hashable(c) else nested for c in self.cells])

    @cached_property
    def is_numeric(self) -> bool:
        """Whether it holds only numbers, whose values need no look one by one."""
        if hasattr(self.cells, "dtype"):
            return self.cells.dtype.kind in "fiu"
        return {float, np.float64, int, type(None)}.issuperset(map(type, self.cells))

    @property
    def holds_names(self) -> bool:
        """Whether it has no list, object or long text."""
        return not any(map(_fault, self.values))

    @cached_property
    def numbers(self) -> Floats:
        """Each row's plain number, or NaN."""
        if self.is_numeric:
            return np.asarray(self.cells, float)
        return self.each(lambda v: v if type(v) is str and v.isdecimal() else number(v), float)

    @cached_property
    def sample(self) -> list[str]:
        """The first distinct values that are not empty, which show what kind of column it is."""
        return [text for text in map(plain_text, self.values[:300]) if not is_missing(text)]

    def having(self, test: Callable[[str], object]) -> Mask:
        """The rows that hold a word, or nothing, for which `test` is true."""
        found = [at for at, text in self._words.items() if test(text)]
        return np.isin(self.codes, found) if found else np.zeros(len(self.rows), bool)

    @cached_property
    def _words(self) -> dict[int, str]:
        values = enumerate(() if self.is_numeric else self.values)
        return {at: plain_text(v) for at, v in values if type(v) is str and not v.isdigit()}

    def each(self, function: Callable[[Any], Any], dtype: Any) -> NDArray[Any]:
        """`function` of each row's value."""
        return np.array([function(value) for value in self.values], dtype)[self.codes]

    def take(self, rows: Any) -> "Column":
        cells = np.fromiter(self.values, object)[self.codes[rows]]
        return Column(self.header, cells, self.rows[rows])

    def reject(self, bad: Mask, problem: str | Callable[[int], str], reason: str = "") -> None:
        """Raise for the first row of a mask. With a `reason`, `bad_rows` may record them all."""
        for row in map(int, np.flatnonzero(bad)):
            value = self.values[self.codes[row]]
            text = "" if isinstance(value, CellError) else clean_text(value)
            said = problem if isinstance(problem, str) else problem(row)
            message = " ".join(filter(None, (self.name, text and quoted(text), said)))
            if self.bad_rows is None or not reason:
                # A column that was gathered from many files has no rows.
                where = f"Row {self.rows[row]}:" if len(self.rows) else "The"
                raise TableError(f"{where} {message}")
            self.bad_rows.setdefault(row, (reason, message))

    def parsed(self, parse: Callable[[Any], Any], what: str, default: Any = "") -> list[Any]:
        """`parse` of each distinct value. A `CellError` rejects its rows, and gives `default`."""
        results, problems = [], {}
        for index, value in enumerate(self.values):
            try:
                if fault := _fault(value, is_text=what == "text"):
                    raise CellError(fault)
                results.append(parse(value))
            except CellError as error:
                results.append(default)
                problems[index] = str(error)
        if problems:
            bad = np.isin(self.codes, list(problems))
            self.reject(bad, lambda row: problems[self.codes[row]], f"unreadable {what}")
        return results

    def read(self, parse: Callable[[Any], Any], what: str, default: Any) -> NDArray[Any]:
        """The same for each row, as an array of the type of `default`."""
        return np.array(self.parsed(parse, what, default), type(default))[self.codes]

    def texts(self, tidy: Callable[[Any], str] | None = None) -> list[str]:
        """Each row's free text, of any length: by `clean_text`, unless `tidy` is given."""
        texts = self.parsed(tidy or clean_text, "text")
        return [texts[code] for code in self.codes]


def _fault(value: object, is_text: bool = False) -> str:
    if isinstance(value, str) and len(value) > MAX_VALUE_CHARACTERS and not is_text:
        return f"is over the limit of {MAX_VALUE_CHARACTERS:,} characters."
    return str(value) if isinstance(value, CellError) else ""


def _factorize(column: Any) -> tuple[Indices, list[Any]]:
    """As `pandas.factorize`, which for Python's strings is slower than these two ways."""
    if isinstance(column, np.ndarray | pd.Series) and column.dtype == object:
        column = np.asarray(column)
    elif hasattr(column, "dtype"):
        codes, distinct = pd.factorize(column)
        return np.where(codes < 0, len(distinct), codes), distinct.tolist() + [""] * (-1 in codes)
    if len(set(map(id, islice(column, _SAMPLE)))) > _SAMPLE // 2:
        return _numbered(column)
    # A repeated name is mostly one object, and an object array is a run of their addresses.
    if not isinstance(column, np.ndarray):
        column = np.fromiter(column, dtype=object, count=len(column))
    codes, objects = pd.factorize(np.frombuffer(column.tobytes(), np.intp), size_hint=_SAMPLE)
    first_rows = np.searchsorted(np.maximum.accumulate(codes), np.arange(len(objects)))
    merged, values = _numbered(column[first_rows])
    return (codes if len(values) == len(objects) else merged[codes]), values


def _numbered(cells: Any) -> tuple[Indices, list[Any]]:
    places: defaultdict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(places.__getitem__, cells), dtype=np.intp, count=len(cells))
    return codes, ["" if type(c) is not str and pd.isna(c) is True else c for c in places]


def clean_text(value: object) -> str:
    """Trim a cell, and take off the apostrophe that keeps it from being a formula."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # pandas turns a column of whole numbers into floats at the first gap
    text = str(value).translate(_INVISIBLE).strip()
    if _ESCAPED_FORMULA.match(text):
        text = text[1:]
    return " ".join(unicodedata.normalize("NFC", text).split())


def plain_text(value: object) -> str:
    """For numbers, dates and keywords, in which full-width characters mean the ordinary ones."""
    return unicodedata.normalize("NFKC", clean_text(value))


def name_key(text: str) -> str:
    key = unicodedata.normalize("NFKC", text).casefold()
    return key.rstrip(".") or key


def cell_key(value: object) -> str:
    """What is equal for a cell's spellings, such as `Tie.` and `tie`, or `07` and `7.0`."""
    found = number(value)
    return name_key(clean_text(value)) if found is None else clean_text(found)


def number(value: object) -> float | None:
    """The value of a plain number with a decimal point or comma, or else None."""
    text = plain_text(value)
    return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else None


def is_missing(text: str) -> bool:
    """For numbers and dates only: `NA` and `null` are good names."""
    return bool(_NO_VALUE.fullmatch(text))


def merge_names(warnings: list[str], *columns: Column) -> tuple[tuple[str, ...], list[Indices]]:
    """Number the names in `columns`, with -1 for an empty cell, and warn of merged spellings.

    Spellings that differ only in case, width or a final full stop are one name, the commonest.
    """
    texts = {column: column.parsed(_name, "name") for column in columns}
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for column, own in texts.items():
        for text, rows in zip(own, np.bincount(column.codes), strict=True):
            spellings[name_key(text)][text] += rows
    spellings.pop("", None)
    if mixed := [sorted(uses)[:3] for uses in spellings.values() if len(uses) > 1]:
        examples = "; ".join(" = ".join(map(quoted, each)) for each in mixed[:3])
        warnings.append(f"These spellings were read as one name: {examples}.")
    names = sorted(
        max(uses, key=lambda text: (uses[text], -len(text), text.isascii(), text))
        for uses in spellings.values()
    )
    place = {name_key(name): index for index, name in enumerate(names)} | {"": -1}
    indices = [np.array([place[name_key(t)] for t in texts[c]], np.intp)[c.codes] for c in columns]
    return tuple(names), indices


def _name(value: object) -> str:
    if _HALF_A_CHARACTER.search(text := clean_text(value)):
        raise CellError("holds half of a Unicode character.")
    return text
