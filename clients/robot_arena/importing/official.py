"""The official server's records, which a dump and the public data set both hold."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from robot_arena.importing.drafts import Draft
from robot_arena.importing.tally import Unusable
from robot_arena.sheets import ReadOptions
from robot_arena.sheets.cells import Column, clean_text, merge_names, number
from robot_arena.sheets.dates import read_dates
from robot_arena.sheets.numbers import read_scores, yes_or_no


def prose(cell: object) -> str:
    """An instruction or feedback, with its own lines and spacing."""
    if isinstance(cell, dict | list):
        raise Unusable("a list or an object where one value belongs")
    return "" if cell is None else str(cell).replace("\r\n", "\n").strip()


def word(cell: object) -> str:
    return clean_text(prose(cell))


def session_cells(record: Mapping[str, object]) -> dict[str, Any]:
    return {
        "organization": word(record.get("evaluation_location")),
        "evaluator": word(record.get("evaluator_name")),
        "created_at": prose(record.get("session_creation_timestamp")),
        "closed_at": prose(record.get("session_completion_timestamp")),
    }


def episode_draft(where: str, label: str, record: Mapping[str, object]) -> Draft:
    duration = number(record.get("duration"))
    is_steps = duration is not None and 0 <= duration < 1e7 and not duration % 1
    camera = str(record.get("third_person_camera_type")).strip().lower().removesuffix("_image")
    cells = {
        "label": label,
        "policy": word(record.get("policy_name")),
        "progress": record.get("partial_success"),
        "success": yes_or_no(record.get("binary_success")),
        # The official client reports one less than the steps taken.
        "steps": int(duration or 0) + 1 if is_steps else None,
        "camera": camera if camera in ("left", "right") else None,
    }
    return Draft(where, cells)


def read_together(drafts: Sequence[Draft], header: str, options: ReadOptions) -> None:
    """Read the cells that share one order of dates, one scale, or one spelling of each policy."""
    episodes = [episode.cells for draft in drafts for episode in draft.episodes]
    times = [(draft.cells, key) for draft in drafts for key in ("created_at", "closed_at")]
    scores = [(cells, "progress") for cells in episodes]
    for name, places in (("time", times), (header, scores)):
        bad: dict[int, tuple[str, str]] = {}
        column = Column(name, [cells[key] or "" for cells, key in places], pd.RangeIndex(0), bad)
        read = read_dates(column, options) if places is times else read_scores([column], options)
        for at, ((own, key), value) in enumerate(zip(places, read.ravel().tolist(), strict=True)):
            own[key] = Unusable(*bad[at]) if at in bad else None if pd.isna(value) else value
    # The arena keeps the first spelling that it sees, so send only the commonest.
    places = [(draft.cells, key) for draft in drafts for key in ("policy_a", "policy_b")]
    places += [(cells, "policy") for cells in episodes]
    column = Column("policy", [cells[key] for cells, key in places], pd.RangeIndex(0), {})
    names, (codes,) = merge_names([], column)
    for (own, key), code in zip(places, codes, strict=True):
        own[key] = names[code] if code >= 0 else own[key]


def inside(root: Path, path: Path) -> Path:
    """`path`, unless a link leads it out of `root`: data from elsewhere may point at anything."""
    try:
        found, root = path.resolve(strict=True), root.resolve()
    except (OSError, RuntimeError):
        raise Unusable("missing, or a broken link") from None
    # Hugging Face's cache makes each file of `snapshots/REVISION` a link into `blobs`.
    blobs = [each.parent / "blobs" for each in root.parents if each.name == "snapshots"]
    if not any(map(found.is_relative_to, [root, *blobs])):
        raise Unusable("a link that leads out of the folder")
    if not (found.is_file() or found.is_dir()):
        raise Unusable("not an ordinary file")
    return found
