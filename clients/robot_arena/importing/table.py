"""One file with a row a session: a comparisons table, or a saved `/api/list_ab_evaluations`."""

from pathlib import Path
from typing import Any, get_args

import numpy as np

from robot_arena.importing.drafts import Draft, Source
from robot_arena.importing.official import prose
from robot_arena.importing.tally import Tally, Unusable
from robot_arena.sheets import ReadOptions
from robot_arena.sheets.comparisons import comparisons_grid, read_rows
from robot_arena.sheets.headers import listed, quoted
from robot_arena.wire.api.imports import UUID, ImportedState
from robot_arena.wire.spreadsheet import as_text_cell

_PREFERENCES = {1: "A", -1: "B", 0: "TIE"}


def read_table(path: Path, options: ReadOptions, tally: Tally) -> Source:
    """Video URLs are not read: a file from elsewhere must not make this machine fetch."""
    grid, drafts = comparisons_grid(path, options), []
    is_reply = "policy_a" in grid and grid["policy_a"].header.endswith(".name")
    left: dict[int, tuple[str, str]] = {}
    for column in grid.columns:
        column.bad_rows = left
    sessions, source, has_preference, copies = read_rows(grid, options)
    rows, names = sessions.rows, (*sessions.rows.policies, "")
    tidy: dict[str, Any] = dict.fromkeys(("session_id", "platform", "organization", "evaluator"))
    tidy |= dict.fromkeys(("instruction", "feedback"), _unescaped)
    texts = {field: grid[field].texts(tidy[field]) for field in tidy if field in grid}
    places = [f"{path.name} row {number}" for number in grid.rows]
    for row in np.flatnonzero(copies).tolist():
        tally.leave("sessions", places[row], Unusable("repeats an earlier row"))
    for row in sorted(left):
        tally.leave("sessions", places[row], Unusable(*left[row]))
    for at, row in ((at, row) for at, row in enumerate(source.tolist()) if row not in left):
        state = sessions.statuses[sessions.status[at]]
        if (state := "completed" if state == "counted" else state) not in get_args(ImportedState):
            why = Unusable("a status that cannot be carried over", quoted(state))
            tally.leave("sessions", places[row], why)
            continue
        cells: dict[str, Any] = {field: column[row] for field, column in texts.items()}
        cells |= {"state": state, "closed_at": rows.completed_at[at].item()}
        cells["preference"] = _PREFERENCES[rows.outcome[at]] if has_preference[at] else None
        has_own_id = is_reply or UUID.fullmatch(cells.get("session_id", ""))
        drafts.append(draft := Draft(places[row], cells, place=None if has_own_id else row))
        for label, side, scores in (("A", rows.a, rows.progress_a), ("B", rows.b, rows.progress_b)):
            cells[f"policy_{label.lower()}"] = policy = names[side[at]]
            score = None if np.isnan(scores[at]) else float(scores[at])
            if state == "completed" or score is not None:
                episode = {"label": label, "policy": policy, "progress": score}
                draft.episodes.append(Draft(places[row], episode))
    tally.warnings += grid.warnings
    if unread := [each.name for each in (*grid.others(), grid.get("category")) if each]:
        tally.warnings.append(f"These columns are not imported: {listed(unread)}.")
    return Source("saved reply" if is_reply else "comparisons table", drafts, places_left={*left})


def _unescaped(cell: object) -> str:
    text = prose(cell)
    return text[1:] if as_text_cell(text[1:]) == text else text
