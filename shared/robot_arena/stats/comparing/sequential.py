"""A look after every cycle of a growing table, with a closed test over all pairs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from robot_arena.sheets.rollouts.table import Floats, Rollouts
from robot_arena.sheets.tables import Indices
from robot_arena.stats.comparing.betting import log_wealth
from robot_arena.stats.comparing.cycles import NEVER, Cycles, Rounds, cycles_of, rounds_of
from robot_arena.stats.comparing.design import Goal, Question
from robot_arena.stats.comparing.goals import Estimates, Flags, Gate, Proofs, Rules
from robot_arena.stats.comparing.means import Sample
from robot_arena.stats.comparing.speed import completion_times

_STANDARD_ERRORS = np.array([0, 1, 1.5, 2, 2.4, 2.8, 3.2, 3.6, 4, 4.5, 5, 6, 7.5, 10, 15, 30])
"""How far below a difference the test is run, to find the lower end of its interval."""
_LOOKS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Bets:
    """Bets on some columns of values from -1 to 1: first on each column, then against each."""

    rounds: Rounds
    cycles: Cycles
    budget: int

    @property
    def looks(self) -> Indices:
        """The rounds that end a cycle for some column."""
        return np.unique(self.cycles.last_round[self.cycles.last_round < NEVER])

    def wealth(self, shifts: Floats, goals: Floats) -> Iterator[Floats]:
        cycles, used = self.cycles, self.rounds.used
        ended = np.minimum(cycles.last_round[:-1], len(used) - 1)
        spent, players = np.zeros((2, *cycles.last_round.shape))
        spent[1:], players[:1] = used[ended], self.rounds.scores.shape[1]
        players[1:] = np.diff(used, prepend=0)[ended]
        left = np.maximum((self.budget - spent) / players, 1)
        both_ways = np.hstack([cycles.differences, -cycles.differences])
        return log_wealth(both_ways, cycles.ends, np.hstack([left, left]), shifts, goals)

    def paths(self, shifts: Floats, goals: Floats) -> Floats:
        """The log wealth as [look, shift, bet], after a first row for the start."""
        by_cycle = np.concatenate([np.zeros((1, *shifts.shape)), *self.wealth(shifts, goals)])
        last_round, looks = self.cycles.last_round, np.append(-1, self.looks)
        if (last_round == last_round[:, :1]).all():
            return by_cycle[: len(looks)]
        done = np.array([np.searchsorted(each, looks, side="right") for each in last_round.T]).T
        return np.take_along_axis(by_cycle, np.hstack([done, done])[:, None], axis=0)

    def numbers(self) -> Indices:
        """The round number of each row of `paths`."""
        return np.append(-1, self.rounds.number[self.looks])

    def first(self, reached: Flags) -> Indices:
        """The round number of the first look at which each entry of `reached` holds."""
        return np.where(reached.any(axis=0), self.numbers()[reached.argmax(axis=0)], NEVER)


class Growing:
    """The tests of a growing table.

    `progress` is [look, policy, rival]: the share of the log wealth that the goal needs. Its looks
    have the round numbers in `looks`. A gate has one rival, the bound.
    """

    def __init__(self, table: Rollouts, question: Question, rules: Rules) -> None:
        self.table, self.question, self.rules = table, question, rules
        self.rounds = rounds_of(table)
        self.proofs = Proofs.none(k := len(table.policies))
        self.looks, self.progress = np.array([-1]), np.zeros((1, k, 1))
        first, second = np.triu_indices(k, 1)
        self.pairs = np.append(first, second), np.append(second, first)
        if k > 1:
            self.bets = self._bets(self.rounds.scores[:, first] - self.rounds.scores[:, second])
            self._test_pairs()
        if rules.gate:
            self._test_gate(rules.gate)

    def _bets(self, values: Floats) -> Bets:
        cycles = cycles_of(self.table, self.rounds, values)
        return Bets(self.rounds, cycles, self.question.budget or 0)

    def _by_pair(self, bets: Bets, shifts: list[float], levels: list[float]) -> Floats:
        """Log wealths as [shift, look, policy, rival], each as a share of its goal."""
        goals = -np.log(levels)[:, None]
        paths = bets.paths(np.outer(shifts, np.ones(len(self.pairs[0]))), goals) / goals
        shares = np.full((len(shifts), len(paths), *self.proofs.better.shape), -np.inf)
        shares[:, :, *self.pairs] = paths.transpose(1, 0, 2)
        return shares

    def _decided(self, shares: Floats, level: float, allowed: Flags, implies: bool) -> Indices:
        goal = -math.log(level)
        in_step = np.append(-1, self.bets.looks) < _out_of_step(self.bets.cycles.last_round)
        looks = _closed_test(shares * goal, allowed, goal, in_step, implies)
        return np.where(looks < NEVER, self.looks[np.minimum(looks, len(shares) - 1)], NEVER)

    def _test_pairs(self) -> None:
        rules, proofs, self.looks = self.rules, self.proofs, self.bets.numbers()
        tests = 2 if rules.margin else 1
        levels = [rules.better, rules.close][:tests]
        shares = self._by_pair(self.bets, [0, -rules.margin][:tests], levels)
        close = np.maximum.accumulate(shares[-1], axis=0)
        if rules.margin:
            proofs.close[:] = self.bets.first(close >= 1)
        # A pair is decided only once it has cleared the margin too, so both tests share one error.
        proofs.better[:] = self._decided(shares[0], rules.better, close >= 1, implies=True)
        self.progress = close if rules.margin else shares[0]
        faster: Floats = np.zeros(())
        if self.table.time is not None:
            faster = self._by_pair(self._speed_bets(), [0], [rules.faster])[0]
            # Winning most scenes is not transitive, so no claim follows from others.
            proofs.faster[:] = self._decided(faster, rules.faster, faster >= 1, implies=False)
        if self.question.goal == Goal.FASTEST:
            ahead = np.maximum.accumulate(np.maximum(faster, shares[0]), axis=0)
            self.progress = np.minimum(close, ahead)

    def _speed_bets(self) -> Bets:
        """A round is worth 1 to the faster of two policies that both completed it, else 0."""
        times = np.full(self.rounds.scores.shape, np.nan)
        times[self.rounds.of_row, self.table.policy] = completion_times(self.table)
        cycles = self.bets.cycles
        first, second = np.triu_indices(len(self.table.policies), 1)
        signs = np.nan_to_num(np.sign(times[cycles.round, second] - times[cycles.round, first]))
        signs[np.isnan(cycles.differences)] = np.nan
        return replace(self.bets, cycles=replace(cycles, differences=signs))

    def _test_gate(self, gate: Gate) -> None:
        scores, bounds = self.rounds.scores, np.array([gate.above, gate.below])
        if gate.baseline is None:
            bets, bounds = self._bets(2 * scores - 1), 2 * bounds - 1
        else:
            bets = self._bets(scores - scores[:, [gate.baseline]])
        k = scores.shape[1]
        goals = -np.log([gate.above_level, gate.below_level]).repeat(k)[None]
        shares = (bets.paths((bounds * [1, -1]).repeat(k)[None], goals) / goals)[:, 0]
        tested = np.arange(k) != gate.baseline
        self.proofs.above[tested] = bets.first(shares[:, :k] >= 1)[tested]
        self.proofs.below[tested] = bets.first(shares[:, k:] >= 1)[tested]
        self.looks = bets.numbers()
        self.progress = np.maximum.accumulate(shares[:, :k, None], axis=0)

    def estimates(self) -> Estimates:
        rules, scores = self.rules, self.rounds.scores
        k = scores.shape[1]
        difference, variance = np.full((2, k, k), np.nan)
        error, low = np.ones((k, k)), np.full((k, k), -1.0)
        for i, j in combinations(range(k), 2):
            mean, spread, error[i, j] = self._moments(scores[:, i] - scores[:, j])
            difference[i, j], difference[j, i], error[j, i] = mean, -mean, error[i, j]
            variance[i, j] = variance[j, i] = spread
        intervals = None
        if k > 1:
            known = (np.nan_to_num(difference)[self.pairs], error[self.pairs])
            low[self.pairs] = _lower_bounds(self.bets, *known, rules.better, rules.margin)
        if k == 1 or (rules.gate and rules.gate.baseline is None):
            bets = self._bets(2 * scores - 1)
            means, _, errors = np.nan_to_num([self._moments(2 * each - 1) for each in scores.T]).T
            level = (1 - self.question.confidence) / 2
            ends = _lower_bounds(bets, np.append(means, -means), np.tile(errors, 2), level, 0)
            intervals = (1 + ends.reshape(2, k).T * [1, -1]) / 2
        else:
            bets = self.bets
        return Estimates(
            difference=difference,
            variance=variance,
            low=low,
            intervals=intervals,
            test="sequential betting test",
            warnings=bets.cycles.warnings,
        )

    def _moments(self, values: Floats) -> tuple[float, float, float]:
        """The mean and the variance of the values that are known, and about the mean's error."""
        known = np.flatnonzero(~np.isnan(values))
        if not (count := len(known)):
            return math.nan, math.nan, 1.0
        sample = Sample(values[known], self.rounds.task[known], known, np.ones(count))
        variance = sample.variance()
        return sample.mean(), variance, math.sqrt(variance / count) + 1 / count


