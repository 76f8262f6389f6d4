"""Comparisons as arrays: what the ranking methods and the audit take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robot_arena.errors import UserError

Indices = NDArray[np.intp]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

NAMED = {"organization": "organizations", "evaluator": "evaluators", "category": "categories"}


class TableError(UserError, ValueError):
    """A table cannot be used. The message is written for the person who made it."""


@dataclass(frozen=True, eq=False)
class Comparisons:
    """Counted sessions. Every array has one entry a comparison and may be read-only.

    `a` and `b` index `policies`; `organization`, `evaluator` and `category` index their plurals,
    with -1 for unknown. All the name tuples are sorted. `outcome` is +1 where A was preferred,
    0 for a tie and -1 for B. Progress runs from 0 to 1, NaN where missing. `completed_at` is
    UTC, NaT where unknown.
    """

    policies: tuple[str, ...]
    a: Indices
    b: Indices
    outcome: NDArray[np.int8]
    progress_a: Floats
    progress_b: Floats
    organizations: tuple[str, ...]
    organization: Indices
    evaluators: tuple[str, ...]
    evaluator: Indices
    categories: tuple[str, ...]
    category: Indices
    completed_at: NDArray[np.datetime64]
    warnings: tuple[str, ...] = ()
    scene: Indices | None = None
    """Rows with one value share a scene; -1, or no array, means a scene of its own."""
    read_as: Mapping[str, Any] | None = None
    """For a sheet: its `layout`, the header of each field in `columns`, and the `unused` ones."""

    def __len__(self) -> int:
        return len(self.a)

    @property
    def scored(self) -> Mask:
        """Which rows have a progress score."""
        return ~(np.isnan(self.progress_a) & np.isnan(self.progress_b))

    def select(self, rows: ArrayLike) -> "Comparisons":
        """Keep the rows of a mask or an index array, and only the names that they use."""
        chosen: NDArray[Any] = np.asarray(rows)
        chosen = chosen if chosen.dtype == bool else chosen.astype(np.intp)
        own = {name: v[chosen] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        own["policies"], own["a"], own["b"] = in_use(self.policies, own["a"], own["b"])
        for field, names in NAMED.items():
            own[names], own[field] = in_use(getattr(self, names), own[field])
        return replace(self, **own)


@dataclass(frozen=True, eq=False)
class Sessions:
    """Every row of a table, counted or not. `status` indexes `statuses`.

    In an uncounted row of `rows`, a policy may be -1 and a missing preference reads as 0.
    """

    rows: Comparisons
    statuses: tuple[str, ...]
    status: Indices

    def having(self, *statuses: str) -> Mask:
        return np.array([name in statuses for name in self.statuses], dtype=bool)[self.status]

    def counted(self) -> Comparisons:
        are_all = self.statuses == ("counted",)
        return self.rows if are_all else self.rows.select(self.having("counted"))


def reading_of(read_as: Mapping[str, Any]) -> str:
    """What a sheet was read as, in words."""
    parts = [f"{field} from {header}" for field, header in read_as["columns"].items()]
    parts += [f"the condition {name}" for name in read_as.get("conditions", ())]
    scenes = f" Scenes: {read_as['scenes']}." if "scenes" in read_as else ""
    unused = f" Not used: {', '.join(read_as['unused'])}." if read_as["unused"] else ""
    return f"Read as {read_as['layout']}: {'; '.join(parts)}.{scenes}{unused}"


def in_use(names: Sequence[str], *columns: Indices) -> tuple[Any, ...]:
    """The names that the columns use, then each column as indices into those."""
    used = np.zeros(len(names) + 1, dtype=bool)  # the last place is where -1 points
    for column in columns:
        used[column] = True
    renumbered = np.append(np.cumsum(used[:-1]) - 1, -1)
    return tuple(compress(names, used)), *(renumbered[column] for column in columns)
