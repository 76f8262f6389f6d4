"""An experiment's export, whose headers are fixed and whose tasks may have any name."""

from typing import Any

import numpy as np

from robot_arena.sheets.cells import CellError, cell_key, is_missing, merge_names, number
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.numbers import YES_NO, read_counts, read_scores
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.rollouts import experiment
from robot_arena.sheets.rollouts.experiment import CONDITION, NUMBERS, PLACES, SETTINGS
from robot_arena.sheets.rollouts.rows import matching
from robot_arena.sheets.rollouts.table import Rollouts
from robot_arena.sheets.tables import TableError

_FIELDS = dict.fromkeys(("policy", "task", "failure", "ended", *PLACES, *NUMBERS, *SETTINGS), ())


def is_export(grid: Grid) -> bool:
    """That of an imported experiment may have no cycles, but repeats its question in every row."""
    asked = [grid.find("margin"), grid.find("confidence")]
    has_question = all(column and len(column.values) == 1 for column in asked)
    return all(map(grid.find, ("policy", "score", *(() if has_question else ("task", *PLACES)))))


def read_export(grid: Grid, options: ReadOptions) -> Rollouts:
    grid = grid.with_fields(_FIELDS)
    where = [*options.where, *(f"policy={name}" for name in options.policy)]
    if not len(grid) or not len(grid := grid.take(matching(grid, where))):
        raise TableError(" ".join([f"{grid.name} has no rollouts.", *grid.warnings]))
    conditions = [column for column in grid.others() if column.name.startswith(CONDITION)]
    conditions += filter(None, map(grid.find, options.by))
    columns: dict[str, Any] = {
        CONDITION + column.name.removeprefix(CONDITION): column.texts() for column in conditions
    }
    for field in grid.fields:
        column = grid[field]
        if field in SETTINGS:
            problem = "differs from the first row's. Compare one experiment at a time."
            column.reject(column.each(cell_key, object) != cell_key(column.values[0]), problem)
            is_text = SETTINGS[field] is str
            columns[field] = column.texts() if is_text else column.parsed(_number, field)
        elif field.endswith("score"):
            columns[field] = read_scores([column], options)[:, 0]
        elif field in NUMBERS:
            columns[field] = column.read(_number, field, np.nan)
        else:
            columns[field] = read_counts(column) if field in PLACES else column.texts()
    names, (policy,) = merge_names(grid.warnings, grid["policy"])
    grid["policy"].reject(policy < 0, "is empty.")
    columns |= {"policy": np.array(names, object)[policy]}
    columns |= {"empty": [options.empty]} if options.empty else {}
    used = {f: grid[f].name for f in ("policy", "task", "score", "round") if f in grid}
    unused = [column.name for column in grid.others() if column not in conditions]
    read_as = {"layout": "an experiment's export", "columns": used, "unused": unused}
    return experiment.every_rollout(columns, read_as=read_as, warnings=tuple(grid.warnings))


def _number(value: object) -> float | None:
    if (found := YES_NO.get(cell_key(value), number(value))) is None and not is_missing(str(value)):
        raise CellError("is not a number.")
    return found