def _closed_test(
    wealth: Floats, allowed: Flags, goal: float, in_step: Flags, implies: bool
) -> Indices:
    """The look at which each pair is decided, by e-Holm within each policy's row.

    A wealth must reach the goal plus whatever the row's other open bets lack of it. If `implies`,
    what follows from decided pairs is decided too.
    """
    k = wealth.shape[1]
    decided_at = np.full((k, k), NEVER)
    others = ~np.eye(k, dtype=bool)
    look = 0
    while look < len(wealth):
        decided = decided_at < NEVER
        rows = slice(look, look + _LOOKS_AT_ONCE)
        share = np.exp(np.minimum(wealth[rows] - goal, 50))
        # Bets whose cycles end at different times cannot be averaged, so they get no credit.
        lacking = np.maximum(1 - share * in_step[rows, None, None], 0) * (others & ~decided)
        passed = share >= 1 + lacking.sum(axis=2, keepdims=True) - lacking
        passed &= allowed[rows] & ~decided & ~decided.T
        if not passed.any():
            look += _LOOKS_AT_ONCE
            continue
        first = int(passed.any(axis=(1, 2)).argmax())
        i, j = divmod(int(np.where(passed[first], share[first], 0).argmax()), k)
        look += first
        chained = decided & implies
        implied = np.outer(chained[:, i] | ~others[i], chained[j] | ~others[j])
        decided_at[implied & ~decided] = look
    return decided_at


