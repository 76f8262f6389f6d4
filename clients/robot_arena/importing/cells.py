"""Values from a dump or the data set, read by `sheets`. A bad one spoils only its own session."""

from collections.abc import Mapping, Sequence

import pandas as pd

from robot_arena.importing.drafts import Draft
from robot_arena.importing.tally import Unusable
from robot_arena.sheets import ReadOptions
from robot_arena.sheets.cells import BadRow, Column, clean_text, is_missing, name_key
from robot_arena.sheets.dates import read_dates
from robot_arena.sheets.headers import quoted
from robot_arena.sheets.numbers import number, read_scores, yes_or_no

SESSION = {
    "organization": "evaluation_location",
    "evaluator": "evaluator_name",
    "created_at": "session_creation_timestamp",
    "closed_at": "session_completion_timestamp",
}
EPISODE = {
    "policy": "policy_name",
    "progress": "partial_success",
    "success": "binary_success",
    "steps": "duration",
    "camera": "third_person_camera_type",
}


def prose(cell: object) -> str:
    """An instruction or feedback, with its own lines and spacing."""
    if isinstance(cell, dict | list):
        raise Unusable("a list or an object where one value belongs")
    return "" if cell is None else str(cell).replace("\r\n", "\n").strip()


def word(cell: object) -> str:
    return clean_text(cell) if prose(cell) else ""


def flag(cell: object) -> bool | None:
    return yes_or_no(word(cell))


def official(record: Mapping[str, object], names: Mapping[str, str]) -> dict[str, object]:
    """The fields of the official server's record, under our names."""
    return {ours: record.get(theirs) for ours, theirs in names.items()}


def steps(duration: object) -> int | None:
    """The official client reports one less than the steps taken."""
    found = number(word(duration))
    return int(found) + 1 if found is not None and 0 <= found < 1e7 and not found % 1 else None


def camera(cell: object) -> str | None:
    side = word(cell).lower().removesuffix("_image")
    return side if side in ("left", "right") else None


def preference(cell: object) -> str | None:
    text = word(cell)
    if is_missing(text):
        return None
    if (verdict := name_key(text).upper()) not in ("A", "B", "TIE"):
        raise Unusable("the preference is not A, B or TIE", quoted(text))
    return verdict


def read_times_and_scores(drafts: Sequence[Draft], header: str, options: ReadOptions) -> None:
    """Replace these cells by their values. They share one date order and one scale."""
    times = [(draft.cells, key) for draft in drafts for key in ("created_at", "closed_at")]
    scores = [(episode.cells, "progress") for draft in drafts for episode in draft.episodes]
    for name, places in (("time", times), (header, scores)):
        bad: dict[int, BadRow] = {}
        # True equals 1 as a key, so only text keeps the two apart.
        texts = [c if isinstance(c, dict | list) else prose(c) for c in (x[k] for x, k in places)]
        column = Column(name, texts, pd.RangeIndex(0), bad)
        read = read_dates(column, options) if places is times else read_scores([column], options)
        for at, ((own, key), value) in enumerate(zip(places, read.ravel().tolist(), strict=True)):
            own[key] = Unusable(*bad[at]) if at in bad else None if pd.isna(value) else value
