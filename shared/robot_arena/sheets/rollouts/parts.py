"""Reads one sheet, by its `Layout`, into a frame with a row for each rollout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from robot_arena.sheets import limits, numbers
from robot_arena.sheets.cells import CellError, Column, cell_key, is_missing, merge_names, number
from robot_arena.sheets.checks import code_advice
from robot_arena.sheets.comparisons import read_rows
from robot_arena.sheets.fields import CRASH, ENDINGS, ID_FIELDS, is_one_of
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.headers import listed
from robot_arena.sheets.layout import Kind, Layout
from robot_arena.sheets.numbers import is_score, read_counts, read_scores, yes_or_no
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.rollouts.experiment import CONDITION
from robot_arena.sheets.rollouts.rows import note_left_out
from robot_arena.sheets.rollouts.table import occurrences
from robot_arena.sheets.tables import Floats, Indices, Mask, TableError

_PLAYED = ("policy", "task", "suite", "task_number")
NAMES = (*_PLAYED, "failure")
_ACROSS = {Kind.POLICIES: "policy", Kind.TRIALS: "episode", Kind.TASKS: "task"}


@dataclass(eq=False)
class Part:
    """One sheet's rollouts."""

    grid: Grid
    layout: Layout
    frame: pd.DataFrame
    labels: dict[str, str]
    """The fields that its name, its sheet's title or its path give to all of its rollouts."""
    path: tuple[str, ...]
    """Its folders, then its own name unless that is the one that its tool always gives."""
    is_named: bool
    is_log: bool


def read_frame(grid: Grid, layout: Layout, options: ReadOptions) -> pd.DataFrame:
    """It has a column for each field, and for each spare one. `score` is NaN where it is empty."""
    read = _read_scores if layout.cells == "scores" else _read_totals
    score, cells = read(grid, layout, options)
    rows, across = np.divmod(cells, len(layout.across))
    scored = np.bincount(rows, ~np.isnan(score), len(grid)) > 0
    part: dict[str, Any] = {"score": score, "crashed": _crashed(grid)[rows]}
    if options.empty != "fail":
        unknown = np.isnan(score) | (part["crashed"] & (score < 1))
        note_left_out(grid, np.bincount(rows, unknown, len(grid)) > 0, "crashed or have no score")
    spare = (*layout.spare, *filter(None, map(grid.find, options.by)))
    fields = {**layout.columns, **{CONDITION + c.name.removeprefix(CONDITION): [c] for c in spare}}
    for field, columns in fields.items():
        own = rows if len(columns) == 1 else across * len(grid) + rows
        if field in ("seconds", "steps"):
            part[field] = np.concatenate([*map(_times, columns)])[own]
        elif field in (*ID_FIELDS, "cycle", "rater"):
            part[field] = _ids(columns[0])[own]
        elif field.startswith((*NAMES, CONDITION)) and any(c.values != [""] for c in columns):
            part[field] = _names(grid, scored & (field in ("policy", "task")), columns).take(own)
    if layout.kind in _ACROSS:
        part[_ACROSS[layout.kind]] = pd.Categorical.from_codes(across, pd.Index(layout.across))
    if layout.kind in (Kind.POLICIES, Kind.SIDES) and layout.cells == "scores":
        # Each trial that a row stands for had a scene of its own.
        part["pair"] = occurrences(cells) * len(grid) + rows if "count" in grid else rows
    if layout.kind is Kind.SIDES:
        a, b = merge_names([], *fields["policy"])[1]
        grid["policy_a"].reject(scored & (a == b), "is compared with itself.")
        part["opponent"] = np.where(across, a[rows], b[rows])
    return _each_rollout_once(pd.DataFrame(part, copy=False), grid)


