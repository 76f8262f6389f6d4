"""Rollouts as arrays: what every layout becomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from robot_arena.sheets.tables import Floats as Floats
from robot_arena.sheets.tables import Indices, Mask


class Labels(NamedTuple):
    """Entry i is `names[codes[i]]`, or has no label if its code is -1."""

    names: Sequence[Any]
    codes: Indices


@dataclass(frozen=True, kw_only=True, eq=False)
class Doubt:
    """Another way to count the same rollouts. A claim is made only if it holds for both."""

    cause: str
    """Such as: 25 of oak's 60 scores are empty."""
    remedy: str
    """What would settle it, as a sentence."""
    table: "Rollouts"
    """It has the same `policies` and `tasks`, of which some may have no rollout."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Rollouts:
    """Each array has one entry for each rollout. `policy` and `task` index the names."""

    policies: tuple[str, ...]
    tasks: tuple[str, ...]
    """One empty name if the table has no tasks."""
    policy: Indices
    task: Indices
    score: Floats
    """From 0 to 1. NaN, for none, only until the rollouts are `counted`."""
    original_score: Floats | None = None
    """The score when the names could first be seen."""
    scene: Indices | None = None
    """Rollouts with one number had the same task and scene. Later scenes have higher numbers."""
    cycle: Indices | None = None
    """From 1, in the order in which the cycles were assigned."""
    cycle_rounds: Indices | None = None
    """How many rounds the rollout's cycle has when it is complete."""
    time: Floats | None = None
    """How long the rollout took, in `time_unit`. NaN where that is not known."""
    time_unit: Literal["seconds", "steps"] = "seconds"
    conditions: Mapping[str, Labels] = field(default_factory=dict)
    """What splits a policy's rollouts, such as an object or a setting."""
    failure: Labels | None = None
    """Why the rollout failed."""
    measures: Mapping[str, Floats] = field(default_factory=dict)
    """Other numbers about a rollout, such as `rate` and `waited`. NaN where not known."""
    crashed: Mask | None = None
    doubts: tuple[Doubt, ...] = ()
    ordered: bool = True
    """False for totals, which do not say in which order the rollouts were run."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What an experiment's export records of its question, such as the budget."""
    read_as: Mapping[str, Any] | None = None
    """For a sheet: its `layout`, the header of each field in `columns`, and the `unused` ones."""
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.score)

    @property
    def yes_or_no(self) -> bool:
        return bool(((self.score == 0) | (self.score == 1)).all())

    def take(self, rows: Any) -> "Rollouts":
        """The rollouts of a mask or an index array, with all the names and without the doubts."""

        def taken(value: Any) -> Any:
            if isinstance(value, Labels):
                return Labels(value.names, value.codes[rows])
            if isinstance(value, dict):
                return {key: taken(each) for key, each in value.items()}
            return value[rows] if isinstance(value, np.ndarray) else value

        return Rollouts(**taken(vars(self) | {"doubts": ()}))


def group_numbers(*columns: Indices) -> Indices:
    """Number the distinct combinations of `columns` from 0, as they first appear."""
    numbers = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        numbers = _numbered(numbers * (column.max(initial=0) + 2) + column + 1)
    return numbers


def _numbered(keys: Indices) -> Indices:
    if keys.max(initial=0) > 8 * len(keys):
        return pd.factorize(keys)[0]
    # Unlike a hash table, this reads memory in order, so it does not slow down as tables grow.
    rows = np.arange(len(keys))
    first = np.full(keys.max(initial=0) + 1, len(keys))
    np.minimum.at(first, keys, rows)
    first = first[keys]
    return np.asarray((first == rows).cumsum()[first] - 1)


def splits(groups: Indices, by: Indices | None = None) -> bool:
    """Whether some group has several values of `by`, or else several rows."""
    parts = len(groups) if by is None else group_numbers(groups, by).max() + 1
    return bool(parts > np.count_nonzero(np.bincount(groups + 1)))


def occurrences(*columns: Indices) -> Indices:
    """For each row, how many earlier rows have the same values."""
    groups = group_numbers(*columns)
    return np.asarray(pd.Series(groups).groupby(groups).cumcount(), np.intp)
