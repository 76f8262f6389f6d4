"""The table of every policy's progress on the same tasks, whose column means are the oracle."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from robot_arena.sheets import ReadOptions
from robot_arena.sheets.files import read_grid
from robot_arena.sheets.numbers import read_scores
from robot_arena.sheets.tables import Comparisons, TableError
from robot_arena.stats.ranking.counts import Floats


@dataclass(frozen=True, eq=False)
class Oracle:
    """`progress` is (tasks, policies), from 0 to 1, with NaN where a policy was not run."""

    policies: tuple[str, ...]
    progress: Floats

    @property
    def means(self) -> Floats:
        return np.asarray(np.nanmean(self.progress, axis=0))


def read_oracle(path: str | os.PathLike[str], rows: Comparisons, options: ReadOptions) -> Oracle:
    """Read the column of each policy in `rows`. Other columns, such as session_id, are not used."""
    name, policies = Path(path).name, rows.policies
    try:
        grid = read_grid(path, dict.fromkeys(policies, ()), replace(options, column={}))
        if absent := [name for name in policies if name not in grid]:
            raise grid.lacks(absent)
        progress = read_scores([grid[policy] for policy in policies], options)
    except TableError as error:  # a study has two files, so a row number alone is not enough
        raise TableError(str(error) if name in str(error) else f"{name}: {error}") from None
    for policy, scores in zip(policies, progress.T, strict=True):
        if np.isnan(scores).all():
            raise TableError(f"{name} has no scores for {policy}.")
    compared = np.concatenate([rows.progress_a, rows.progress_b])
    if (scale := options.progress_scale) and rows.scored.any():
        within_one = [np.nanmax(scores) <= 1 / scale for scores in (compared, progress)]
        if within_one[0] != within_one[1]:
            raise TableError(
                f"--progress-scale {scale:g} applies to both files, but"
                f" {'the table of comparisons' if within_one[0] else name} has no score above 1."
                " Put both on one scale."
            )
    return Oracle(policies, progress)
