"""A column as its distinct values, so that a million rows cost one pass and a few parses."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robot_arena.sheets.headers import quoted
from robot_arena.sheets.limits import MAX_VALUE_CHARACTERS
from robot_arena.sheets.tables import Indices, TableError

_NO_VALUE = frozenset(
    ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "--", "?")
) | {"\N{EN DASH}", "\N{EM DASH}"}
_INVISIBLE = dict.fromkeys(map(ord, "\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}\N{WORD JOINER}"))
_ESCAPED_FORMULA = re.compile(r"'+[=+\-@\t\r]")
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")
_SAMPLE = 20_000
_NESTED = object()

Mask = NDArray[np.bool_]


class CellError(Exception):
    """What is wrong with a value, before its row is known. The text goes on from the value's."""


class UnsavedFormula(str):
    """The place, such as D2, of a workbook's formula that was saved without its result."""


class BadRow(NamedTuple):
    reason: str
    detail: str


@dataclass(eq=False)
class Column:
    """One column. Row i holds `values[codes[i]]`, and is called row `rows[i]` in messages.

    A bad cell raises `TableError`, unless there is a `bad_rows` to record it in, by i.
    """

    header: str
    cells: Any
    rows: "pd.Index[Any]"
    bad_rows: dict[int, BadRow] | None = None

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
            codes, values = _factorize(self.cells)
        except (TypeError, NotImplementedError):  # lists or objects, which `parsed` rejects
            hashable = pd.api.types.is_hashable
            codes, values = _number([cell if hashable(cell) else _NESTED for cell in self.cells])
        if len(codes) and codes.min() < 0:
            codes = np.where(codes < 0, len(values), codes)
            values.append("")
        return codes, values

    @property
    def is_numeric(self) -> bool:
        """Whether it is an array of numbers, whose values need no look one by one."""
        return getattr(getattr(self.cells, "dtype", None), "kind", "O") in "fiu"

    @property
    def may_hold_names(self) -> bool:
        """Whether it has no list, object or long text."""
        return all(v is not _NESTED and len(str(v)) <= MAX_VALUE_CHARACTERS for v in self.values)

    @cached_property
    def sample(self) -> list[str]:
        """The first distinct values that are not empty, which show what kind of column it is."""
        return [text for text in map(plain_text, self.values[:300]) if not is_missing(text)]

    def having(self, test: Callable[[str], object]) -> Mask:
        """The rows that hold a word, or nothing, for which `test` is true."""
        found = [at for at in self._words if test(plain_text(self.values[at]))]
        return np.isin(self.codes, found) if found else np.zeros(len(self.rows), bool)

    @cached_property
    def _words(self) -> list[int]:
        values = () if self.is_numeric else self.values
        return [at for at, value in enumerate(values) if type(value) is str and not value.isdigit()]

    def take(self, rows: Any) -> "Column":
        cells = np.fromiter(self.values, object)[self.codes[rows]]
        return Column(self.header, cells, self.rows[rows])

    def first_row(self, value: int) -> int:
        return int(np.argmax(self.codes == value))

    def refuse(self, row: int, problem: str) -> NoReturn:
        """Raise for the whole table, citing one row."""
        where = f"Row {self.rows[row]}:" if len(self.rows) else "The"  # gathered from many files
        raise TableError(f"{where} {self._described(row, problem)}")

    def reject(self, bad: Mask, reason: str, problem: Callable[[int], str]) -> None:
        """Raise for the first row of a mask, or record all of them in `bad_rows`."""
        for row in map(int, np.flatnonzero(bad)):
            if self.bad_rows is None:
                self.refuse(row, problem(row))
            self.bad_rows.setdefault(row, BadRow(reason, self._described(row, problem(row))))

    def parsed(
        self,
        parse: Callable[[Any], Any],
        what: str = "value",
        default: Any = None,
        longest: int | None = MAX_VALUE_CHARACTERS,
    ) -> list[Any]:
        """`parse` of each distinct value. A `CellError` rejects its rows, and gives `default`."""
        results, problems = [], {}
        for index, value in enumerate(self.values):
            try:
                results.append(parse(_single(value, longest)))
            except CellError as error:
                results.append(default)
                problems[index] = str(error)
                if self.bad_rows is None:
                    break
        if problems:
            bad = np.isin(self.codes, list(problems))
            self.reject(bad, f"unreadable {what}", lambda row: problems[self.codes[row]])
        return results

    def texts(self, tidy: Callable[[Any], str] | None = None) -> list[str]:
        """Each row's free text, of any length: by `clean_text`, unless `tidy` is given."""
        texts = self.parsed(tidy or clean_text, "text", "", longest=None)
        return [texts[code] for code in self.codes]

    def spread(self, per_value: Any, dtype: Any) -> NDArray[Any]:
        """One entry a row, from one a distinct value."""
        result: NDArray[Any] = np.asarray(per_value, dtype=dtype).take(self.codes)
        return result

    def _described(self, row: int, problem: str) -> str:
        value = self.values[self.codes[row]]
        hidden = value is _NESTED or isinstance(value, UnsavedFormula)
        text = "" if hidden else clean_text(value)
        return " ".join(filter(None, (self.name, text and quoted(text), problem)))


