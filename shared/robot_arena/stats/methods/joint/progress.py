"""Abilities in units of progress, by weighted least squares.

A comparison gives two observations. In the difference of its two scores the task's difficulty
cancels. Their sum is noisier, and needs a level for each source and period, because labs grade
differently and tasks change.
"""

from dataclasses import dataclass

import numpy as np

from robot_arena.stats.comparisons import Comparisons, Indices
from robot_arena.stats.counts import Floats, Mask, laplacian
from robot_arena.stats.methods.joint.evidence import Records
from robot_arena.stats.methods.joint.preference import PreferenceFit, pair_sums
from robot_arena.stats.methods.joint.trust import ROW_INFORMATION, Disagreement

PERIOD_LENGTH = 20
"""Comparisons of one source that share a level."""
MAX_PERIODS = 32
SETTINGS = {"period_length": PERIOD_LENGTH, "max_periods": MAX_PERIODS}
_USUAL_VARIANCE = 0.15  # of a difference; counts as one comparison
_MAX_CORRELATION = 0.95


@dataclass(frozen=True, eq=False)
class Equations:
    """`information @ ability = total`, where `total` has the covariance `noise`."""

    information: Floats
    total: Floats
    noise: Floats

    def plus(self, other: "Equations", weight: float) -> "Equations":
        return Equations(
            self.information + weight * other.information,
            self.total + weight * other.total,
            self.noise + weight**2 * other.noise,
        )

    def over(self, variance: float) -> "Equations":
        return Equations(self.information / variance, self.total / variance, self.noise / variance)

    def inverse(self) -> Floats:
        return np.linalg.inv(ridged(self.information))

    def solution(self) -> Floats:
        return np.linalg.solve(ridged(self.information), self.total).astype(np.float64)


@dataclass(frozen=True, eq=False)
class ProgressFit:
    equations: Equations
    with_preference: Floats
    """The covariance of `equations.total` with the gradient of the preference fit."""
    scored: Mask | slice
    from_difference: Floats
    """Each scored row's residual times its precision, as is `from_sum`."""
    from_sum: Floats
    precisions: tuple[float, float]
    """Of a difference and of a sum."""

    @property
    def unit(self) -> float:
        """The progress that is as hard to measure as one unit of log-odds usually is."""
        return float(np.sqrt(ROW_INFORMATION / sum(self.precisions)))

    def disagreement(self, records: Records) -> Disagreement:
        apart, together = self.from_difference, self.from_sum
        surplus = records.total(together + apart, together - apart, self.scored)
        ones = np.ones(len(apart))
        each = self.precisions[0] + self.precisions[1] * (1 - records.share)
        information = records.total(ones, ones, self.scored) * each + 1e-9
        return Disagreement(surplus / information / self.unit, information * self.unit**2)


