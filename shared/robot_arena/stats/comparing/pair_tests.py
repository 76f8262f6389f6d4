"""One-sided tests of two policies in a finished table.

Each `p_value(shift)` tests "the first policy's mean less the second's is at most `shift`".
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import bdtr, betainc, gammaln, ndtr, ndtri, xlog1py, xlogy

from robot_arena.sheets.rollouts.table import Floats
from robot_arena.stats.comparing.means import Sample

_MAX_BARNARD_TABLES = 300_000
"""Above this many possible tables, the normal approximation of the same statistic is used."""
_MIN_TASK_SIZE = 5
_STEPS = 2048


class PairTest(ABC):
    name: str
    difference: float

    @abstractmethod
    def p_value(self, shift: float) -> float: ...

    def low(self, level: float) -> float:
        """The lower confidence bound: the shift whose p-value is `level`."""
        return _root(lambda shift: self.p_value(shift) - level, self.difference)


class PairedTest(PairTest):
    """Gaffke's test for a bounded mean, on the differences within scenes.

    The p-value is the chance that a mean of the differences and one more of -1, under random
    Dirichlet weights, is at most the shift. On yes-or-no scores it is the exact sign test.
    """

    def __init__(self, differences: Sample) -> None:
        self.difference = differences.mean()
        self.value, self.weight, self.count = _distinct(differences, extra=-1)
        signs = np.isin(self.value, (-1, 0, 1)).all() and np.ptp(self.weight) == 0
        self.name = "exact sign test" if signs else "Gaffke's paired test"
        self.signs = signs

    def p_value(self, shift: float) -> float:
        if self.signs and shift == 0:
            wins, losses = (int(self.count[self.value == sign].sum()) for sign in (1, -1))
            return sign_test(wins, losses - 1)
        if self.signs and self.value.tolist() == [-1, 1]:  # the exact binomial test
            return float(betainc(self.count[1], self.count[0], (1 + shift) / 2))
        return _exponential_sum_cdf(self.weight * (self.value - shift), self.count, 0)


class UnpairedTest(PairTest):
    """Two of Gaffke's one-sample bounds, melded: one with an extra 0, and one with an extra 1."""

    name = "Gaffke's unpaired test"

    def __init__(self, first: Sample, second: Sample) -> None:
        self.difference = first.mean() - second.mean()
        self.centre = 0.0
        scales, counts = [], []
        for sample, sign, extra in ((first, 1, 0), (second, -1, 1)):
            value, weight, count = _distinct(*_within_tasks(sample, extra))
            weight = weight / (weight @ count)
            mean = float((weight * count) @ value)
            self.centre += sign * mean
            scales.append(sign * weight * (value - mean))
            counts.append(count)
        self.scale, self.count = np.concatenate(scales), np.concatenate(counts)

    def p_value(self, shift: float) -> float:
        return _exponential_sum_cdf(self.scale, self.count, shift - self.centre)


class BarnardTest(PairTest):
    """Barnard's exact test of two success rates, with the score statistic."""

    def __init__(self, first: Sample, second: Sample) -> None:
        self.difference = first.mean() - second.mean()
        self.sizes = len(first.value), len(second.value)
        self.successes = round(first.value.sum()), round(second.value.sum())
        self.exact = math.prod(self.sizes) <= _MAX_BARNARD_TABLES
        self.name = "Barnard's exact test" if self.exact else "score test"

    def p_value(self, shift: float) -> float:
        if self.exact:
            return _barnard(*self.successes, *self.sizes, shift)
        return float(ndtr(-_score(*self.successes, *self.sizes, shift)))

    def low(self, level: float) -> float:
        """The score interval, since inverting the exact test takes a hundred times as long."""
        z = -ndtri(level)
        return _root(lambda shift: z - _score(*self.successes, *self.sizes, shift), self.difference)


def sign_test(wins: int, losses: int) -> float:
    """The chance of so few losses, if wins and losses are equally likely."""
    return float(bdtr(losses, wins + losses, 0.5)) if wins else 1.0


def _root(rising: Any, difference: float) -> float:
    start = -1 + 1e-9
    if difference <= start or rising(start) >= 0:
        return -1.0
    end = min(difference, 1 - 1e-9)
    return end if rising(end) <= 0 else float(brentq(rising, start, end, xtol=1e-7))