def _each_rollout_once(frame: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """A rollout has several rows if several people rated it, or if its scene is split in pairs."""
    other = "opponent" if "opponent" in frame else "rater"
    key = [f for f in frame.columns if f.startswith((*ID_FIELDS, *_PLAYED, CONDITION))]
    if other not in frame or {*ID_FIELDS}.isdisjoint(key) or frame.duplicated([*key, other]).any():
        return frame
    again, scores = frame.duplicated(key), frame.groupby(key, dropna=False)["score"]
    if not again.any() or (other == "opponent" and scores.nunique(dropna=False).max() > 1):
        return frame
    advice = ", at its mean. If each row is a rollout of its own, add --column rater="
    advice = advice if other == "rater" else "."
    grid.warnings.append(f"A rollout has a row for each {other}, and counts once{advice}")
    frame = frame.assign(score=scores.transform("mean"))
    return frame[~again].drop(columns="pair", errors="ignore")


def _read_scores(grid: Grid, layout: Layout, options: ReadOptions) -> tuple[Floats, Indices]:
    """Each rollout's score, and its cell, counted row by row."""
    columns = layout.columns["score"]
    if "out_of" in layout.columns:
        pairs = zip(columns[0].texts(), grid["out_of"].texts(), strict=True)
        shares = [done if is_missing(done) else f"{done}/{total}" for done, total in pairs]
        columns = [replace(columns[0], cells=shares)]
    if columns[0] is grid.get("preference"):
        scores = _preferences(grid, options)
    else:
        scores = read_scores(columns, options, _worths(grid, columns, options))
    cells = np.arange(scores.size)
    if "count" in layout.columns:
        times = read_counts(grid["count"]).repeat(len(columns))
        limits.check("With its counts, the table", rows=times.sum())
        cells = cells.repeat(times)
    return scores.ravel()[cells], cells


def _worths(grid: Grid, columns: Sequence[Column], options: ReadOptions) -> dict[str, float]:
    """The score of each word or code in the columns. One such as "error" has none."""
    texts = {cell_key(text): text for column in columns for text in column.sample}
    crashes = dict.fromkeys(filter(CRASH.fullmatch, texts), np.nan)
    if codes := numbers.codes_of(options):
        if others := [text for key, text in texts.items() if key not in codes | crashes]:
            grid.warnings.append(f"These codes were read as failures: {listed(others)}.")
        if codes.keys().isdisjoint(texts):
            grid.warnings.append(f"No rollout has a code that --success names: {listed(codes)}.")
        seen = (key for column in columns for key in column.parsed(cell_key, "code"))
        return {key: 0.0 for key in seen if not is_missing(key)} | crashes | codes
    if all(column.is_numeric for column in columns):
        return {}
    # Beside another word for yes, or beside S, a T may be a timeout and not "true".
    is_t_a_code = any(key == "s" or yes_or_no(key) for key in texts.keys() - {"t", "true"})
    for column in columns:
        odd = column.having(lambda t: not (is_missing(t) or is_score(t) or CRASH.fullmatch(t)))
        odd |= column.having(lambda text: is_t_a_code and text.lower() == "t")
        column.reject(odd, lambda _: f"is not a score. {code_advice(columns)}")
    return crashes | numbers.YES_NO


def _preferences(grid: Grid, options: ReadOptions) -> Floats:
    fields = {name: grid.fields[name] for name in ("policy_a", "policy_b", "preference")}
    options = replace(options, column={**options.column, "count": ""})
    rows = read_rows(replace(grid, fields=fields), options).sessions.rows
    if len(rows.policies) > 2:
        raise TableError(
            f"{grid.name} has no progress scores, and how often a policy is preferred depends on"
            " its opponents. Use `arena rank` for it."
        )
    grid.warnings.append("With no progress scores, the preferred policy scores 1, and a tie 0.5.")
    return np.column_stack([1 + rows.outcome, 1 - rows.outcome]) / 2


def _read_totals(grid: Grid, layout: Layout, options: ReadOptions) -> tuple[Floats, Indices]:
    """The same, for cells that each stand for several rollouts."""
    sizes, counts = layout.columns.get("rollouts"), []
    for at, column in enumerate(layout.columns["score"]):
        size = np.full(len(grid), options.rollouts or 0)
        size = read_counts(sizes[at % len(sizes)], empty=0) if sizes else size
        if layout.cells == "fractions":
            wins, size = np.array(column.parsed(_fraction, "total"))[column.codes].T
        elif layout.cells == "rates":
            wins = _successes(column, size, options)
        else:
            wins = read_counts(column, empty=-1)
            if not sizes and not options.rollouts and "failures" in grid:
                size = wins.clip(0) + read_counts(grid["failures"], empty=0)
        advice = "Correct it or, if these are percentages, add --progress-scale 100."
        column.reject(wins > size, f"is more than the row's rollouts. {advice}")
        counts.append(np.where(wins < 0, [0 * size, 0 * size, size], [wins, size - wins, 0 * size]))
    times = np.transpose(counts, (2, 0, 1)).ravel()
    limits.check("With its totals, the table", rows=times.sum())
    cells, outcome = np.divmod(np.arange(len(times)).repeat(times), 3)
    return np.array([1, 0, np.nan])[outcome], cells


def _fraction(value: object) -> tuple[int, int]:
    if not (found := numbers.FRACTION.fullmatch(text := cell_key(value))) and not is_missing(text):
        raise CellError("is not a total such as 7/10.")
    return (int(found[1]), int(found[2])) if found else (0, 0)


def _successes(rates: Column, rollouts: Indices, options: ReadOptions) -> Indices:
    """-1 if empty. A rate must be a whole number of successes, up to its digits."""
    if options.progress_scale is None and rates.name.casefold().endswith("pc_success"):
        options = ReadOptions(progress_scale=100)
    exact = read_scores([rates], options)[:, 0] * rollouts
    rates.reject(
        np.abs(exact - np.rint(exact)) > 0.00501 * rollouts,
        lambda row: (
            f"is no whole number of successes in {rollouts[row]:,} rollouts. A mean of partial"
            " scores cannot be tested: give a row for each rollout."
        ),
    )
    return np.nan_to_num(np.rint(exact), nan=-1).astype(np.intp)


def _crashed(grid: Grid) -> Mask:
    crashed = np.zeros(len(grid), bool)
    if error := grid.get("error"):
        crashed |= error.each(lambda v: not is_missing(cell_key(v)) and yes_or_no(v) != 0, bool)
    for column in grid.columns:
        if column is grid.get("failure") or is_one_of(column.name, ENDINGS):
            crashed |= column.having(CRASH.fullmatch)
    return crashed


def _names(grid: Grid, needed: Mask, columns: Sequence[Column]) -> "pd.Categorical":
    """The columns' names, end to end. A cell may be empty only in a row that is not `needed`."""
    names, codes = merge_names(grid.warnings, *columns)
    for column, own in zip(columns, codes, strict=True):
        column.reject(needed & (own < 0), "is empty. Fill it in.")
    return pd.Categorical.from_codes(np.concatenate(codes), pd.Index(names, dtype=object))


def _ids(column: Column) -> Any:
    """Numbers where the cells are, so that 7, 07 and 7.0 are one scene. NaN if empty."""
    if column.is_numeric or not np.isnan(column.numbers).any():
        return column.numbers
    words = column.each(lambda value: cell_key(value) or np.nan, object)
    return np.where(np.isnan(column.numbers), words, column.numbers)


def _times(column: Column) -> Floats:
    if column.is_numeric:
        return column.numbers
    return column.each(lambda value: number(str(value).rstrip("s")), float)
