"""Who is faster, on the scenes that both policies completed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from robot_arena.sheets.rollouts.table import Floats, Rollouts, group_numbers, occurrences
from robot_arena.stats.comparing.goals import Flags
from robot_arena.stats.comparing.means import paired_differences, rounded, samples_of
from robot_arena.stats.comparing.result import Completion, SpeedResult

_CURVE_POINTS = 50


def completion_times(table: Rollouts) -> Floats:
    """NaN for a rollout that has no time, or less than the full score."""
    if table.time is None:
        return np.full(len(table), np.nan)
    return np.where(table.score == 1, table.time, np.nan)


def log_times(table: Rollouts) -> Rollouts:
    """The completed rollouts, with the logarithm of each time as its score."""
    times = completion_times(table)
    return replace(table, score=np.log(np.maximum(times, 1e-9))).take(~np.isnan(times))


def log_ratios(table: Rollouts, in_order: bool) -> dict[tuple[int, int], Floats]:
    """For each pair that completed a scene together, the log ratios of their times."""
    if table.time is None:
        return {}
    if table.scene is None and not in_order:
        # A finished sheet may be sorted by time, so its rollouts are paired at random.
        table = table.take(np.lexsort((completion_times(table), table.task, table.policy)))
        table = table.take(~np.isnan(completion_times(table)))
        table = table.take(np.random.default_rng(0).permutation(len(table)))
    if table.scene is None:
        table = replace(
            table, scene=group_numbers(table.task, occurrences(table.task, table.policy))
        )
    samples = samples_of(log_times(table))
    pairs = combinations(range(len(samples)), 2)
    ratios = {(i, j): paired_differences(samples[i], samples[j]).value for i, j in pairs}
    return {pair: values.round(12) for pair, values in ratios.items() if len(values)}


def speed_results(
    table: Rollouts, order: Sequence[int], decided: Flags, in_order: bool
) -> tuple[SpeedResult, ...]:
    ratios = log_ratios(table, in_order)
    ratios |= {(j, i): -values for (i, j), values in ratios.items()}
    lines = []
    for i, j in filter(ratios.__contains__, combinations(order, 2)):
        if decided[j, i] or (np.sign(ratios[i, j]).sum() > 0 and not decided[i, j]):
            i, j = j, i
        lines.append(
            SpeedResult(
                faster=table.policies[i],
                slower=table.policies[j],
                scenes=len(ratios[i, j]),
                share=rounded((1 - np.sign(ratios[i, j]).mean()) / 2),
                ratio=round(float(np.exp(np.median(ratios[i, j]))), 9),
                decided=bool(decided[i, j]),
            )
        )
    return tuple(lines)


def completion_curves(table: Rollouts, order: Sequence[int]) -> tuple[Completion, ...]:
    """A rollout that was completed in an unknown time is left out."""
    times = completion_times(table)
    if np.isnan(times).all():
        return ()
    curves = []
    for policy in order:
        own = times[(table.policy == policy) & ~(np.isnan(times) & (table.score == 1))]
        done = np.sort(own[~np.isnan(own)])
        places = np.linspace(0, len(done) - 1, min(len(done), _CURVE_POINTS)).round().astype(int)
        shown = np.unique(done[places])
        shares = np.searchsorted(done, shown, side="right") / max(len(own), 1)
        name = table.policies[policy]
        curves.append(Completion(policy=name, times=(*shown.tolist(),), shares=(*shares.tolist(),)))
    return tuple(curves)
