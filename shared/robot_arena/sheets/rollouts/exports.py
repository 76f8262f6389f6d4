"""An experiment's export, whose headers are fixed and whose tasks may have any name."""

from dataclasses import replace
from typing import Any

from robot_arena.sheets.cells import CellError, clean_text, is_missing, merge_names
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.numbers import number, read_counts, read_scores, yes_or_no
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.rollouts.experiment import (
    CONDITION_PREFIX,
    MEASURES,
    SETTINGS,
    experiment_rollouts,
)
from robot_arena.sheets.rollouts.rows import matching
from robot_arena.sheets.rollouts.table import Rollouts
from robot_arena.sheets.tables import TableError

_PLACE = ("round", "cycle", "cycle_rounds")
_SCORES = ("score", "original_score")


def is_export(grid: Grid) -> bool:
    return all(map(grid.find, (*_PLACE, "task", "policy", "score")))


def read_export(grid: Grid, options: ReadOptions) -> Rollouts:
    fields = (
        *_PLACE,
        *_SCORES,
        "task",
        "policy",
        "failure",
        "ended",
        "seconds",
        "steps",
        *MEASURES,
    )
    grid = grid.with_fields(dict.fromkeys(fields, ()))
    where = [*options.where, *(f"policy={name}" for name in options.policy)]
    if not len(grid) or not len(grid := grid.take(matching(grid, where))):
        raise TableError(" ".join([f"{grid.name} has no rollouts.", *grid.warnings]))
    used = {field: grid[field] for field in grid.fields}
    for column in [*grid.others(), *filter(None, map(grid.find, options.by))]:
        if column.name.startswith(CONDITION_PREFIX) or column in map(grid.find, options.by):
            used[CONDITION_PREFIX + column.name.removeprefix(CONDITION_PREFIX)] = column
    columns: dict[str, Any] = {}
    for field, column in used.items():
        if field in _PLACE:
            columns[field] = read_counts(column)
        elif field in _SCORES:
            columns[field] = read_scores([column], options)[:, 0]
        elif field in ("seconds", "steps", *MEASURES):
            columns[field] = column.spread(column.parsed(_number), float)
        else:
            columns[field] = column.texts()
    names, (policy,), warnings = merge_names(grid["policy"])
    grid["policy"].reject(policy < 0, "name", lambda _: "is empty.")
    columns["policy"] = [names[code] for code in policy]
    columns.setdefault("original_score", columns["score"])  # the first exports had no voids
    settings = settings_of(grid)
    unused = [c.name for c in grid.others() if c not in used.values() and c.name not in SETTINGS]
    headers = {field: grid[field].name for field in ("policy", "task", "score", "round")}
    read_as = {"layout": "an experiment's export", "columns": headers, "unused": unused}
    table = experiment_rollouts(columns)
    return replace(table, settings=settings, read_as=read_as, warnings=tuple(warnings))


def settings_of(grid: Grid) -> dict[str, Any]:
    """What an export repeats in every row. That of an imported experiment may have no cycles."""
    if not (grid.find("margin") and grid.find("confidence")):
        return {}
    settings: dict[str, Any] = {}
    for name, kind in SETTINGS.items():
        if column := grid.find(name):
            values = column.parsed(clean_text if kind is str else _number)
            if len(set(values)) > 1:
                problem = "differs from the first row's. Compare one experiment at a time."
                column.refuse(int((column.codes != column.codes[0]).argmax()), problem)
            settings |= {} if values[0] in ("", None) else {name: kind(values[0])}
    return settings


def _number(value: object) -> float | None:
    found = number(value) if yes_or_no(value) is None else yes_or_no(value)
    if found is None and not is_missing(clean_text(value)):
        raise CellError("is not a number.")
    return found
