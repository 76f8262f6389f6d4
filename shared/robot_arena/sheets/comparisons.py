"""From a table in any layout to `Comparisons`. Ranking, the audit and imports all read by this."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from robot_arena.sheets import limits
from robot_arena.sheets.cells import Column, is_missing, merge_names, name_key
from robot_arena.sheets.dates import read_dates
from robot_arena.sheets.fields import COMPARISON_FIELDS
from robot_arena.sheets.files import Table, read_grid
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.layout import Kind, detect_comparisons
from robot_arena.sheets.numbers import read_counts, read_scores
from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.preferences import NO_PREFERENCE, TIE_WORDS, read_outcomes, tied_rows
from robot_arena.sheets.repeats import copies, shared_scenes
from robot_arena.sheets.statuses import read_statuses, status_warning
from robot_arena.sheets.tables import NAMED, Comparisons, Indices, Mask, Sessions, TableError

_NO_POLICY = "is empty. Name the policy, or remove the row if it holds totals, units or a note."


class ComparisonRows(NamedTuple):
    """The sessions of a grid, and where each came from."""

    sessions: Sessions
    source: Indices
    """Each session's row in the grid, from 0. A row with a count gives that many sessions."""
    has_preference: Mask
    copies: Mask
    """The grid's rows that repeat an earlier one, and so gave no session."""


def read_comparisons(table: Table, options: ReadOptions = DEFAULTS) -> Comparisons:
    """The counted rows of a path, a DataFrame or a dict of columns."""
    comparisons = read_sessions(table, options).counted()
    if not len(comparisons):
        raise TableError(" ".join(["The table has no comparisons.", *comparisons.warnings]))
    return comparisons


def read_sessions(table: Table, options: ReadOptions = DEFAULTS) -> Sessions:
    """Every row, with its status."""
    if isinstance(table, Comparisons):
        return Sessions(table, ("counted",), np.zeros(len(table), dtype=np.intp))
    grid = comparisons_grid(table, options)
    sessions, _, _, repeated = read_rows(grid, options)
    if repeated.any():
        grid.warnings.append(
            f"Row {grid.rows[repeated][0]} is a copy of an earlier row with its session_id"
            f" (copies in all: {repeated.sum()}). Each is counted once."
        )
    if sessions.statuses != ("counted",):
        grid.warnings.insert(0, status_warning(sessions.statuses, sessions.status))
    return replace(sessions, rows=replace(sessions.rows, warnings=tuple(grid.warnings)))


def comparisons_grid(table: Table, options: ReadOptions) -> Grid:
    """A saved reply of `/api/list_ab_evaluations` has an object for each side, and no status."""
    grid = read_grid(table, COMPARISON_FIELDS, options)
    sides = [grid[field] for field in ("policy_a", "policy_b") if field in grid]
    if not sides or dict not in map(type, sides[0].cells[:50]):
        return grid
    columns = [column for column in grid.columns if column not in sides]
    for side in sides:
        for key in ("name", "partial_success"):
            cells = [cell.get(key) if isinstance(cell, dict) else None for cell in side.cells]
            columns.append(Column(f"{side.header}.{key}", cells, grid.rows))
    if "status" not in grid:
        unfinished = np.where(grid["preference"].having(is_missing), "abandoned", "")
        columns.append(Column("status", unfinished, grid.rows))
    return Grid(grid.name, columns).with_fields(COMPARISON_FIELDS, options)


