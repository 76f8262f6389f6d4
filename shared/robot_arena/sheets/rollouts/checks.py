"""Refusals for sheets whose rows are not what they seem: steps, stages, or running totals."""

import shlex
from collections.abc import Sequence

import numpy as np

from robot_arena.sheets.cells import Column
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.headers import column_flag, quoted
from robot_arena.sheets.numbers import counts_rows, form_of, number, yes_or_no
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.rollouts.fields import FRAME, ID_FIELDS, NEITHER, has_word, is_one_of
from robot_arena.sheets.rollouts.table import group_numbers
from robot_arena.sheets.tables import TableError


def check_rollouts(grid: Grid, score: Column, options: ReadOptions) -> None:
    """Refuse a sheet that gives one rollout several rows, by step, stage or metric."""
    told = [*map(grid.find, (*options.by, *filter(None, options.column.values())))]
    keys = [grid[field] for field in ("policy", "task", *ID_FIELDS) if field in grid]
    for column in grid.columns if any(field in grid for field in ID_FIELDS) else ():
        is_frame = is_one_of(column.name, FRAME)
        is_part = is_one_of(column.name, ("stage", "subtask", "phase", "metric"))
        if not (is_frame or is_part) or column in told or len(column.sample) < 2:
            continue
        goes_on = np.diff(group_numbers(*(key.codes for key in keys if key is not column))) == 0
        flag = f"If each row is a rollout of its own, add --by {shlex.quote(column.name)}"
        if is_frame:
            counts_on = np.diff(column.spread([*map(number, column.values)], float)) == 1
            if (goes_on & counts_on).mean() > 0.8:
                raise TableError(
                    f"{grid.name} has a row for each {column.name} of an episode. Keep one row for"
                    f" each episode, with its result. {flag}"
                )
            continue
        # A stage succeeds only after the one before it, which tasks of their own would not.
        wins = score.spread([bool(yes_or_no(value)) for value in score.values], int)
        goes_on &= np.diff(column.codes) != 0
        are_stages = goes_on.sum() >= 10 and (np.diff(wins)[goes_on] <= 0).all()
        if are_stages or is_one_of(column.name, ("metric",)):
            chosen = column.sample[-1] if are_stages else column.sample[0]
            chosen = next((text for text in column.sample if "success" in text.lower()), chosen)
            raise TableError(
                f"{grid.name} has a row for each {column.name} of a rollout. Choose one, such as"
                f" --where {shlex.quote(f'{column.name}={chosen}')}. {flag}"
            )


def check_totals(grid: Grid, score: Column, options: ReadOptions) -> None:
    """Refuse totals that would count some rollouts many times, or not at all."""
    if size := grid.get("rollouts"):
        if len(size.sample) > 5 and size.sample[0] == "1" and counts_rows(size):
            raise TableError(
                f"{quoted(size.name)} counts 1, 2, 3 and on, so {quoted(score.name)} may be a"
                " running total. If so, keep only the last row of each run. If each row is one"
                " rollout's score, add --column rollouts="
                f" {column_flag('score', score.name)}"
            )
    elif "failures" in grid and "failures" not in options.column and not options.rollouts:
        for column in grid.others():
            is_count = form_of(column) in ("counts", "flags") and any(map(number, column.sample))
            if is_count and has_word(column.name, NEITHER):
                flag = column_flag("failures", grid["failures"].name)
                raise TableError(
                    f"{quoted(column.name)} may count rollouts that are neither successes nor"
                    " failures. If so, say how many there were in all, in a column called rollouts"
                    f" or as --rollouts 50. If not, add {flag}"
                )


def check_counts(columns: Sequence[Column], rollouts: int) -> None:
    """Refuse whole numbers that fit as well as percentages of so many `rollouts`."""
    values = [number(text) or 0 for column in columns for text in column.sample]
    may_be_either = all(value <= rollouts and value * rollouts % 100 == 0 for value in values)
    if may_be_either and any(values) and rollouts != 100 and "successes" not in columns[0].name:
        raise TableError(
            f"The cells under {quoted(columns[0].name)} may be percentages or successes out of"
            f" {rollouts}. Say which, with --progress-scale 100 or --progress-scale {rollouts}."
        )
