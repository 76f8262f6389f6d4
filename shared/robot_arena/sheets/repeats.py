"""Rows that are not separate trials: copies of a row, and pairs made from one scene's rollouts."""

import re

import numpy as np
import pandas as pd

from robot_arena.sheets.grid import Grid
from robot_arena.sheets.tables import Comparisons, Indices, Mask

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_CHANCE = 1e-4  # scores that repeat exactly show reuse only if chance would do so this rarely


def copies(grid: Grid) -> Mask:
    """The rows that repeat an earlier one with its id, as when two exports are joined.

    Where one id covers many trials, identical rows are natural, and none is a copy.
    """
    ids = grid.get("session_id")
    if ids is None or len(ids.values) == len(grid):
        return np.zeros(len(grid), dtype=bool)
    again = pd.Index(ids.codes).duplicated() & ids.each(str, bool)
    cells = pd.DataFrame({at: each.codes for at, each in enumerate(grid.columns) if each.name})
    same: Mask = cells.duplicated().to_numpy() & again
    is_one_trial = same.sum() == again.sum() <= len(grid) / 2 and len(ids.values) > 1
    return same if is_one_trial else same & ids.having(_UUID.fullmatch)


def shared_scenes(grid: Grid, rows: Comparisons, counted: Mask) -> Indices | None:
    """Which of the grid's rows share a scene, or -1. Refuses rows that reuse one rollout."""
    for field in filter(grid.__contains__, ("session_id", "scene", "instruction")):
        column, task = grid[field], grid.get("instruction") if field == "scene" else None
        if len(column.values) == len(grid):
            return None
        group = pd.factorize(column.codes + (task.codes * len(column.values) if task else 0))[0]
        group = np.where(counted & column.each(str, bool), group, -1)
        if not (again := pd.Index(group).duplicated() & (group >= 0)).any():
            continue
        first = grid.rows[group == group[again][0]][0]
        if _reuses_rollouts(rows, group, field):
            column.reject(
                again,
                f"is also in row {first}. Rows that share a scene use the same rollouts, and"
                " ranking them as separate trials would tell equal policies apart. Use"
                " `arena compare`, which counts each scene once. If every row had rollouts of"
                f" its own, add --column {field}=",
            )
        if field == "session_id":
            grid.warnings.append(
                f"Rows {first} and {grid.rows[again][0]} have the same session_id"
                f" (repeats in all: {again.sum()}). Every row is counted."
            )
        return None if field == "instruction" else group
    return None


def _reuses_rollouts(rows: Comparisons, group: Indices, field: str) -> bool:
    a, b = (rows.a, rows.b, rows.progress_a), (rows.b, rows.a, rows.progress_b)
    sides = pd.DataFrame(np.hstack([a, b]).T, columns=["policy", "opponent", "progress"])
    sides = sides.assign(scene=np.tile(group, 2)).query("scene >= 0")
    again = sides.duplicated(["scene", "policy"])
    if sides.duplicated(["scene", "policy", "progress"]).sum() < again.sum():
        return False
    # A policy against several others, each once, is a scene split into its pairs.
    new_opponent = again & ~sides.duplicated(["scene", "policy", "opponent"])
    all_pairs = new_opponent.sum() > max(again.sum() / 2, len(rows) / 10)
    if field == "session_id" and all_pairs:
        return True
    if field == "instruction" and not all_pairs:  # a task may well have one score every time
        return False
    shares = sides.groupby("policy")["progress"].value_counts(normalize=True, dropna=False)
    chance_of_same = (shares**2).groupby("policy").sum()
    return bool(np.log(sides["policy"][again].map(chance_of_same)).sum() < np.log(_CHANCE))
