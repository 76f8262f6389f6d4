"""The rows of a sheet that count: not its totals, its spoiled trials or those not asked for."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robot_arena.sheets.cells import Column, Mask, clean_text, name_key
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.headers import header_key, listed, quoted
from robot_arena.sheets.numbers import form_of, is_score, number, yes_or_no
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.rollouts.fields import ID_FIELDS
from robot_arena.sheets.statuses import read_statuses
from robot_arena.sheets.tables import Indices, TableError

_SPOILED = re.compile("invalid|void|voided|excluded|discarded|rejected|restarted|abandoned", re.I)
_SUMMARY_WORDS = "grand|sub|total|sum|mean|average|avg|overall|all|std|dev|success|rate|sr|score"
_SUMMARY = re.compile(rf"(?:(?:{_SUMMARY_WORDS}|tasks?|of|e?s)[\W_]*){{1,6}}", re.IGNORECASE)
_SURELY_SUMMARY = re.compile("total|mean|average|avg|overall|std|rate|^sr|successes", re.IGNORECASE)
_RULE = re.compile(r"\s*:?-+:?\s*")  # under the header of a Markdown table
_DITTO = ("", '"', "''", "\N{DITTO MARK}")


def is_summary(label: str) -> bool:
    """Whether a label such as `Total` or `Avg. success (%)` may stand for other rows or columns."""
    named = _SURELY_SUMMARY.search(label) or header_key(label) in ("sum", "all", "alltasks")
    return bool(named and _SUMMARY.fullmatch(label))


def counted_rows(grid: Grid, options: ReadOptions) -> Grid:
    """It has no rows if none matches `--where`."""
    if not len(grid):
        raise TableError(f"{grid.name} has no rollouts: there are no rows below its header.")
    grid = _without(grid, _summaries(grid), "hold totals or units")
    names = [grid.get(field) for field in ("policy", "suite", "task", "round")]
    grid = replace(grid, columns=[_filled(c, grid) if c in names else c for c in grid.columns])
    statuses, status = read_statuses(grid)
    spoiled = np.array([name != "counted" for name in statuses])[status]
    if column := grid.find("status"):
        spoiled |= column.having(_SPOILED.fullmatch)
    grid = _without(grid, spoiled, "are not marked as valid")
    return grid.take(matching(grid, options.where))


def rows_named(grid: Grid, rows: Mask | Indices) -> str:
    numbers = grid.rows[rows]
    more = f" and {len(numbers) - 5:,} more" * (len(numbers) > 5)
    return f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:5]))}{more} of {grid.name}"


def _without(grid: Grid, rows: Mask, why: str) -> Grid:
    if rows.any():
        grid.warnings.append(f"Left out, since they {why}: {rows_named(grid, rows)}.")
    if rows.all():
        raise TableError(f"{grid.name} has no rollouts that count. {' '.join(grid.warnings)}")
    return grid.take(~rows)


def _summaries(grid: Grid) -> Mask:
    first, ids = grid.columns[0], [grid[field] for field in ID_FIELDS if field in grid]
    policies = len(grid["policy"].values) if "policy" in grid else 1
    found = np.zeros(len(grid), bool)
    for column in {first, *ids, *filter(None, map(grid.get, ("task", "policy")))}:
        if not (rows := column.having(is_summary)).any() or rows.all():
            continue
        # A task may be called "sum", and a policy "mean". Then its rows are numbered, or many.
        if ids:
            found |= rows & ids[0].spread([number(value) is None for value in ids[0].values], bool)
        elif rows[-1] and rows.sum() <= (1 if column is grid.get("policy") else policies):
            found |= rows
        elif column is not grid.get("policy"):
            found |= rows & column.having(_SURELY_SUMMARY.search)
    # Around numbered trials, a first row of units and a last row of totals may have any label.
    unnumbered = first.having(lambda text: not is_score(text))
    if len(grid) >= 5 and unnumbered.sum() == 1:
        numbers = (number(str(c.values[c.codes[-1]]).rstrip("%")) for c in grid.columns)
        found[0] |= unnumbered[0] and not any(
            is_score(str(c.values[c.codes[0]])) for c in grid.columns
        )
        found[-1] |= unnumbered[-1] and any(n not in (None, 0, 1) for n in numbers)
    found[0] |= all(_RULE.fullmatch(str(c.values[c.codes[0]])) for c in grid.columns if c.name)
    return found | _unnumbered_totals(grid, ids[0] if ids else first, found) | _sums(grid)


def _sums(grid: Grid) -> Mask:
    """Under any label, the row of each policy's totals that is the sum of its other rows."""
    none = np.zeros(len(grid), bool)
    if not all(field in grid for field in ("policy", "task", "successes", "rollouts")):
        return none
    policy = grid["policy"].codes
    found = np.bincount(policy)[policy] > 2
    for column in (grid["successes"], grid["rollouts"]):
        counts = column.spread([number(value) or 0 for value in column.values], float)
        found &= 2 * counts == np.bincount(policy, counts)[policy]
    return found if (np.bincount(policy, found) == 1).all() and policy.max() > 0 else none


def _unnumbered_totals(grid: Grid, numbers: Column, found: Mask) -> Mask:
    """Rows with no trial's number that end a table after its total, or hold a mean of 0s and 1s."""
    unnumbered = numbers.having(lambda text: not is_score(text))
    if not 0 < unnumbered.sum() < len(grid) / 3:
        return found
    at_end = np.logical_and.accumulate(unnumbered[::-1])[::-1]
    totals = np.logical_or.accumulate(found & at_end)
    for column in grid.columns:
        if column is not numbers and form_of(trials := column.take(~unnumbered)) == "flags":
            is_mean = [is_score(str(value)) and yes_or_no(value) is None for value in column.values]
            totals |= unnumbered & column.spread(is_mean, bool) & bool(trials.sample)
    return totals


def _filled(column: Column, grid: Grid) -> Column:
    """Merged cells, saved as CSV, have each name once, at the top of its rows."""
    named = ~column.having(_DITTO.__contains__)
    starts = np.flatnonzero(named)
    if not named[0] or named.all() or np.diff(starts, append=len(named)).min() < 2:
        return column
    grid.warnings.append(f"An empty {column.name} was read as the one above it.")
    return Column(column.header, column.take(starts[named.cumsum() - 1]).cells, column.rows)


def matching(grid: Grid, where: Sequence[str]) -> Mask:
    """The rows that --where asks for."""

    def key(value: object) -> object:
        return name_key(clean_text(value)) if (found := number(value)) is None else found

    wanted = defaultdict(set)
    for header, _, value in (each.partition("=") for each in where):
        if (column := grid.find(header.strip())) is None:
            raise grid.lacks([f"{quoted(header)} (--where)"])
        wanted[column].add(key(value))
    keep = np.ones(len(grid), bool)
    for column, keys in wanted.items():
        keep &= column.spread([key(value) in keys for value in column.values], bool)
        if not keep.any():
            grid.warnings.append(
                f"No row of {grid.name} matches --where. Its {column.name} is"
                f" {listed(column.sample)}."
            )
            break
    return keep
