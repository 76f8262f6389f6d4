"""Testing a bounded mean by betting (Waudby-Smith and Ramdas, 2024).

A wealth starts at 1, and each round multiplies it by 1 + stake * (difference - shift). If the mean
difference is at most the shift, the chance that it ever reaches 1/level is at most `level`, by
Ville's inequality. That holds for any stakes that are chosen from earlier cycles only.
"""

from collections.abc import Iterator

import numpy as np

from robot_arena.sheets.rollouts.table import Floats
from robot_arena.sheets.tables import Indices

MAX_LOSS = 0.9
"""The share of the wealth that the worst possible round may take."""
_MAX_BLOCK_CELLS = 2**15


def stakes(rounds: Floats, total: Floats, squares: Floats, need: Floats, left: Floats) -> Floats:
    """Three quarters of Kelly's stake, combined with one that reaches the goal within the budget.

    `total` and `squares` sum the shifted differences of the `rounds` so far, `need` is the log
    wealth still missing, and `left` is the number of rounds that the budget still allows. The
    constants were chosen on simulated scores. They affect how soon a test ends, not its error.
    """
    square = (squares + 1.5) / (rounds + 4)
    mean = total / (rounds + 2)
    # Only a positive mean can win the bet, so this is about the mean given that it is positive.
    positive = (mean + np.sqrt(mean * mean + square / (rounds + 2))) / 2
    kelly = 0.75 * positive / square
    return np.asarray(np.sqrt(kelly * kelly + 3 * np.maximum(need, 0) / (left * square)))


def log_wealth(
    differences: Floats, ends: Indices, left: Floats, shifts: Floats, goals: Floats
) -> Iterator[Floats]:
    """Yield the log wealth at the end of each cycle, in blocks of [cycle, shift, pair].

    `differences` is [round, pair], with NaN where a pair did not play. Cycle c ends before round
    `ends[c]`, and starts with `left[c, pair]` rounds of budget. `shifts` is [shift, pair], and
    `goals`, the log wealths to reach, broadcast against it.
    """
    wealth, total, squares = np.zeros((3, *shifts.shape))
    rounds = np.zeros(shifts.shape[1])
    left = np.broadcast_to(left, (len(left), len(rounds)))
    longest = max(_MAX_BLOCK_CELLS // shifts.size, 1)
    cycle = start = 0
    while cycle < len(ends):
        # The stakes change slowly in a long run, so they are renewed each time it grows by 1%.
        block = ends[cycle : cycle + 1 + cycle // 100] - start
        last = start + block[-1]
        # Where policies rest, most pairs have no round in a block, and cost nothing.
        idle = np.isnan(differences[start:last]).all(axis=0)
        active = np.flatnonzero(~idle) if idle.any() else slice(None)
        shift, share = shifts[:, active], (rounds[active] + 1) / (start + 1)
        own_left = np.maximum(left[cycle][active] * share, 1)  # a pair may sit out
        need = (goals - wealth)[:, active]
        stake = stakes(rounds[active], total[:, active], squares[:, active], need, own_left)
        stake = np.minimum(stake, MAX_LOSS / np.maximum(1 + shift, 0.01))
        done = 0
        for first in range(0, len(block), longest):
            part = block[first : first + longest]
            values = np.ascontiguousarray(
                differences[start + done : start + part[-1], None, active]
            )
            played = ~np.isnan(values)
            gains = np.where(played, values - shift, 0)
            path = np.repeat(wealth[None], len(part), axis=0)
            growth = np.add.reduceat(np.log1p(stake * gains), np.append(done, part[:-1]) - done)
            path[:, :, active] += growth.cumsum(axis=0)
            yield path
            wealth, done = path[-1], part[-1]
            total[:, active] += gains.sum(axis=0)
            squares[:, active] += np.einsum("ijk,ijk->jk", gains, gains)
            rounds[active] += played.sum(axis=(0, 1))
        cycle, start = cycle + len(block), last