def _single(value: Any, longest: int | None) -> Any:
    if value is _NESTED:
        raise CellError("holds a list or an object, not a single value.")
    if isinstance(value, UnsavedFormula):
        raise CellError(
            f"(cell {value}) holds a formula with no saved result. Open the workbook in a"
            " spreadsheet program and save it again."
        )
    if longest and isinstance(value, str) and len(value) > longest:
        raise CellError(f"is over the limit of {longest:,} characters.")
    return value


def _factorize(column: Any) -> tuple[Indices, list[Any]]:
    """As `pandas.factorize`, which for text is slower than these two ways."""
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, pd.StringDtype) and dtype.storage == "python":
        column = np.asarray(column)
    elif dtype is not None and dtype.kind in "OUT" and isinstance(dtype, np.dtype):
        column = np.asarray(column) if dtype.kind == "O" else column.tolist()
    elif dtype is not None:
        codes, distinct = pd.factorize(column)
        return codes, distinct.tolist()
    if len(set(map(id, islice(column, _SAMPLE)))) > _SAMPLE // 2:
        return _number(column)
    # A repeated name is mostly one object, and an object array is a run of their addresses.
    if not isinstance(column, np.ndarray):
        column = np.fromiter(column, dtype=object, count=len(column))
    codes, objects = pd.factorize(np.frombuffer(column.tobytes(), np.intp), size_hint=_SAMPLE)
    # Objects are numbered as they first appear, so a short head usually holds them all.
    head = codes[:_SAMPLE] if codes[:_SAMPLE].max(initial=-1) == len(objects) - 1 else codes
    first_rows = np.searchsorted(np.maximum.accumulate(head), np.arange(len(objects)))
    merged, values = _number(column[first_rows])
    return (codes if len(values) == len(objects) else merged[codes]), values


def _number(cells: Any) -> tuple[Indices, list[Any]]:
    places: defaultdict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(places.__getitem__, cells), dtype=np.intp, count=len(cells))
    return codes, ["" if type(cell) is not str and _is_null(cell) else cell for cell in places]


def _is_null(cell: Any) -> bool:
    return pd.api.types.is_scalar(cell) and bool(pd.isna(cell))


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


def is_missing(text: str) -> bool:
    """For numbers and dates only: `NA` and `null` are good names."""
    return text.casefold() in _NO_VALUE


def merge_names(*columns: Column) -> tuple[tuple[str, ...], list[Indices], list[str]]:
    """Number the names in `columns`, with -1 for an empty cell, and warn of merged spellings.

    Spellings that differ only in case, width or a final full stop are one name, the commonest.
    """
    texts = [column.parsed(_name, "name", "") for column in columns]
    spellings: dict[str, dict[str, int]] = {}
    for column in texts:
        for text in filter(None, column):
            spellings.setdefault(name_key(text), {})[text] = 0
    mixed = [uses for uses in spellings.values() if len(uses) > 1]
    if mixed:
        for cells, column in zip(columns, texts, strict=True):
            for text, rows in zip(column, np.bincount(cells.codes), strict=True):
                if text:
                    spellings[name_key(text)][text] += int(rows)
    names = sorted(map(_usual, spellings.values()))
    place = {name_key(name): index for index, name in enumerate(names)}
    indices = [
        cells.spread([place.get(name_key(text), -1) for text in column], np.intp)
        for cells, column in zip(columns, texts, strict=True)
    ]
    warnings = []
    if mixed:
        examples = "; ".join(" = ".join(map(quoted, sorted(uses)[:3])) for uses in mixed[:3])
        warnings.append(f"These spellings were read as one name: {examples}.")
    return tuple(names), indices, warnings


def _name(value: object) -> str:
    if _HALF_A_CHARACTER.search(text := clean_text(value)):
        raise CellError("holds half of a Unicode character.")
    return text


def _usual(uses: dict[str, int]) -> str:
    return max(uses, key=lambda text: (uses[text], -len(text), text.isascii(), text))