def _out_of_step(last_round: Indices) -> int:
    """The first round that ends a cycle for some pairs and not for others that go on."""
    earliest = last_round.min(axis=1)
    latest = np.where(last_round < NEVER, last_round, -1).max(axis=1)
    return int(earliest[earliest < latest].min(initial=NEVER))


def _lower_bounds(
    bets: Bets, difference: Floats, error: Floats, level: float, margin: float
) -> Floats:
    """The lowest shift that was never rejected, interpolated between those that are tried."""
    tried = np.maximum(difference - _STANDARD_ERRORS[:, None] * error, -1)
    shifts = np.sort(np.vstack([tried, np.minimum(np.array([[0], [-margin]]), difference)]), axis=0)
    goal = -math.log(level)
    peak = np.zeros(shifts.shape)
    for block in bets.wealth(shifts, np.array(goal)):
        peak = np.maximum(peak, block.max(axis=0))
    rejected = np.logical_and.accumulate(peak >= goal).sum(axis=0)
    pair = np.arange(len(difference))
    below, above = np.maximum(rejected - 1, 0), np.minimum(rejected, len(shifts) - 1)
    fall = np.maximum(peak[below, pair] - peak[above, pair], 1e-12)
    part = np.clip((peak[below, pair] - goal) / fall, 0, 1)
    bound = shifts[below, pair] + part * (shifts[above, pair] - shifts[below, pair])
    return np.where(rejected > 0, bound, -1.0)
