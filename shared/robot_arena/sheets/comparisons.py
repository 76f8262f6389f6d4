"""From a table in any layout to `Comparisons`. Ranking, the audit and imports all read by this."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robot_arena.sheets import limits
from robot_arena.sheets.cells import Column, Mask, merge_names, name_key
from robot_arena.sheets.dates import read_dates
from robot_arena.sheets.files import Table
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.layouts import Layout, comparisons_grid, layout_of
from robot_arena.sheets.numbers import Floats, read_counts, read_scores
from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.preferences import NO_PREFERENCE, TIE_WORDS, read_outcomes, tied_rows
from robot_arena.sheets.repeats import copies, shared_scenes
from robot_arena.sheets.statuses import read_statuses, status_warnings
from robot_arena.sheets.tables import Comparisons, Indices, Sessions, TableError

_NO_POLICY = "is empty. Name the policy, or remove the row if it holds totals, units or a note."


@dataclass(frozen=True, eq=False)
class ComparisonRows:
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
    return with_scenes(grid, read_rows(grid, options))


def with_scenes(grid: Grid, read: ComparisonRows) -> Sessions:
    """The sessions, with the scenes that they share. Refuses rows that reuse one rollout."""
    rows = read.sessions.rows
    if "count" in grid or layout_of(grid) == "wins":
        return read.sessions
    source = np.where(read.sessions.having("counted"), read.source, -1)
    scene, warnings = shared_scenes(grid, rows, source)
    rows = replace(rows, scene=scene, warnings=(*rows.warnings, *warnings))
    return replace(read.sessions, rows=rows)


def read_rows(grid: Grid, options: ReadOptions = DEFAULTS) -> ComparisonRows:
    """Read a grid that has one of the layouts."""
    layout = layout_of(grid)
    statuses, status = read_statuses(grid)
    counted = status == (statuses.index("counted") if "counted" in statuses else -1)
    fields = ("preference", "loser") if layout == "winner and loser" else ("policy_a", "policy_b")
    policies, a, b, warnings = _sides(grid[fields[0]], grid[fields[1]], counted)
    progress_a, progress_b = _progress(grid, layout, options, warnings)
    if layout == "sides and a verdict":
        lead = progress_a - progress_b
        outcome = read_outcomes(grid, policies, a, b, lead, counted, options, warnings)
    elif layout == "winner and loser":
        ties = np.array([name_key(name) in TIE_WORDS for name in (*policies, "")])
        problem = "is not a policy. Name both policies, and mark a tie in a column called tie."
        grid["preference"].reject(counted & ties[a], "policy A or B is missing", lambda _: problem)
        # Sides go by name, so that A does not always win and a corrected row keeps its pair.
        swap = a > b
        a, b = np.where(swap, b, a), np.where(swap, a, b)
        progress_a, progress_b = np.where(swap, [progress_b, progress_a], [progress_a, progress_b])
        outcome = np.where(tied_rows(grid, grid.others()), 0, 1 - 2 * swap).astype(np.int8)
    else:
        outcome = np.zeros(len(grid), dtype=np.int8)
        _check_for_mirrors(grid, a, b)
    repeated = copies(grid)
    if repeated.any():
        warnings.append(
            f"Row {grid.rows[repeated][0]} is a copy of an earlier row with its session_id"
            f" (copies in all: {repeated.sum()}). Each is counted once."
        )
    source, outcome = _expanded(grid, outcome, counted, repeated)
    take: Any = slice(None) if source is None else source
    organizations, organization = _names(grid, "organization", warnings)
    evaluators, evaluator = _names(grid, "evaluator", warnings)
    categories, category = _names(grid, "category", warnings)
    times = _absent(grid, np.datetime64("NaT", "us"))
    if column := grid.get("completed_at"):
        times = read_dates(column, options)
    has_preference = outcome != NO_PREFERENCE
    rows = Comparisons(
        policies=policies,
        a=a[take],
        b=b[take],
        outcome=outcome * has_preference,
        progress_a=progress_a[take],
        progress_b=progress_b[take],
        organizations=organizations,
        organization=organization[take],
        evaluators=evaluators,
        evaluator=evaluator[take],
        categories=categories,
        category=category[take],
        completed_at=times[take],
        warnings=(*status_warnings(statuses, status[take]), *warnings),
        read_as={
            "layout": layout,
            "columns": {field: grid.columns[at[0]].name for field, at in grid.fields.items() if at},
            "unused": [column.name for column in grid.others()],
        },
    )
    if source is None:
        source = np.arange(len(grid))
    else:
        rows = rows.select(np.arange(len(rows)))  # a name may be only in rows with a count of 0
    return ComparisonRows(Sessions(rows, statuses, status[take]), source, has_preference, repeated)


def _sides(
    one: Column, other: Column, counted: Mask
) -> tuple[tuple[str, ...], Indices, Indices, list[str]]:
    policies, (a, b), warnings = merge_names(one, other)
    for column, side in ((one, a), (other, b)):
        column.reject(counted & (side < 0), "policy A or B is missing", lambda _: _NO_POLICY)
    same = counted & (a == b)
    one.reject(same, "policy_a and policy_b are the same", lambda _: "is compared with itself.")
    return policies, a, b, warnings


def _progress(
    grid: Grid, layout: Layout | None, options: ReadOptions, warnings: list[str]
) -> list[Floats]:
    by_result = layout == "winner and loser"
    both = ("winner_progress", "loser_progress") if by_result else ("progress_a", "progress_b")
    fields = [field for field in both if field in grid]
    read = dict(zip(fields, read_scores([grid[f] for f in fields], options).T, strict=True))
    if len(fields) == 1:
        (other,) = set(both) - set(fields)
        warnings.append(f"The table has progress for one side but no {other} column.")
    return [read.get(field, _absent(grid, np.nan)) for field in both]


def _expanded(
    grid: Grid, outcome: NDArray[np.int8], counted: Mask, repeated: Mask
) -> tuple[Indices | None, NDArray[np.int8]]:
    """The grid's row and the outcome of each trial. None if each row is one trial."""
    if layout_of(grid) == "wins":
        times, outcomes = _wins(grid, counted), np.tile(np.array([1, -1, 0], np.int8), len(grid))
    elif column := grid.get("count"):
        times, outcomes = read_counts(column, empty=-1), outcome
        problem = "is empty. Write how many trials the row stands for."
        column.reject(counted & (times < 0), "unreadable count", lambda _: problem)
        times = np.abs(times)[:, None]
    elif repeated.any():
        times, outcomes = np.ones((len(grid), 1), np.intp), outcome
    else:
        return None, outcome
    times[repeated] = 0
    limits.check_rows(times.sum(), "With its counts, the table")
    return np.repeat(np.arange(len(grid)), times.sum(axis=1)), np.repeat(outcomes, times.ravel())