def read_rows(grid: Grid, options: ReadOptions = DEFAULTS) -> ComparisonRows:
    """Refuses rows that reuse one rollout."""
    kind, (statuses, status) = detect_comparisons(grid, options), read_statuses(grid)
    counted, repeated = np.equal(statuses, "counted")[status], copies(grid)
    rows = _without_outcomes(grid, kind, counted, options)
    times = np.ones((len(grid), 1), np.intp)
    if kind is Kind.WINS:
        times, outcome = _wins(grid, counted), np.tile(np.array([1, -1, 0], np.int8), len(grid))
    elif kind is Kind.VERDICTS:
        outcome = read_outcomes(grid, rows, counted, options)
    else:
        problem = "is not a policy. Name both policies, and mark a tie in a column called tie."
        is_tie = grid["preference"].having(lambda text: name_key(text) in TIE_WORDS)
        grid["preference"].reject(counted & is_tie, problem, "policy A or B is missing")
        # Sides go by name, so that A does not always win and a corrected row keeps its pair.
        swap, progress = rows.a > rows.b, np.array([rows.progress_a, rows.progress_b])
        (a, b), progress = np.sort([rows.a, rows.b], 0), np.where(swap, progress[::-1], progress)
        rows = replace(rows, a=a, b=b, progress_a=progress[0], progress_b=progress[1])
        outcome = np.where(tied_rows(grid, grid.others()), 0, 1 - 2 * swap).astype(np.int8)
    if kind is not Kind.WINS and (column := grid.get("count")):
        counts, problem = read_counts(column, -1), "is empty. Write how many trials it stands for."
        column.reject(counted & (counts < 0), problem, "unreadable count")
        times = np.abs(counts)[:, None]
    elif kind is not Kind.WINS:
        rows = replace(rows, scene=shared_scenes(grid, rows, counted & ~repeated))
    times[repeated], source = 0, np.arange(len(grid))
    if (times != 1).any() or kind is Kind.WINS:
        limits.check("With its counts, the table", rows=times.sum())
        source, outcome = source.repeat(times.sum(axis=1)), outcome.repeat(times.ravel())
        rows, status = rows.select(source), status[source]
    has_preference = outcome != NO_PREFERENCE
    rows = replace(rows, outcome=outcome * has_preference)
    return ComparisonRows(Sessions(rows, statuses, status), source, has_preference, repeated)


def _without_outcomes(grid: Grid, kind: Kind, counted: Mask, options: ReadOptions) -> Comparisons:
    """One comparison for each row. In a table of winners and losers, A is the winner."""
    sides, scores = ("policy_a", "policy_b"), ("progress_a", "progress_b")
    if kind is Kind.WINNERS:
        sides, scores = ("preference", "loser"), ("winner_progress", "loser_progress")
    policies, (a, b) = merge_names(grid.warnings, *(grid[side] for side in sides))
    for side, own in zip(sides, (a, b), strict=True):
        grid[side].reject(counted & (own < 0), _NO_POLICY, "policy A or B is missing")
    reason = "policy_a and policy_b are the same"
    grid[sides[0]].reject(counted & (a == b), "is compared with itself.", reason)
    scored = [field for field in scores if field in grid]
    read = dict(zip(scored, read_scores([grid[f] for f in scored], options).T, strict=True))
    if len(scored) == 1:
        grid.warnings.append(f"The table has progress for one side only, in {scored[0]}.")
    fields: dict[str, Any] = {"outcome": np.zeros(len(grid), np.int8)}
    for field, own_field in zip(("progress_a", "progress_b"), scores, strict=True):
        fields[field] = read.get(own_field, np.broadcast_to(np.nan, len(grid)))
    for field, names in NAMED.items():
        fields[names], fields[field] = (), np.broadcast_to(np.intp(-1), len(grid))
        if field in grid:
            fields[names], (fields[field],) = merge_names(grid.warnings, grid[field])
    times: Any = np.broadcast_to(np.datetime64("NaT", "us"), len(grid))
    if column := grid.get("completed_at"):
        times = read_dates(column, options)
    used = {field: grid.columns[at[0]].name for field, at in grid.fields.items() if at}
    read_as = {"layout": str(kind), "columns": used, "unused": [c.name for c in grid.others()]}
    return Comparisons(policies, a, b, completed_at=times, read_as=read_as, **fields)


def _wins(grid: Grid, counted: Mask) -> Indices:
    """An array (rows, 3): the wins of A, those of B, and the ties."""
    wins_a, wins_b = (read_counts(grid[field], empty=0) for field in ("wins_a", "wins_b"))
    ties = read_counts(grid["ties"], empty=0) if "ties" in grid else np.zeros_like(wins_a)
    if total := grid.get("count"):
        rest = read_counts(total) - wins_a - wins_b
        ties = ties if "ties" in grid else np.maximum(rest, 0)
        total.reject(rest != ties, "is not the sum of wins and ties.", "unreadable count")
    times = np.column_stack([wins_a, wins_b, ties])
    if times.max() <= 1:  # a row is one trial, so a row without a mark would be lost
        problem = "and the other side mark no win, and there is no tie. Mark one of the three."
        grid["wins_a"].reject(counted & ~times.any(axis=1), problem, "no preference")
    elif len(grid) >= 6 and times.max() > 2:  # a matrix that was written out cell by cell
        a, b = grid["policy_a"].texts(), grid["policy_b"].texts()
        mirrored = sorted(zip(b, a, wins_b, wins_a, strict=True))
        if mirrored == sorted(zip(a, b, wins_a, wins_b, strict=True)):
            raise TableError(
                f"Every row of {grid.name} is there again with its sides swapped, so each trial"
                " would count twice. Keep one row of the two."
            )
    return times
