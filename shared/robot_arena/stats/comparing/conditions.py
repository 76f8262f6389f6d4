"""The corrected test of whether two policies differ within one value of a condition.

Each condition has an equal share of the chance of error, which Bonferroni's rule divides among its
values and the ordered pairs. Matrices are [value, better, worse].
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from shlex import quote

import numpy as np
from scipy.special import ndtr

from robot_arena.sheets.rollouts.table import Doubt, Floats, Labels, Rollouts
from robot_arena.stats.comparing.breakdowns import cell_moments
from robot_arena.stats.comparing.finished import Finished, on_shared_tasks, tests_of
from robot_arena.stats.comparing.means import samples_of
from robot_arena.stats.comparing.result import Swap
from robot_arena.stats.comparing.sequential import Growing

_STAKES = {0.1: 0.1, 0.3: 0.2, 0.65: 0.7}
"""Each with its share of the wealth. Few rounds have one value, so most goes on a large gap."""
_MAX_TESTS = 100
"""For each condition of a finished table. Leaving a test out can only lose a claim."""
_MAX_CELLS = 1_000_000
_UNEVEN = 1.25

Weaknesses = dict[tuple[str, str, str], tuple[str, ...]]
"""For a condition, a value and a policy: the policies that are better there."""


def differences_within(
    tests: Sequence[Finished | Growing], leader: int, confidence: float
) -> tuple[Weaknesses, tuple[Swap, ...]]:
    """What holds in every way of counting the table."""
    weaknesses: Weaknesses = {}
    swaps = []
    if not tests or (k := len(names := tests[0].table.policies)) < 2:
        return weaknesses, ()
    table, pairs = tests[0].table, k * (k - 1)
    order = sorted(range(k), key=lambda i: i != leader)
    for condition, labels in table.conditions.items():
        values = list(map(str, labels.names))
        if len(values) < 2 or len(values) * pairs > _MAX_CELLS:
            continue
        level = (1 - confidence) / len(table.conditions) / len(values) / pairs
        each = [_p_values(test, condition, labels.names) for test in tests]
        exact, rough = np.max(each, axis=0)
        for value, worse in zip(*np.nonzero((exact <= level).any(axis=1)), strict=True):
            better = (names[i] for i in order if exact[value, i, worse] <= level)
            weaknesses[condition, values[value], names[worse]] = tuple(better)
        # A swap needs a claim each way, and is false only if one of the two has no true claim.
        least, where = rough.min(axis=0), rough.argmin(axis=0)
        for i, j in combinations(order, 2):
            if max(least[i, j], least[j, i]) <= 2 * level:
                places = values[where[i, j]], values[where[j, i]]
                swaps.append(
                    Swap(condition=condition, policies=(names[i], names[j]), values=places)
                )
    return weaknesses, tuple(swaps)


def pooling_doubts(table: Rollouts, swaps: Sequence[Swap], leader: int) -> list[Doubt]:
    """Where the leader is behind, if the mix of a condition's values may be what put it ahead."""
    doubts = []
    for swap in swaps:
        labels = table.conditions[swap.condition]
        counts = np.bincount(labels.codes[labels.codes >= 0])
        if swap.policies[0] == table.policies[leader] and counts.max() > _UNEVEN * counts.min():
            behind = swap.values[1]
            doubts.append(
                Doubt(
                    cause=f"the values of {swap.condition} were not run equally often.",
                    remedy=f"Choose one, as in --where {quote(f'{swap.condition}={behind}')}.",
                    table=table.take(labels.codes == list(map(str, labels.names)).index(behind)),
                )
            )
    return doubts[:1]


