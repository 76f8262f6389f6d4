"""Scores, counts and yes-or-no answers, from however they were written."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from robot_arena.sheets.cells import NUMBER, CellError, Column, cell_key, is_missing, number
from robot_arena.sheets.headers import PERCENT
from robot_arena.sheets.limits import LIMITS
from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.tables import Floats, Indices, TableError

_SCORE = re.compile(rf"({NUMBER.pattern}) ?(?:(%)|/ ?({NUMBER.pattern}))?")
FRACTION = re.compile(r"(\d{1,7}) ?(?:/|of|out of) ?(\d{1,7})(?: ?\([\d.,]+ ?%\))?")
_ROUNDING = 1e-9
_YES = "yes y true t success succeeded successful pass passed ok ✓ ✔ ✔️ ✅ ☑"
_NO = "no n false f fail failed failure unsuccessful ✗ ✘ ❌ ☐"
YES_NO = dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)


def yes_or_no(value: object) -> bool | None:
    """None if the cell says neither."""
    found = YES_NO.get(cell_key(value), number(value))
    return bool(found) if found in (0, 1) else None


def is_score(text: str) -> bool:
    """Whether a cell has the form of a score, in range or not."""
    return bool(_SCORE.fullmatch(text) or FRACTION.fullmatch(text)) or cell_key(text) in YES_NO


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


def read_flags(column: Column, words: Mapping[str, float]) -> Floats:
    """1 for yes, 0 for no and NaN if empty. `words` adds to the usual ones."""

    def flag(value: object) -> float | None:
        text = cell_key(value)
        if (found := words.get(text, yes_or_no(text))) is None and not is_missing(text):
            raise CellError("is not yes or no.")
        return found

    return column.read(flag, "yes or no", np.nan)


def read_counts(column: Column, empty: int | None = None) -> Indices:
    """Whole numbers from 0. An empty cell is refused, unless `empty` gives its value."""

    def count(value: object) -> int:
        if empty is not None and not cell_key(value).strip("-\N{EN DASH}\N{EM DASH}"):
            return empty
        if re.fullmatch(r"[1-9]\d{0,2}(,000|\.000)", str(value).strip()):
            raise CellError("could be thousands or units. Write the number with digits only.")
        found = value if isinstance(value, bool) else number(value)
        if found is None or not 0 <= found <= LIMITS["rows"] or found % 1:
            raise CellError(f"is not a whole number from 0 to {LIMITS['rows']:,}.")
        return int(found)

    return column.read(count, "count", 0)


def read_scores(
    columns: Sequence[Column],
    options: ReadOptions = DEFAULTS,
    words: Mapping[str, float] | None = None,
) -> Floats:
    """An array (rows, columns) from 0 to 1, NaN if empty. `words` gives scores by `cell_key`."""
    # Under a header with %, a program may still save 80% as 0.8, so the values decide.
    in_percent = [c for c in columns if PERCENT.search(c.header) and not options.progress_scale]
    if not any((column.numbers > 1 + _ROUNDING).any() for column in in_percent):
        if any(text.endswith("%") for column in in_percent for text in column.sample):
            problem = "could be out of 1 or out of 100. Say which with --progress-scale 1 or 100."
            for column in in_percent:
                column.reject(column.numbers > 0, problem)
        in_percent = []
    scales = {c: 100 if c in in_percent else options.progress_scale for c in columns}
    read = np.array([_scores(c, scales[c], words or {}) for c in columns], float).T
    if not (unread := read < 0).any():
        return read
    # On another scale, the rows that score 0 or 1 would pass and the rest be left: a biased sample.
    if unread.sum() > max(1, (read > 0).sum()) and (bad_rows := columns[0].bad_rows):
        _, first = bad_rows[int(np.argmax(unread.any(axis=1)))]
        raise TableError(f"Most scores cannot be read. The first: {first}")
    return np.where(unread, np.nan, read)


def _scores(column: Column, scale: float | None, words: Mapping[str, float]) -> Floats:
    """-1 marks a cell that was recorded as bad."""
    if column.is_numeric and not words:  # measured scores are all distinct, and slow to parse
        plain = column.numbers / (scale or 1)
        if not ((plain < 0) | (plain > 1)).any():
            return plain
    top = max((number(text) or 0 for text in column.sample), default=0)
    likely = next((each for each in (2, 3, 4, 5, 10) if each >= top and top % 1 == 0), 100)

    def fraction(value: object) -> float:
        if (text := cell_key(value)) in words or is_missing(text):
            return words.get(text, np.nan)
        if not (score := _SCORE.fullmatch(text)):
            raise CellError("is not a number. Write progress as 0.8 or 80%, or leave it empty.")
        out_of = 100.0 if score[2] else number(score[3]) if score[3] else scale
        share = float(score[1].replace(",", ".")) / (out_of or 1.0)
        if out_of is None and share > 1 + _ROUNDING:
            raise CellError(
                f"is above 1. Is progress out of 1 or out of {likely}? Correct the cell, or say"
                f" what a finished task scores, such as --progress-scale {likely}."
            )
        if out_of == 0 or not -_ROUNDING <= share <= 1 + _ROUNDING:
            raise CellError(f"is not between 0 and {1 if out_of is None else out_of:g}.")
        return min(max(share, 0.0), 1.0)

    return column.read(fraction, "progress", -1.0)


def codes_of(options: ReadOptions) -> dict[str, float]:
    """What each code of --success is worth."""
    codes = {}
    for code, _, worth in (entry.partition("=") for entry in (options.success or "").split(",")):
        if (score := number(worth or 1)) is None or not 0 <= score <= 1:
            raise TableError("--success takes codes, or scores from 0 to 1: S,P=0.5.")
        codes[cell_key(code)] = score
    return {code: score for code, score in codes.items() if code}
