"""The rows of a sheet that count: not its totals, its spoiled trials or those not asked for."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robot_arena.sheets.cells import Column, cell_key
from robot_arena.sheets.fields import ID_FIELDS, SURELY_SUMMARY, is_summary
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.headers import listed, quoted
from robot_arena.sheets.numbers import form_of, is_score, yes_or_no
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.statuses import read_statuses
from robot_arena.sheets.tables import Mask, TableError

_SPOILED = re.compile("invalid|void|voided|excluded|discarded|rejected|restarted|abandoned", re.I)
_RULE = re.compile(r"\s*:?-+:?\s*")  # under the header of a Markdown table
_DITTO = ("", '"', "''", "\N{DITTO MARK}")


def counted_rows(grid: Grid, options: ReadOptions) -> Grid:
    """It has no rows if none matches `--where`."""
    if not len(grid):
        raise TableError(f"{grid.name} has no rollouts: there are no rows below its header.")
    grid = _without(grid, _summaries(grid) | _sums(grid), "hold totals or units")
    names = [grid.get(field) for field in ("policy", "suite", "task", "round")]
    grid = replace(grid, columns=[_filled(c, grid) if c in names else c for c in grid.columns])
    statuses, status = read_statuses(grid)
    spoiled = np.not_equal(statuses, "counted")[status]
    if column := grid.find("status"):
        spoiled |= column.having(_SPOILED.fullmatch)
    grid = _without(grid, spoiled, "are not marked as valid")
    return grid.take(matching(grid, options.where))


def matching(grid: Grid, where: Sequence[str]) -> Mask:
    """The rows that --where asks for."""
    wanted, keep = defaultdict(set), np.ones(len(grid), bool)
    for header, _, value in (each.partition("=") for each in where):
        if (column := grid.find(header.strip())) is None:
            raise grid.lacks([f"{quoted(header)} (--where)"])
        wanted[column].add(cell_key(value))
    for column, keys in wanted.items():
        matches = np.isin(column.each(cell_key, object), list(keys))
        if keep.any() and not (keep := keep & matches).any():
            values = f"Its {column.name} is {listed(column.sample)}."
            grid.warnings.append(f"No row of {grid.name} matches --where. {values}")
    return keep


def note_left_out(grid: Grid, rows: Mask, why: str) -> None:
    if count := len(numbers := grid.rows[rows]):
        named = f"row{'s' if count > 1 else ''} {', '.join(map(str, numbers[:5]))}"
        more = f" and {count - 5:,} more" if count > 5 else ""
        grid.warnings.append(f"Left out, since they {why}: {named}{more} of {grid.name}.")


def _without(grid: Grid, rows: Mask, why: str) -> Grid:
    note_left_out(grid, rows, why)
    if rows.all():
        raise TableError(f"{grid.name} has no rollouts that count. {' '.join(grid.warnings)}")
    return grid.take(~rows)


def _summaries(grid: Grid) -> Mask:
    """Rows with a label such as `Total`, and rows that have no number among numbered trials."""
    first, ids = grid.columns[0], [grid[field] for field in ID_FIELDS if field in grid]
    policy, found = grid.get("policy"), np.zeros(len(grid), bool)
    for column in {first, *ids, *filter(None, (grid.get("task"), policy))}:
        if not (rows := column.having(is_summary)).any() or rows.all():
            continue
        # A task may be called "sum", and a policy "mean". Then its rows are numbered, or many.
        if ids:
            found |= rows & np.isnan(ids[0].numbers)
        elif rows[-1] and rows.sum() <= (len(policy.values) if policy not in (None, column) else 1):
            found |= rows
        elif column is not policy:
            found |= rows & column.having(SURELY_SUMMARY.search)
    top = [str(column.values[column.codes[0]]) for column in grid.columns if column.name]
    found[0] |= all(map(_RULE.fullmatch, top))
    for numbers in {first, *ids[:1]}:
        unnumbered = numbers.having(lambda text: not is_score(text))
        if not 0 < unnumbered.sum() < len(grid) / 3:
            continue
        # Units may stand above the trials, and more totals below the first.
        is_alone = numbers is first and len(grid) >= 5 and unnumbered.sum() == 1
        found[0] |= is_alone and unnumbered[0] and not any(map(is_score, top))
        found |= np.logical_or.accumulate(found & np.logical_and.accumulate(unnumbered[::-1])[::-1])
        for column in grid.columns:  # a mean of 0s and 1s, or any number in the last row
            trials = column.take(~unnumbered)
            if (is_alone and unnumbered[-1]) or (trials.sample and form_of(trials) == "flags"):
                is_mean = column.each(lambda v: is_score(str(v)) and yes_or_no(v) is None, bool)
                found |= unnumbered & is_mean
    return found


def _sums(grid: Grid) -> Mask:
    """Under any label, the row of each policy's totals that is the sum of its other rows."""
    if not all(field in grid for field in ("policy", "task", "successes", "rollouts")):
        return np.zeros(len(grid), bool)
    policy = grid["policy"].codes
    found: Mask = (np.bincount(policy)[policy] > 2) & (policy.max() > 0)
    for counts in (np.nan_to_num(grid[field].numbers) for field in ("successes", "rollouts")):
        found &= 2 * counts == np.bincount(policy, counts)[policy]
    return found & bool((np.bincount(policy, found) == 1).all())


def _filled(column: Column, grid: Grid) -> Column:
    """Merged cells, saved as CSV, have each name once, at the top of its rows."""
    named = ~column.having(_DITTO.__contains__)
    starts = np.flatnonzero(named)
    if not named[0] or named.all() or np.diff(starts, append=len(named)).min() < 2:
        return column
    grid.warnings.append(f"An empty {column.name} was read as the one above it.")
    return Column(column.header, column.take(starts[named.cumsum() - 1]).cells, column.rows)
