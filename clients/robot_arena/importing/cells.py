"""Values from a dump or the data set, read by `sheets`. A bad one spoils only its own session."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from robot_arena.importing.drafts import Draft
from robot_arena.importing.tally import Unusable
from robot_arena.sheets import ReadOptions, clean_text
from robot_arena.sheets.cells import BadRow, Column, is_missing, name_key
from robot_arena.sheets.dates import read_dates
from robot_arena.sheets.headers import quoted
from robot_arena.sheets.numbers import number, read_scores, yes_or_no


def prose(cell: object) -> str:
    """An instruction or feedback, with its own lines and spacing."""
    if isinstance(cell, dict | list):
        raise Unusable("a list or an object where one value belongs")
    return "" if cell is None else str(cell).replace("\r\n", "\n").strip()


def word(cell: object) -> str:
    return clean_text(cell) if prose(cell) else ""


def flag(cell: object) -> bool | None:
    return yes_or_no(word(cell))


def steps(duration: object) -> int | None:
    """The official client reports one less than the steps taken."""
    found = number(word(duration))
    return int(found) + 1 if found is not None and 0 <= found < 1e7 and not found % 1 else None


def preference(cell: object) -> str | None:
    text = word(cell)
    if is_missing(text):
        return None
    if (verdict := name_key(text).upper()) not in ("A", "B", "TIE"):
        raise Unusable("the preference is not A, B or TIE", quoted(text))
    return verdict


def read_times_and_scores(drafts: Sequence[Draft], header: str, options: ReadOptions) -> None:
    """Replace these cells by their values. They share one date order and one scale."""
    column, bad = _column("time", [c for d in drafts for c in (d.created_at, d.closed_at)])
    times = read_dates(column, options).tolist()
    values = iter(Unusable(*bad[at]) if at in bad else time for at, time in enumerate(times))
    for draft in drafts:
        draft.created_at, draft.closed_at = next(values), next(values)
    episodes = [episode for draft in drafts for episode in draft.episodes]
    column, bad = _column(header, [episode.progress for episode in episodes])
    for at, (score,) in enumerate(read_scores([column], options).tolist()):
        episodes[at].progress = (
            Unusable(*bad[at]) if at in bad else None if np.isnan(score) else score
        )


def _column(header: str, cells: Sequence[object]) -> tuple[Column, dict[int, BadRow]]:
    # True equals 1 as a key, so only text keeps the two apart.
    texts = [cell if isinstance(cell, dict | list) else prose(cell) for cell in cells]
    bad: dict[int, BadRow] = {}
    return Column(header, texts, pd.RangeIndex(0), bad), bad