def uneven_values(table: Rollouts) -> Iterator[str]:
    """Warn where all policies ran one value of a condition, and only some ran another."""
    k = len(table.policies)
    for condition, labels in table.conditions.items():
        cells = np.unique((labels.codes * k + table.policy)[labels.codes >= 0])
        policies = np.bincount(cells // k)
        if k in policies and policies[policies > 0].min() < k:
            where = quote(f"{condition}={labels.names[int(policies.argmax())]}")
            yield (
                f"Not every policy ran every value of {condition}, which may explain a difference."
                f" To compare like with like, add --where {where}."
            )


def _p_values(
    test: Finished | Growing, condition: str, values: Sequence[object]
) -> tuple[Floats, Floats]:
    """The p-values for claims, and those for the caution that two policies swap places."""
    # Another way of counting the table may have rollouts with further values.
    own, places = test.table.conditions[condition], {name: i for i, name in enumerate(values)}
    labels = Labels(
        values, np.array([*(places.get(name, -1) for name in own.names), -1])[own.codes]
    )
    if isinstance(test, Growing):
        return (found := _by_betting(test, labels)), found
    rough = _by_normal_approximation(test.table, labels)
    exact = np.ones(rough.shape)
    for place in np.argsort(rough, axis=None, kind="stable")[:_MAX_TESTS]:
        value, i, j = np.unravel_index(place, rough.shape)
        if rough[value, i, j] < 0.1:
            samples = samples_of(test.table.take(labels.codes == value))
            first, second = on_shared_tasks(samples[i], samples[j])
            if len(first.value):
                exact[value, i, j] = tests_of(first, second)[0].p_value(0)
    return exact, rough


def _by_normal_approximation(table: Rollouts, labels: Labels) -> Floats:
    """Agresti and Caffo's test: add a score of 0 and of 1 to each side."""
    k, known = len(table.policies), labels.codes >= 0
    cell = labels.codes[known] * k + table.policy[known]
    moments = cell_moments(table.take(known), cell, len(labels.names) * k)
    mean, variance, draws = np.reshape(moments, (3, -1, k, 1))
    centre = (draws * mean + 1) / (draws + 2)
    error = ((draws * (variance + mean**2) + 1) / (draws + 2) - centre**2) / (draws + 2)
    run = np.bincount(cell, minlength=mean.size).reshape(mean.shape) > 0
    z = (centre - centre.swapaxes(1, 2)) / np.sqrt(error + error.swapaxes(1, 2))
    return np.where(run & run.swapaxes(1, 2), ndtr(-z), 1)


def _by_betting(test: Growing, labels: Labels) -> Floats:
    """One over the highest wealth that fixed stakes have had at the end of a cycle."""
    rounds, cycles, k = test.rounds, test.bets.cycles, len(test.table.policies)
    codes = labels.codes[rounds.row]
    codes[rounds.of_row[labels.codes != codes[rounds.of_row]]] = -1  # not the scene's condition
    pair, step = np.nonzero(np.nan_to_num(cycles.differences.T))
    cell = codes[cycles.round[step, pair]] * (pairs := cycles.differences.shape[1]) + pair
    order = np.argsort(cell, kind="stable")[np.count_nonzero(cell < 0) :]
    cell, gains = cell[order], cycles.differences[step, pair][order]
    cycle = np.searchsorted(cycles.ends, step[order], side="right")
    looks = (np.diff(cell, append=-1) != 0) | (np.diff(cycle, append=-1) != 0)
    values = np.ones((len(labels.names), k, k))
    first, second = np.triu_indices(k, 1)
    for sign, i, j in ((1, first, second), (-1, second, first)):
        logs = np.log1p(sign * np.outer(gains, list(_STAKES)))
        sums = logs.cumsum(axis=0)
        sums -= (sums - logs)[np.searchsorted(cell, cell)]  # each cell starts anew
        wealth = np.exp(np.minimum(sums[looks], 100)) @ list(_STAKES.values())
        peak = np.ones(len(values) * pairs)
        np.maximum.at(peak, cell[looks], wealth)
        values[:, i, j] = 1 / peak.reshape(-1, pairs)
    return values
