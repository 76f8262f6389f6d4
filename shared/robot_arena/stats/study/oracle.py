"""The table of every policy's progress on the same tasks, whose column means are the oracle."""

import os
from dataclasses import dataclass

import numpy as np

from robot_arena.stats.comparisons import TableError
from robot_arena.stats.counts import Floats
from robot_arena.stats.tables import (
    ReadOptions,
    clean_text,
    parse_progress,
    read_frame,
)


@dataclass(frozen=True, eq=False)
class Oracle:
    """`progress` is (tasks, policies), from 0 to 1, with NaN where a policy was not run."""

    policies: tuple[str, ...]
    progress: Floats

    @property
    def means(self) -> Floats:
        return np.asarray(np.nanmean(self.progress, axis=0))


def read_oracle(
    path: str | os.PathLike[str], policies: tuple[str, ...], options: ReadOptions
) -> Oracle:
    """Read the column of each of `policies`. Other columns, such as session_id, are not used."""
    frame = read_frame(path, policies, options)
    headers = frame.attrs.get("headers", {})
    written = {clean_text(headers.get(column, column)): column for column in frame.columns}
    folded = {name.casefold(): column for name, column in written.items()}
    columns = [written.get(policy, folded.get(policy.casefold(), policy)) for policy in policies]
    progress = parse_progress(frame, columns, options)
    for policy, scores in zip(policies, progress.T, strict=True):
        if np.isnan(scores).all():
            raise TableError(f"The progress table has no scores for {policy}.")
    return Oracle(policies, progress)