def _within_tasks(sample: Sample, extreme: float) -> tuple[Sample, float]:
    """Move each task's values to the overall mean: a task's difficulty is fixed, and is no noise.

    Also returns the farthest place to which a score of `extreme` could be moved.
    """
    counts = np.bincount(sample.task)
    if np.count_nonzero(counts) == 1 or counts[sample.task].min() < _MIN_TASK_SIZE:
        return sample, extreme
    sums = [np.bincount(sample.task, sample.rollouts * each) for each in (sample.value, 1)]
    own, n, mean = sums[0][sample.task] / sums[1][sample.task], counts[sample.task], sample.mean()
    moved = replace(sample, value=mean + (sample.value - own) * np.sqrt(n / (n - 1)))
    return moved, float(mean + extreme - own[np.abs(extreme - own).argmax()])


def _distinct(sample: Sample, extra: float) -> tuple[Floats, Floats, Floats]:
    """Distinct values and weights, with their counts. `extra` joins with the largest weight."""
    weights = sample.weights()
    values = np.append(sample.value, extra)
    weight, distinct = pd.factorize(
        np.append(weights / weights.max(), 1), sort=True, size_hint=_STEPS
    )
    # Values this close are merged at their mean, so that a million of them cost no more than few.
    step = np.rint((values + 4) * _STEPS).astype(np.intp)
    codes, keys = pd.factorize(weight * 8 * _STEPS + step, sort=True, size_hint=_STEPS)
    count = np.bincount(codes).astype(float)
    return np.bincount(codes, values) / count, distinct[keys // (8 * _STEPS)], count


def _exponential_sum_cdf(scale: Floats, count: Floats, at: float) -> float:
    """P(sum of scale * E <= at), with `count` standard exponentials E for each scale.

    This is the saddlepoint approximation of Lugannani and Rice.
    """
    size = np.abs(scale).max()
    if size == 0:
        return float(at >= 0)
    scale, at = scale / size, at / size
    lowest, highest = scale.min(), scale.max()
    if highest <= 1e-12 and at >= 0:
        return 1.0
    if lowest >= -1e-12 and at <= 0:
        return 0.0
    left, right = (1 - 1e-14) / min(lowest, -1e-13), (1 - 1e-14) / max(highest, 1e-13)
    total = count * scale
    s = brentq(lambda s: total @ (1 / (1 - s * scale)) - at, left, right, xtol=1e-13, maxiter=500)
    u = s * math.sqrt(count @ (scale / (1 - s * scale)) ** 2)
    if abs(u) < 1e-3:  # the formula's limit at the mean
        return float(0.5 + count @ scale**3 / (count @ scale**2) ** 1.5 / math.sqrt(18 * math.pi))
    w = math.copysign(math.sqrt(2 * (s * at + count @ np.log1p(-s * scale))), s)
    chance = ndtr(w) + math.exp(-w * w / 2) / math.sqrt(2 * math.pi) * (1 / w - 1 / u)
    return float(min(max(chance, 0), 1))


def _score(x: Any, y: Any, m: int, n: int, shift: float) -> Any:
    """The score statistic of Farrington and Manning, for x of m against y of n."""
    p, q, ratio = x / m, y / n, n / m
    if shift == 0:
        first = (x + y) / (m + n)
    else:  # the likeliest first rate, given the shift, is the root of a cubic
        a = 1 + ratio
        b = -(a + p + ratio * q + shift * (ratio + 2)) / (3 * a)
        c = (shift**2 + shift * (2 * p + a) + p + ratio * q) / a
        v = b**3 - b * c / 2 - p * shift * (1 + shift) / (2 * a)
        u = np.copysign(np.sqrt(np.maximum(b * b - c / 3, 1e-30)), v)
        first = 2 * u * np.cos((np.pi + np.arccos(np.clip(v / u**3, -1, 1))) / 3) - b
    second = first - shift
    variance = first * (1 - first) / m + second * (1 - second) / n
    return (p - q - shift) / np.sqrt(np.maximum(variance, 1e-30))


@lru_cache(maxsize=4096)
def _barnard(x: int, y: int, m: int, n: int, shift: float) -> float:
    scores = _score(np.arange(m + 1)[:, None], np.arange(n + 1), m, n, shift)
    # The statistic falls as y rises, so the tables at least as extreme start each row.
    extreme = (scores >= scores[x, y] - 1e-9).sum(axis=1)
    along = np.sin(np.linspace(0, np.pi / 2, 201)) ** 2  # closer together near the ends
    rates = (max(shift, 0) + (1 - abs(shift)) * along)[:, None]
    below = np.pad(_binomial(n, rates - shift).cumsum(axis=1), ((0, 0), (1, 0)))
    return float(min((_binomial(m, rates) * below[:, extreme]).sum(axis=1).max(), 1))


def _binomial(n: int, rates: Floats) -> Floats:
    k, rates = np.arange(n + 1), np.clip(rates, 0, 1)
    ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return np.asarray(np.exp(ways + xlogy(k, rates) + xlog1py(n - k, -rates)))