def _wins(grid: Grid, counted: Mask) -> Indices:
    """An array (rows, 3): the wins of A, those of B, and the ties."""
    wins_a, wins_b = (read_counts(grid[field], empty=0) for field in ("wins_a", "wins_b"))
    ties = read_counts(grid["ties"], empty=0) if "ties" in grid else np.zeros_like(wins_a)
    if total := grid.get("count"):
        rest = read_counts(total) - wins_a - wins_b
        ties = ties if "ties" in grid else np.maximum(rest, 0)
        total.reject(rest != ties, "unreadable count", lambda _: "is not the sum of wins and ties.")
    times = np.column_stack([wins_a, wins_b, ties])
    if times.max() <= 1:  # a row is one trial, so a row without a mark would be lost
        problem = "and the other side mark no win, and there is no tie. Mark one of the three."
        grid["wins_a"].reject(counted & ~times.any(axis=1), "no preference", lambda _: problem)
    return times


def _check_for_mirrors(grid: Grid, a: Indices, b: Indices) -> None:
    """A matrix of wins that was written out cell by cell has each pair twice."""
    wins_a, wins_b = (read_counts(grid[field], empty=0) for field in ("wins_a", "wins_b"))
    if len(grid) < 6 or wins_a.max() < 3 or wins_a.sum() != wins_b.sum():
        return
    rows, mirrored = np.array([a, b, wins_a, wins_b]), np.array([b, a, wins_b, wins_a])
    if np.array_equal(rows[:, np.lexsort(rows)], mirrored[:, np.lexsort(mirrored)]):
        raise TableError(
            f"Every row of {grid.name} is there again with its sides swapped, so each trial would"
            " count twice. Keep one row of the two."
        )


def _names(grid: Grid, field: str, warnings: list[str]) -> tuple[tuple[str, ...], Indices]:
    if field not in grid:
        return (), _absent(grid, np.intp(-1))
    names, (indices,), merged = merge_names(grid[field])
    warnings += merged
    return names, indices


def _absent(grid: Grid, value: Any) -> NDArray[Any]:
    return np.broadcast_to(value, len(grid))
