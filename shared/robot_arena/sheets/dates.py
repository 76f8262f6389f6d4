"""Dates and times, from however they were written to UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
from dateutil import parser
from numpy.typing import NDArray

from robot_arena.sheets.cells import CellError, Column, is_missing, number, plain_text
from robot_arena.sheets.options import DEFAULTS, ReadOptions

_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d{1,2})[/.-] ?(\d{1,2})[/.-] ?(?:\d{4}|\d{2})(?!\d)")
_ZONE_THEN_OFFSET = re.compile(r"(?:UTC|GMT) ?(?=[+-]\d)", re.IGNORECASE)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_DEFAULTS = datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC)


def read_dates(column: Column, options: ReadOptions = DEFAULTS) -> NDArray[np.datetime64]:
    """UTC `datetime64[us]`, NaT if empty. A time with no zone is UTC."""
    if hasattr(column.cells, "dtype") and column.cells.dtype.kind == "M":
        typed: pd.DatetimeIndex = pd.to_datetime(pd.Index(column.cells), utc=True)
        return np.asarray(typed.to_numpy("datetime64[us]"))
    try:
        # Exports hold a distinct ISO time in every row, which this reads ten times as fast.
        times = [v if isinstance(v, datetime) else datetime.fromisoformat(v) for v in column.values]
    except (TypeError, ValueError):
        day_first = options.date_order == "dmy" if options.date_order else _is_day_first(column)
        times = column.parsed(lambda value: _time(plain_text(value), day_first), "time", None)
    return pd.to_datetime(times, utc=True).to_numpy("datetime64[us]")[column.codes]


def _is_day_first(column: Column) -> bool:
    """Dates such as 15/04/2025 settle the order of the whole column."""
    found = [_DAY_AND_MONTH.search(str(value)) for value in column.values]
    first, second = np.array([each.groups() if each else (0, 0) for each in found], int).T
    if not (votes := (first > 12).sum() - (second > 12).sum()):
        unsettled = (first != second) & (np.maximum(first, second) <= 12)
        problem = "could have the day or the month first. Say which with --date-order dmy or mdy."
        column.reject(unsettled[column.codes], problem)
    return bool(votes > 0)


def _time(text: str, day_first: bool) -> datetime | None:
    if is_missing(text):
        return None
    if (count := number(text)) is not None and len(text.partition(".")[0]) not in (8, 14):
        # The ranges of a spreadsheet's days and of Unix seconds and finer units do not overlap.
        if 30_000 <= count < 80_000:
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(count * 86_400))
        for per_second in (1, 1e3, 1e6, 1e9):
            if 4e8 <= count / per_second < 5e9:
                return datetime.fromtimestamp(count / per_second, UTC)
    elif time := _written_time(text, day_first):
        return time
    raise CellError("is not a date. Write it as 2025-04-15 or 2025-04-15T18:21:45Z.")


def _written_time(text: str, day_first: bool) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    numeric = _DAY_AND_MONTH.search(text)
    if numeric and int(numeric[2 if day_first else 1]) > 12:
        order = "day" if day_first else "month"
        raise CellError(f"is not a date with the {order} first, as the column is being read.")
    # dateutil reads UTC+2 as two hours behind, and fills in whatever part of a date is missing.
    text, swapped = _ZONE_THEN_OFFSET.sub("", text), day_first and bool(numeric)
    with suppress(ValueError, ArithmeticError):
        read = {parser.parse(text, default=d, dayfirst=swapped, tzinfos=_offset) for d in _DEFAULTS}
        return read.pop() if len(read) == 1 else None
    return None


def _offset(zone: str | None, seconds: int | None) -> int:
    if zone and seconds is None:
        raise CellError(f"has the zone {zone}, which is not unique. Write an offset: -07:00.")
    return seconds or 0
