"""Scores, counts and yes-or-no answers, from however they were written."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from robot_arena.sheets.cells import CellError, Column, is_missing, name_key, plain_text
from robot_arena.sheets.headers import is_percent
from robot_arena.sheets.limits import MAX_ROWS
from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.tables import Indices, TableError

_NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?")
_SCORE = re.compile(rf"({_NUMBER.pattern}) ?(?:(%)|/ ?({_NUMBER.pattern}))?")
FRACTION = re.compile(r"(\d{1,7}) ?(?:/|of|out of) ?(\d{1,7})(?: ?\([\d.,]+ ?%\))?")
_ROUNDING = 1e-9
_YES = "yes y true t success succeeded successful pass passed ok ✓ ✔ ✔️ ✅ ☑"
_NO = "no n false f fail failed failure unsuccessful ✗ ✘ ❌ ☐"

YES_NO = dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)
Floats = NDArray[np.float64]


def number(value: object) -> float | None:
    """The value of a plain number with a decimal point or comma, or else None."""
    text = plain_text(value)
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def yes_or_no(value: object) -> bool | None:
    """None if the cell says neither."""
    found = YES_NO.get(name_key(plain_text(value)), number(value))
    return bool(found) if found in (0, 1) else None


def is_score(text: str) -> bool:
    """Whether a cell has the form of a score, in range or not."""
    return name_key(text) in YES_NO or bool(_SCORE.fullmatch(text) or FRACTION.fullmatch(text))


def form_of(*columns: Column) -> Literal["flags", "fractions", "counts", "numbers", "words"]:
    """The narrowest kind of value that the columns hold. Flags are yes or no, and 1 or 0."""
    texts = {text for column in columns for text in column.sample}
    if all(yes_or_no(text) is not None for text in texts):
        return "flags"
    if all(map(FRACTION.fullmatch, texts)):
        return "fractions"
    if all(found is not None and found % 1 == 0 for found in map(number, texts)):
        return "counts"
    return "numbers" if all(map(is_score, texts)) else "words"


def counts_rows(column: Column) -> bool:
    """Whether a column numbers the rows, perhaps starting again for each task or policy."""
    found = column.spread([number(value) for value in column.values], float)
    goes_on = np.isin(np.diff(found), (0, 1)) | (found[1:] == found[0])
    return len(column.values) > 2 and bool(goes_on.all())


def read_flags(column: Column, words: Mapping[str, float] | None = None) -> Floats:
    """1 for yes, 0 for no and NaN if empty. `words` adds to the usual ones."""

    def flag(value: object) -> float:
        text = name_key(plain_text(value))
        if (found := (words or {}).get(text, yes_or_no(text))) is None and not is_missing(text):
            raise CellError("is not yes or no.")
        return np.nan if found is None else found

    return column.spread(column.parsed(flag, "yes or no", np.nan), np.float64)


def read_counts(column: Column, empty: int | None = None) -> Indices:
    """Whole numbers from 0. An empty cell is refused, unless `empty` gives its value."""

    def count(value: object) -> int:
        text = plain_text(value)
        if empty is not None and not text.strip("-\N{EN DASH}\N{EM DASH}"):
            return empty
        if re.fullmatch(r"[1-9]\d{0,2}(,000|\.000)", text):
            raise CellError("could be thousands or units. Write the number with digits only.")
        found = 1 if value is True else 0 if value is False else number(text)
        if found is None or not 0 <= found <= MAX_ROWS or found % 1:
            raise CellError(f"is not a whole number from 0 to {MAX_ROWS:,}.")
        return int(found)

    return column.spread(column.parsed(count, "count", 0), np.intp)


def read_scores(
    columns: Sequence[Column],
    options: ReadOptions = DEFAULTS,
    words: Mapping[str, float] | None = None,
) -> Floats:
    """An array (rows, columns) from 0 to 1, NaN if empty. `words` gives scores by `name_key`."""
    in_percent = [column for column in columns if is_percent(column.header)]
    if options.progress_scale or not _are_percentages(in_percent):
        in_percent = []
    scales = [100 if column in in_percent else options.progress_scale for column in columns]
    scores = [_scores(*each, words or {}) for each in zip(columns, scales, strict=True)]
    read = np.array(scores, dtype=np.float64).T
    if not (unread := read < 0).any():
        return read
    # On another scale, the rows that score 0 or 1 would pass and the rest be left: a biased sample.
    if unread.sum() > max(1, (read > 0).sum()) and (bad_rows := columns[0].bad_rows):
        first = bad_rows[int(np.argmax(unread.any(axis=1)))]
        raise TableError(f"Most scores cannot be read. The first: {first.detail}")
    return np.where(unread, np.nan, read)


def _are_percentages(columns: Sequence[Column]) -> bool:
    """Under a header with %, a program may still save 80% as 0.8, so the values decide."""
    plain = [(n, c, i) for c in columns for i, v in enumerate(c.values) if (n := number(v))]
    if any(value > 1 + _ROUNDING for value, _, _ in plain):
        return True
    if plain and any(str(value).endswith("%") for column in columns for value in column.values):
        _, column, index = plain[0]
        column.refuse(
            column.first_row(index),
            "could be out of 1 or out of 100. Say which with --progress-scale 1 or 100.",
        )
    return False


def _scores(column: Column, scale: float | None, words: Mapping[str, float]) -> Floats:
    """-1 marks a cell that was recorded as bad."""
    if not words and (plain := _plain_numbers(column.cells)) is not None:
        plain = plain / (scale or 1)
        if not ((plain < 0) | (plain > 1)).any():
            return plain
    top = max((number(text) or 0 for text in column.sample), default=0)
    likely = next((each for each in (2, 3, 4, 5, 10) if each >= top and top % 1 == 0), 100)
    parse = partial(_fraction, scale=scale, words=words, likely_scale=likely)
    return column.spread(column.parsed(parse, "progress", -1.0), np.float64)


def _plain_numbers(cells: Any) -> Floats | None:
    """Measured scores are all distinct, so numeric columns skip the parsing of each value."""
    if isinstance(cells, list | tuple):
        if not set(map(type, cells)) <= {float, np.float64, type(None)}:
            return None
    elif getattr(getattr(cells, "dtype", None), "kind", "O") not in "fiu":
        return None
    return np.asarray(cells, dtype=np.float64)


def _fraction(
    value: object, scale: float | None, words: Mapping[str, float], likely_scale: int
) -> float:
    text = plain_text(value)
    if words and name_key(text) in words:
        return words[name_key(text)]
    if is_missing(text):
        return np.nan
    if not (score := _SCORE.fullmatch(text)):
        raise CellError("is not a number. Write progress as 0.8 or 80%, or leave it empty.")
    out_of = 100.0 if score[2] else float(score[3].replace(",", ".")) if score[3] else scale
    fraction = float(score[1].replace(",", ".")) / (out_of or 1.0)
    if out_of is None and fraction > 1 + _ROUNDING:
        raise CellError(
            f"is above 1. Is progress out of 1 or out of {likely_scale}? Correct the cell, or say"
            f" what a finished task scores, such as --progress-scale {likely_scale}."
        )
    if out_of == 0 or not -_ROUNDING <= fraction <= 1 + _ROUNDING:
        raise CellError(f"is not between 0 and {1 if out_of is None else out_of:g}.")
    return min(max(fraction, 0.0), 1.0)
