"""One look at a table whose size was chosen beforehand."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from robot_arena.sheets.rollouts.table import Floats, Rollouts
from robot_arena.sheets.tables import Indices
from robot_arena.stats.comparing.cycles import NEVER
from robot_arena.stats.comparing.goals import Estimates, Flags, Proofs, Rules
from robot_arena.stats.comparing.means import Sample, paired_differences, samples_of
from robot_arena.stats.comparing.pair_tests import (
    BarnardTest,
    PairedTest,
    PairTest,
    UnpairedTest,
    sign_test,
)
from robot_arena.stats.comparing.speed import log_ratios

PAIRED_SHARE = 0.7
"""Two policies are compared scene by scene if that keeps this share of each one's scenes."""


class Finished:
    """The tests of a finished table."""

    def __init__(self, table: Rollouts, rules: Rules) -> None:
        self.table, self.rules, self.samples = table, rules, samples_of(table)
        self.tests: dict[tuple[int, int], PairTest] = {}
        self.variance = np.full((len(self.samples),) * 2, np.nan)
        self.unmatched = False
        for i, j in combinations(range(len(self.samples)), 2):
            first, second = on_shared_tasks(self.samples[i], self.samples[j])
            if len(first.value):
                self.tests[i, j], self.tests[j, i], paired = tests_of(first, second)
                sizes = max(len(first.value), len(second.value))
                self.unmatched |= paired is not None and len(paired.value) < sizes
                variance = paired.variance() if paired else first.variance() + second.variance()
                self.variance[i, j] = self.variance[j, i] = variance
        self.proofs = self._prove()

    def _prove(self) -> Proofs:
        rules, k = self.rules, len(self.samples)
        proofs = Proofs.none(k)
        proofs.better[:] = _times(hochberg(_p_values(self.tests, k, 0), rules.better))
        if rules.margin:
            proofs.close[:] = _times(_p_values(self.tests, k, -rules.margin) <= rules.close)
        slower = np.ones((k, k))
        for (i, j), ratios in log_ratios(self.table, in_order=False).items():
            wins, losses = int((ratios < 0).sum()), int((ratios > 0).sum())
            slower[i, j], slower[j, i] = sign_test(wins, losses), sign_test(losses, wins)
        proofs.faster[:] = _times(hochberg(slower, rules.faster))
        if not (gate := rules.gate):
            return proofs
        for i, sample in enumerate(self.samples):
            if gate.baseline is None and len(sample.value):
                up, down = (replace(sample, value=s * (2 * sample.value - 1)) for s in (1, -1))
                above = PairedTest(up).p_value(2 * gate.above - 1)
                below = PairedTest(down).p_value(1 - 2 * gate.below)
            elif gate.baseline is not None and (i, gate.baseline) in self.tests:
                above = self.tests[i, gate.baseline].p_value(gate.above)
                below = self.tests[gate.baseline, i].p_value(-gate.below)
            else:
                continue
            proofs.above[i] = _times(above <= gate.above_level)
            proofs.below[i] = _times(below <= gate.below_level)
        return proofs

    def estimates(self) -> Estimates:
        difference, low = np.full(self.variance.shape, np.nan), np.full(self.variance.shape, -1.0)
        for pair, test in self.tests.items():
            difference[pair], low[pair] = test.difference, test.low(self.rules.better)
        names = {test.name for test in self.tests.values()}
        if self.rules.gate and self.rules.gate.baseline is None:
            exact = all(map(_is_binomial, filter(lambda each: len(each.value), self.samples)))
            names = {"exact binomial test" if exact else "Gaffke's test"}
        warning = (
            "Some scenes were not run by every policy. A difference uses the scenes that both of"
            " its policies ran, so it may not equal the gap between their means."
        )
        return Estimates(
            difference=difference,
            variance=self.variance,
            low=low,
            test=" and ".join(sorted(names)),
            warnings=(warning,) if self.unmatched else (),
        )


def tests_of(first: Sample, second: Sample) -> tuple[PairTest, PairTest, Sample | None]:
    """The test each way round and, if they are paired, the differences."""
    paired = paired_differences(first, second)
    if _pairing_is_enough(paired, first, second):
        return PairedTest(paired), PairedTest(replace(paired, value=-paired.value)), paired
    kind = BarnardTest if _is_binomial(first) and _is_binomial(second) else UnpairedTest
    return kind(first, second), kind(second, first), None


def _p_values(tests: Mapping[tuple[int, int], PairTest], policies: int, shift: float) -> Floats:
    values = np.ones((policies, policies))
    for pair, test in tests.items():
        if test.difference > shift:
            values[pair] = test.p_value(shift)
    return values


def _times(proved: Flags | bool) -> Indices:
    return np.where(proved, 0, NEVER)


def hochberg(p_values: Floats, level: float) -> Flags:
    """Hochberg's step-up procedure within each row, leaving out the diagonal."""
    k = len(p_values)
    ordered = np.sort(p_values, axis=1)[:, : k - 1]
    passed = ordered <= level / np.arange(k - 1, 0, -1)
    return np.asarray(p_values <= np.where(passed, ordered, -1).max(axis=1, initial=-1)[:, None])


def on_shared_tasks(first: Sample, second: Sample) -> tuple[Sample, Sample]:
    return (
        first.where(np.isin(first.task, second.task)),
        second.where(np.isin(second.task, first.task)),
    )


def _pairing_is_enough(paired: Sample, first: Sample, second: Sample) -> bool:
    """Judged by the counts alone: a choice that looked at the scores would bias the test."""
    m, n = len(first.value), len(second.value)
    tasks = [np.count_nonzero(np.bincount(sample.task)) for sample in (paired, first)]
    return tasks[0] == tasks[1] and len(paired.value) >= PAIRED_SHARE * max(m, n)


def _is_binomial(sample: Sample) -> bool:
    return bool(np.isin(sample.value, (0, 1)).all() and np.ptp(sample.weights()) == 0)
