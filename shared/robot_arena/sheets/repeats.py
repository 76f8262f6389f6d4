"""Rows that are not separate trials: copies of a row, and pairs made from one scene's rollouts."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robot_arena.sheets.cells import Column
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.tables import Comparisons, Indices

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

# Scores that repeat exactly show reuse only if chance would do the same this rarely.
_CHANCE = 1e-4


def groups_of(column: Column, within: Column | None = None) -> Indices:
    """A number for each row that is the same where the cells are, and -1 for an empty cell."""
    empty = column.spread([value == "" for value in column.values], bool)
    codes = column.codes + (0 if within is None else within.codes * len(column.values))
    return np.where(empty, -1, pd.factorize(codes)[0])


def copies(grid: Grid) -> NDArray[np.bool_]:
    """The rows that repeat an earlier one with its id, as when two exports are joined.

    Where one id covers many trials, identical rows are natural, and none is a copy.
    """
    ids = grid.get("session_id")
    if ids is None or len(ids.values) == len(grid):
        return np.zeros(len(grid), dtype=bool)
    group = groups_of(ids)
    again = pd.Series(group).duplicated().to_numpy() & (group >= 0)
    cells = pd.DataFrame({at: each.codes for at, each in enumerate(grid.columns) if each.name})
    same: NDArray[np.bool_] = cells.duplicated().to_numpy() & again
    if same.sum() == again.sum() <= len(grid) / 2 and len(ids.values) > 1:
        return same
    return same & ids.having(_UUID.fullmatch)


def shared_scenes(
    grid: Grid, rows: Comparisons, source: Indices
) -> tuple[Indices | None, list[str]]:
    """Which of `rows` share a scene, and a warning. Refuses rows that reuse one rollout.

    `source` is each one's row in the grid, and -1 for one that is not counted.
    """
    for field in ("session_id", "scene", "instruction"):
        if (column := grid.get(field)) is None:
            continue
        if len(column.values) == len(grid):
            return None, []
        group = groups_of(column, grid.get("instruction") if field == "scene" else None)
        group = np.where(source < 0, -1, group[source])
        again = pd.Series(group).duplicated().to_numpy() & (group >= 0)
        if not again.any():
            continue
        second = int(np.argmax(again))
        first = grid.rows[source[np.argmax(group == group[second])]]
        if _reuses_rollouts(rows, group, field=field):
            column.refuse(
                source[second],
                f"is also in row {first}. Rows that share a scene use the same rollouts, and"
                " ranking them as separate trials would tell equal policies apart. Use"
                " `arena compare`, which counts each scene once. If every row had rollouts of"
                f" its own, add --column {field}=",
            )
        if field == "session_id":
            return group, [
                f"Rows {first} and {grid.rows[source[second]]} have the same session_id"
                f" (repeats in all: {again.sum()}). Every row is counted."
            ]
        return (group if field == "scene" else None), []
    return None, []


def _reuses_rollouts(rows: Comparisons, group: Indices, field: str) -> bool:
    sides = pd.DataFrame(
        {
            "scene": np.tile(group, 2),
            "policy": np.concatenate([rows.a, rows.b]),
            "opponent": np.concatenate([rows.b, rows.a]),
            "progress": np.concatenate([rows.progress_a, rows.progress_b]),
        }
    ).query("scene >= 0")
    again = sides.duplicated(["scene", "policy"])
    same_score = sides.duplicated(["scene", "policy", "progress"])
    if same_score.sum() < again.sum():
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
