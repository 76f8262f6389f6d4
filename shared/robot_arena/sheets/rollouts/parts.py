"""Reads one sheet, by its `Layout`, into a frame with a row for each rollout."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from robot_arena.sheets import limits
from robot_arena.sheets.cells import Column, clean_text, is_missing, merge_names, name_key
from robot_arena.sheets.comparisons import read_rows
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.numbers import number, read_counts, yes_or_no
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.rollouts.fields import CRASH, ID_FIELDS, is_one_of
from robot_arena.sheets.rollouts.layout import Kind, Layout
from robot_arena.sheets.rollouts.rows import rows_named
from robot_arena.sheets.rollouts.scores import fractions_of, scores_of, successes_of_rates
from robot_arena.sheets.rollouts.table import Floats, occurrences
from robot_arena.sheets.tables import Indices, TableError

SPARE = "column "
"""Before its header, names a spare column in the frame. The others are named by their fields."""

NAMES = ("policy", "task", "suite", "task_number", "failure")
_ACROSS = {Kind.POLICIES: "policy", Kind.TRIALS: "episode", Kind.TASKS: "task"}
_ENDINGS = ("status", "ended", "end_reason", "termination", "termination_reason", "outcome")


@dataclass(eq=False)
class Part:
    """One sheet's rollouts."""

    grid: Grid
    layout: Layout
    frame: pd.DataFrame
    labels: dict[str, str]
    """The fields that its name, its sheet's title or its path give to all of its rollouts."""
    is_named: bool
    path: tuple[str, ...] = ("",)
    """Its folders, then its own name unless that is the one that its tool always gives."""
    tool: str | None = None


def read_frame(grid: Grid, layout: Layout, options: ReadOptions) -> pd.DataFrame:
    """`score` is NaN where it is empty. Such a rollout is `unknown`, as is one that crashed."""
    read = _read_scores if layout.cells == "scores" else _read_totals
    score, cells = read(grid, layout, options)
    rows, across = np.divmod(cells, len(layout.scores))
    scored = np.bincount(rows[~np.isnan(score)], minlength=len(grid)) > 0
    crashed = _crashed(grid)[rows]
    unknown = np.isnan(score) | (crashed & (score < 1))
    part: dict[str, Any] = {"score": score, "crashed": crashed, "unknown": unknown}
    if unknown.any() and options.empty != "fail":
        where = rows_named(grid, np.unique(rows[unknown]))
        grid.warnings.append(f"Left out, since they crashed or have no score: {where}.")
    for field, columns in layout.columns.items():
        if field in ("seconds", "steps"):
            times = np.column_stack([_times(column) for column in columns])
            part[field] = times[rows, across % len(columns)]
        elif field in (*ID_FIELDS, "cycle"):
            part[field] = _ids(columns[0])[rows]
        elif field in NAMES and columns[0].values != [""]:
            needed = scored & (field in ("policy", "task"))
            part[field] = _names(grid, needed, *columns).take(rows)
    for column in (*layout.spare, *filter(None, map(grid.find, options.by))):
        part[SPARE + column.name] = _names(grid, False, column).take(rows)
    if layout.kind in _ACROSS:
        headers = pd.Index(list(layout.scores))
        part[_ACROSS[layout.kind]] = pd.Categorical.from_codes(across, headers)
    if layout.kind in (Kind.POLICIES, Kind.SIDES) and layout.cells == "scores":
        # Each trial that a row stands for had a scene of its own.
        part["pair"] = occurrences(cells) * len(grid) + rows if "count" in grid else rows
    if layout.kind is not Kind.SIDES:
        return pd.DataFrame(part, copy=False)
    sides = _names(grid, scored, grid["policy_a"], grid["policy_b"])
    a, b = sides.codes.reshape(2, -1)
    grid["policy_a"].reject(scored & (a == b), "same", lambda _: "is compared with itself.")
    part["policy"], opponent = (sides.take(at * len(grid) + rows) for at in (across, 1 - across))
    return _without_reuse(pd.DataFrame(part), opponent, grid)


def _read_scores(grid: Grid, layout: Layout, options: ReadOptions) -> tuple[Floats, Indices]:
    """Each rollout's score, and its cell, counted row by row."""
    columns = list(layout.scores.values())
    if columns[0] is grid.get("preference"):
        scores = _preferences(grid, options)
    elif "out_of" in layout.columns:
        pairs = zip(columns[0].texts(), grid["out_of"].texts(), strict=True)
        shares = [done if is_missing(done) else f"{done}/{total}" for done, total in pairs]
        scores = scores_of([replace(columns[0], cells=shares)], options, grid.warnings)
    else:
        scores = scores_of(columns, options, grid.warnings)
    cells = np.arange(scores.size)
    if "count" in layout.columns:
        times = read_counts(grid["count"]).repeat(len(columns))
        limits.check_rows(times.sum(), "With its counts, the table")
        cells = cells.repeat(times)
    return scores.ravel()[cells], cells


