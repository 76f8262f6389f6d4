"""Means that weight tasks equally, and their intervals."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import ndtri

from robot_arena.sheets.rollouts.table import Floats, Rollouts, group_numbers
from robot_arena.sheets.tables import Indices


@dataclass(frozen=True, eq=False)
class Sample:
    """Independent values, each the mean of `rollouts` scores on one scene."""

    value: Floats
    task: Indices
    scene: Indices
    rollouts: Floats

    def where(self, kept: np.ndarray) -> "Sample":
        return Sample(self.value[kept], self.task[kept], self.scene[kept], self.rollouts[kept])

    def weights(self) -> Floats:
        """They sum to 1, and every task has the same share."""
        per_task = np.bincount(self.task, self.rollouts)
        return np.asarray(self.rollouts / per_task[self.task] / np.count_nonzero(per_task))

    def mean(self) -> float:
        return float(self.weights() @ self.value)

    def variance(self) -> float:
        """Of one value, with half a value added at 0 and at 1 so that it is never 0."""
        spread = self.weights() @ (self.value - self.mean()) ** 2
        return float((len(self.value) * spread + 0.25) / (len(self.value) + 1))


# The tests, the posterior and the tables all start from these.
_SCENES: WeakKeyDictionary[Rollouts, tuple[Sample, Indices]] = WeakKeyDictionary()


def scenes_of(table: Rollouts) -> tuple[Sample, Indices]:
    """All scores, and the policy of each. Repeats of a scene are averaged into one draw."""
    if table not in _SCENES:
        _SCENES[table] = _averaged(table)
    return _SCENES[table]


def _averaged(table: Rollouts) -> tuple[Sample, Indices]:
    scene = np.arange(len(table)) if table.scene is None else table.scene
    unit = group_numbers(scene, table.policy)
    rollouts = np.bincount(unit).astype(float)
    row = np.empty(len(rollouts), np.intp)
    row[unit] = np.arange(len(table))
    every = Sample(np.bincount(unit, table.score) / rollouts, table.task[row], scene[row], rollouts)
    return every, table.policy[row]


def samples_of(table: Rollouts) -> list[Sample]:
    """Each policy's scores."""
    every, owner = scenes_of(table)
    return [every.where(owner == policy) for policy in range(len(table.policies))]


def paired_differences(first: Sample, second: Sample) -> Sample:
    """The first policy's score less the second's, on each scene that both ran."""
    place = np.full(max(first.scene.max(initial=0), second.scene.max(initial=0)) + 1, -1)
    place[second.scene] = np.arange(len(second.scene))
    partner = place[first.scene]
    shared = first.where(partner >= 0)
    values = shared.value - second.value[partner[partner >= 0]]
    return Sample(values, shared.task, shared.scene, np.ones(len(values)))


def rounded(value: float) -> float:
    """Without the last digits, which depend on the order of the rows."""
    return round(float(value), 13) + 0.0


def mean_interval(sample: Sample, confidence: float) -> tuple[float, float]:
    """With unequal weights, the number of scores is Kish's effective sample size."""
    weights, mean = sample.weights(), sample.mean()
    size = 1 / float(weights @ weights)
    spread = size * float(weights**2 @ (sample.value - mean) ** 2)
    low, high = agresti_coull(mean, spread, size, confidence)
    return float(low), float(high)


def agresti_coull(mean: Any, variance: Any, size: Any, confidence: float) -> tuple[Floats, Floats]:
    """Add z²/2 scores of 0 and of 1, then use the normal interval."""
    z = float(ndtri((1 + confidence) / 2))
    total = size + z * z
    centre = (size * mean + z * z / 2) / total
    square = (size * (variance + mean**2) + z * z / 2) / total
    reach = z * np.sqrt(np.maximum(square - centre**2, 0) / total)
    return np.clip(centre - reach, 0, mean), np.clip(centre + reach, mean, 1)
