"""One file with a row a session: a comparisons table, or a saved `/api/list_ab_evaluations`."""

from pathlib import Path
from typing import get_args

import numpy as np

from robot_arena.importing import cells
from robot_arena.importing.drafts import Draft, Source
from robot_arena.importing.tally import Tally, Unusable
from robot_arena.sheets import ReadOptions
from robot_arena.sheets.comparisons import read_rows, with_scenes
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.headers import listed, quoted
from robot_arena.sheets.layouts import comparisons_grid
from robot_arena.wire.api.imports import UUID, ImportedState
from robot_arena.wire.spreadsheet import as_text_cell

_TEXTS = ("session_id", "platform", "organization", "evaluator", "instruction", "feedback")
_PREFERENCES = {1: "A", -1: "B", 0: "TIE"}


def read_table(path: Path, options: ReadOptions, tally: Tally) -> Source:
    """Video URLs are not read: a file from elsewhere must not make this machine fetch."""
    grid = comparisons_grid(path, options)
    is_reply = "policy_a" in grid and grid["policy_a"].header.endswith(".name")
    bad_rows = grid.keep_going()
    read = read_rows(grid, options)
    sessions = with_scenes(grid, read)
    rows, names = sessions.rows, (*sessions.rows.policies, "")
    texts = {field: _texts(grid, field) for field in _TEXTS}
    places = [f"{path.name} row {number}" for number in grid.rows]
    for row in np.flatnonzero(read.copies).tolist():
        tally.leave("sessions", places[row], Unusable("repeats an earlier row"))
    for row, bad in sorted(bad_rows.items()):
        tally.leave("sessions", places[row], Unusable(*bad))
    drafts = []
    for at, row in enumerate(read.source.tolist()):
        if row in bad_rows:
            continue
        status = sessions.statuses[sessions.status[at]]
        state = "completed" if status == "counted" else status
        if state not in get_args(ImportedState):
            why = Unusable("a status that cannot be carried over", quoted(status))
            tally.leave("sessions", places[row], why)
            continue
        pair = names[rows.a[at]], names[rows.b[at]]
        scores = [
            None if np.isnan(x[at]) else float(x[at]) for x in (rows.progress_a, rows.progress_b)
        ]
        has_own_id = is_reply or UUID.fullmatch(texts["session_id"][row])
        session = {field: column[row] for field, column in texts.items()} | {
            "policy_a": pair[0],
            "policy_b": pair[1],
            "state": state,
            "preference": _PREFERENCES[rows.outcome[at]] if read.has_preference[at] else None,
            "closed_at": rows.completed_at[at].item(),
        }
        episodes = [
            Draft(places[row], {"label": label, "policy": policy, "progress": score})
            for label, policy, score in zip("AB", pair, scores, strict=True)
            if state == "completed" or score is not None
        ]
        drafts.append(Draft(places[row], session, episodes, place=None if has_own_id else row))
    # The report counts the rows of each status, and the copies.
    warnings = [each for each in rows.warnings if "not ranked" not in each and "copy" not in each]
    unread = [*grid.others(), *filter(None, [grid.get("category")])]
    if unread:
        warnings.append(f"These columns are not imported: {listed(each.name for each in unread)}.")
    kind = "saved reply" if is_reply else "comparisons table"
    return Source(format=kind, drafts=drafts, warnings=warnings, places_left=set(bad_rows))


def _texts(grid: Grid, field: str) -> list[str]:
    tidy = _unescaped if field in ("instruction", "feedback") else None
    return grid[field].texts(tidy) if field in grid else [""] * len(grid)


def _unescaped(cell: object) -> str:
    text = cells.prose(cell)
    return text[1:] if as_text_cell(text[1:]) == text else text