def _read_totals(grid: Grid, layout: Layout, options: ReadOptions) -> tuple[Floats, Indices]:
    """The same, for cells that each stand for several rollouts."""
    sizes, counts = layout.columns.get("rollouts"), []
    for at, column in enumerate(layout.scores.values()):
        size = np.full(len(grid), options.rollouts or 0)
        size = read_counts(sizes[at % len(sizes)], empty=0) if sizes else size
        if layout.cells == "fractions":
            wins, size = fractions_of(column)
        elif layout.cells == "rates":
            wins = successes_of_rates(column, size, options)
        else:
            wins = read_counts(column, empty=-1)
            if not sizes and not options.rollouts and "failures" in grid:
                size = wins.clip(0) + read_counts(grid["failures"], empty=0)
        if (over := wins > size).any():
            advice = "Correct it or, if these are percentages, add --progress-scale 100."
            row = int(over.argmax())
            column.refuse(row, f"is more than the row's {size[row]:,} rollouts. {advice}")
        counts.append(np.where(wins < 0, [0 * size, 0 * size, size], [wins, size - wins, 0 * size]))
    times = np.transpose(counts, (2, 0, 1)).ravel()
    limits.check_rows(times.sum(), "With its totals, the table")
    cells, outcome = np.divmod(np.arange(len(times)).repeat(times), 3)
    return np.array([1, 0, np.nan])[outcome], cells


def _preferences(grid: Grid, options: ReadOptions) -> Floats:
    fields = {name: grid.fields[name] for name in ("policy_a", "policy_b", "preference")}
    rows = read_rows(replace(grid, fields=fields), options).sessions.rows
    if len(rows.policies) > 2:
        raise TableError(
            f"{grid.name} has no progress scores, and how often a policy is preferred depends on"
            " its opponents. Use `arena rank` for it."
        )
    grid.warnings.append("With no progress scores, the preferred policy scores 1, and a tie 0.5.")
    return np.column_stack([1 + rows.outcome, 1 - rows.outcome]) / 2


def _without_reuse(part: pd.DataFrame, opponent: Any, grid: Grid) -> pd.DataFrame:
    """A scene that was split into its pairs repeats each rollout, once for each opponent."""
    key = [field for field in ("task", *ID_FIELDS, "policy") if field in part]
    met_again = part.assign(opponent=opponent).duplicated([*key, "opponent"]).any()
    if met_again or {*ID_FIELDS}.isdisjoint(key):
        return part
    again = part.duplicated(key)
    if not again.any() or not again.equals(part.duplicated([*key, "score"])):
        return part
    grid.warnings.append("Rows of one scene repeat its rollouts. Each rollout is counted once.")
    return part[~again].drop(columns="pair")


def _crashed(grid: Grid) -> Any:
    crashed = np.zeros(len(grid), bool)
    for column in grid.columns:
        if column is grid.get("error"):
            texts = map(clean_text, column.values)
            said = [not (is_missing(text) or yes_or_no(text) is False) for text in texts]
            crashed |= column.spread(said, bool)
        elif column is grid.get("failure") or is_one_of(column.name, _ENDINGS):
            crashed |= column.having(CRASH.fullmatch)
    return crashed


def _names(grid: Grid, needed: Any, *columns: Column) -> "pd.Categorical":
    """The columns' names, end to end. A cell may be empty only in a row that is not `needed`."""
    names, codes, merged = merge_names(*columns)
    grid.warnings += merged
    for column, own in zip(columns, codes, strict=True):
        column.reject(needed & (own < 0), "name", lambda _: "is empty. Fill it in.")
    return pd.Categorical.from_codes(np.concatenate(codes), pd.Index(names, dtype=object))


def _ids(column: Column) -> Any:
    """Numbers where the cells are, so that 7, 07 and 7.0 are one scene. NaN if empty."""
    if column.is_numeric:
        return np.asarray(column.cells, float)
    ids = pd.to_numeric(pd.Series(column.values, dtype=object), errors="coerce").to_numpy(float)
    words = {at: clean_text(column.values[at]) for at in np.flatnonzero(np.isnan(ids))}
    if any(words.values()):
        ids = ids.astype(object)
        ids[list(words)] = [_id(word) for word in words.values()]
    return ids[column.codes]


def _id(text: str) -> object:
    return (name_key(text) or np.nan) if (found := number(text)) is None else found


def _times(column: Column) -> Floats:
    if column.is_numeric:
        return np.asarray(column.cells, float)
    return column.spread([number(str(value).rstrip("s")) for value in column.values], float)