@dataclass(frozen=True, eq=False)
class ProgressRows:
    """The comparisons in which both policies have a progress score."""

    size: int
    scored: Mask | slice
    a: Indices
    b: Indices
    level: Indices
    difference: Floats
    sum: Floats

    @classmethod
    def of(cls, rows: Comparisons, records: Records) -> "ProgressRows | None":
        difference = rows.progress_a - rows.progress_b
        known = ~np.isnan(difference)
        if not known.any():
            return None
        scored = slice(None) if known.all() else known
        level = _levels(records.row_source[scored], rows.completed_at[scored])
        both = (rows.progress_a + rows.progress_b)[scored]
        a, b = rows.a[scored], rows.b[scored]
        return cls(len(rows.policies), scored, a, b, level, difference[scored], both)

    def fit(self, weights: Floats, preferences: PreferenceFit) -> ProgressFit:
        weights, pair = weights[self.scored], preferences.pair[self.scored]
        squares = weights**2
        once, twice = (pair_sums(pair, values, self.size) for values in (weights, squares))
        weighted = weights * self.difference
        total = self._per_policy(self.a, weighted) - self._per_policy(self.b, weighted)
        differences = Equations(laplacian(once), total, laplacian(twice))
        sums = self._sum_equations(weights, squares, once, twice)

        apart, _ = self._residuals(differences.solution(), weights)
        spent = np.count_nonzero(once.any(axis=1)) - 1
        apart_variance = _variance(apart, weights, spent)
        differences = differences.over(apart_variance)
        # The task's difficulty can only add to the noise in a sum.
        _, together = self._residuals(
            differences.plus(sums, 1 / apart_variance).solution(), weights
        )
        together_variance = _variance(together, weights, spent / 2 + self.level.max() + 1)
        together_variance = max(together_variance, apart_variance)
        sums = sums.over(together_variance)
        credit = _agreement(differences, sums, spent)
        equations = differences.plus(sums, credit)

        spread = np.sqrt(preferences.variance[self.scored] * apart_variance)
        correlation = (weights * preferences.residual[self.scored]) @ apart / (weights @ spread)
        correlation = np.clip(correlation, -_MAX_CORRELATION, _MAX_CORRELATION)
        shared = laplacian(pair_sums(pair, squares * spread, self.size))
        apart, together = self._residuals(equations.solution(), weights)
        precisions = 1 / apart_variance, credit / together_variance
        return ProgressFit(
            # Part of what the differences say, the preferences say too; the sums are all news.
            differences.plus(sums, credit * (1 + float(correlation) ** 2)),
            shared * correlation / apart_variance / 2,
            self.scored,
            apart * precisions[0],
            together * precisions[1],
            precisions,
        )

    def _per_policy(self, side: Indices, values: Floats) -> Floats:
        return np.bincount(side, values, self.size).astype(np.float64)

    def _within_level(self, values: Floats, weights: Floats) -> Floats:
        mean = np.bincount(self.level, weights * values) / np.bincount(self.level, weights)
        return values - mean[self.level]

    def _residuals(self, ability: Floats, weights: Floats) -> tuple[Floats, Floats]:
        a, b = ability[self.a], ability[self.b]
        return self.difference - (a - b), self._within_level(self.sum - (a + b), weights)

    def _sum_equations(
        self, weights: Floats, squares: Floats, once: Floats, twice: Floats
    ) -> Equations:
        """The normal equations of the sums, with the levels eliminated."""
        present, present_twice = self._by_level(weights), self._by_level(squares)
        mean = 2 * present / present.sum(axis=1, keepdims=True)
        cross = present_twice.T @ mean
        of_means = (mean.T * present_twice.sum(axis=1) / 2) @ mean
        weighted = weights * self._within_level(self.sum, weights)
        return Equations(
            np.diag(once.sum(axis=1)) + once - present.T @ mean,
            self._per_policy(self.a, weighted) + self._per_policy(self.b, weighted),
            np.diag(twice.sum(axis=1)) + twice - cross - cross.T + of_means,
        )

    def _by_level(self, values: Floats) -> Floats:
        first, cells = self.level * self.size, (self.level.max() + 1) * self.size
        sums = np.bincount(first + self.a, values, cells) + np.bincount(
            first + self.b, values, cells
        )
        return sums.astype(np.float64).reshape(-1, self.size)


def ridged(matrix: Floats) -> Floats:
    """Make invertible a matrix that says nothing about the mean, or about some policies."""
    return matrix + (1e-7 * matrix.diagonal().mean() + 1e-9) * np.eye(len(matrix))


def chi_square_quantile(degrees: float, normal_quantile: float) -> float:
    """The approximation of Wilson and Hilferty (1931)."""
    spread = 2 / (9 * degrees)
    return float(degrees * (1 - spread + normal_quantile * np.sqrt(spread)) ** 3)


def _variance(residuals: Floats, weights: Floats, parameters: float) -> float:
    rows = weights.sum() ** 2 / (weights @ weights)
    squares = weights @ residuals**2 * rows / weights.sum()
    return float((squares + _USUAL_VARIANCE) / (max(rows - parameters, 0) + 1))


def _agreement(differences: Equations, sums: Equations, degrees: int) -> float:
    """The weight of the sums: 1, unless they contradict the differences (a Hausman test).

    They do when tasks drift faster than the periods, or the table has no times.
    """
    through = sums.information @ differences.inverse()
    gap = sums.total - through @ differences.total
    noise = sums.noise + through @ differences.noise @ through.T
    statistic = gap @ np.linalg.solve(ridged(noise), gap)
    limit = chi_square_quantile(degrees, 2.0)
    return float(limit / max(statistic, limit)) ** 3


def _levels(source: Indices, times: np.ndarray) -> Indices:
    """Cut each source's rows, in time order, into equal periods. Equal times stay together."""
    known = ~np.isnat(times)
    period = np.zeros(len(source), dtype=np.intp)
    if known.any():
        seconds = times[known].astype("datetime64[s]").astype(np.int64)
        seconds -= seconds.min()
        owner = source[known]
        key = owner * (seconds.max() + 1) + seconds
        order = np.argsort(key)
        key = key[order]
        position = np.empty_like(order)
        position[order] = np.maximum.accumulate(
            np.arange(len(key)) * (np.diff(key, prepend=-1) > 0)
        )
        rows = np.bincount(owner)
        periods = np.clip(rows // PERIOD_LENGTH, 1, MAX_PERIODS)
        position -= (np.cumsum(rows) - rows)[owner]
        period[known] = 1 + position * periods[owner] // rows[owner]
    level = source * (MAX_PERIODS + 1) + period
    return (np.cumsum(np.bincount(level) > 0) - 1)[level]
