"""What a table proves in every way of counting it, what to take today, and who plays next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress
from operator import and_

import numpy as np

from robot_arena.sheets.cells import name_key
from robot_arena.sheets.headers import listed, quoted
from robot_arena.sheets.rollouts.table import Doubt, Floats, Rollouts
from robot_arena.sheets.tables import Indices, TableError
from robot_arena.stats.comparing.cycles import NEVER, rounds_of
from robot_arena.stats.comparing.design import RESTING_GOALS, Goal, Question
from robot_arena.stats.comparing.finished import Finished
from robot_arena.stats.comparing.goals import Flags, Proofs, Rules, cleared, rules_of, settled
from robot_arena.stats.comparing.posterior import effect_draws
from robot_arena.stats.comparing.result import Decision, Pick
from robot_arena.stats.comparing.sequential import Growing
from robot_arena.stats.comparing.speed import log_times

_FIRST_ROUNDS = 2
"""Nobody rests before it has played so many."""
_USUAL_SHARE = 25
"""The rollouts for each policy at which rivals start within one standard error."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Verdict:
    rules: Rules
    baseline: int | None
    tests: Sequence[Finished | Growing]
    """Of the table and then of each doubt. An estimate has none until its budget is spent."""
    proofs: Proofs
    answer: str | None
    round: int
    """The number of the round that settled the answer."""
    best: int | None
    leader: int
    pick: Pick | None
    playing: Flags
    deciding: tuple[Doubt, ...]
    """The doubts on which the answer or the pick depends."""

    def decision(self, names: Sequence[str]) -> Decision:
        best = None if self.best is None else names[self.best]
        playing = tuple(compress(names, self.playing))
        running = tuple(compress(names, self.proofs.better.min(axis=0) == NEVER))
        return Decision(answer=self.answer, best=best, running=running, playing=playing)


def verdict_of(table: Rollouts, question: Question) -> Verdict:
    k, baseline = len(table.policies), _baseline(table, question)
    rules, left = rules_of(question, k, baseline), (question.budget or 0) - len(table)
    ways = [table, *(doubt.table for doubt in table.doubts)]
    tests: list[Finished | Growing] = []
    asked = question
    if question.budget is None or (question.goal == Goal.ESTIMATE and left < k):
        if question.budget is not None and table.cycle is not None:
            # Voids must not choose how large the table without them is.
            ways[1:] = [way.take(slice(question.budget // k * k)) for way in ways[1:]]
        tests, asked = [Finished(way, rules) for way in ways], replace(question, budget=None)
    elif question.goal != Goal.ESTIMATE:
        tests = [Growing(w, question, rules) if len(w) else Finished(w, rules) for w in ways]
    each = [test.proofs for test in tests] or [Proofs.none(k)] * len(ways)
    proofs = reduce(and_, each)
    if rules.gate and baseline is not None and not rules.gate.needs_all:
        proofs.better[:, baseline] = proofs.above
        proofs.better[baseline, proofs.above < NEVER] = NEVER
    answer, number, named = settled(proofs, asked, rules.gate)
    best = _named(table, named, number if asked.budget else NEVER)
    if question.goal == Goal.ESTIMATE:
        answer = "yes" if tests else None

    draws = [effect_draws(way) for way in ways]
    winners = [_winners(way, own, question) for way, own in zip(ways, draws, strict=True)]
    scores, wins = np.concatenate(draws), np.concatenate(winners)
    standing = proofs.better.min(axis=0) == NEVER

    def leader_of(scores: Floats, wins: Indices, among: Flags) -> int:
        if question.goal == Goal.FASTEST:
            return int(np.bincount(wins).argmax())
        return _highest(table, scores, among | ~among.any(), baseline)

    leader = leader_of(scores, wins, standing) if best is None else best
    pick = Pick(
        policy=table.policies[leader],
        chance_best=round(float((wins == leader).mean()), 4),
        expected_loss=round(float((scores.max(axis=1) - scores[:, leader]).mean()), 4),
    )
    playing = np.zeros(k, bool)
    if question.budget is not None and answer is None:
        playing = _playing(table, question, rules, proofs, scores, leader, baseline)

    def outcome(way: int) -> tuple[str | None, int]:
        own, _, names = settled(each[way], asked, rules.gate)
        return own, leader_of(draws[way], winners[way], names if names.any() else standing)

    unsettled = best is None and (answer is None or question.goal == Goal.ESTIMATE)
    return Verdict(
        rules=rules,
        baseline=baseline,
        tests=tests,
        proofs=proofs,
        answer=answer,
        round=number,
        best=best,
        leader=leader,
        pick=pick if k > 1 else None,
        playing=playing,
        deciding=tuple(
            doubt
            for way, doubt in enumerate(table.doubts, 1)
            if unsettled and outcome(way) != outcome(0)
        ),
    )


def _baseline(table: Rollouts, question: Question) -> int | None:
    if question.baseline is None:
        return None
    wanted = str(question.baseline)
    if wanted in table.policies:
        return table.policies.index(wanted)
    keys = [name_key(name) for name in table.policies]
    if name_key(wanted.strip()) not in keys:
        raise TableError(
            f"The baseline {quoted(wanted)} is not one of the policies: {listed(table.policies)}."
        )
    return keys.index(name_key(wanted.strip()))


def _named(table: Rollouts, named: Flags, number: int) -> int | None:
    """Of the policies that may be named, the one that led then. Later rounds cannot change it."""
    if named.sum() < 2:
        return int(named.argmax()) if named.any() else None
    if number < NEVER:
        rounds = rounds_of(table)
        table = table.take(rounds.number[rounds.of_row] <= number)
    return int(np.where(named, effect_draws(table).mean(axis=0).round(9), -np.inf).argmax())


def _winners(table: Rollouts, scores: Floats, question: Question) -> Indices:
    """The right answer in each draw."""
    if question.goal != Goal.FASTEST:
        return np.asarray(scores.argmax(axis=1))
    # Both sets of draws come from one stream of noise, so one is shuffled.
    times = np.random.default_rng(0).permutation(effect_draws(log_times(table)))
    reliable = scores >= scores.max(axis=1, keepdims=True) - question.margin
    return np.asarray(np.where(reliable, times, np.inf).argmin(axis=1))


def _highest(table: Rollouts, scores: Floats, among: Flags, baseline: int | None) -> int:
    """The policy with the least expected loss. A tie goes to the faster one, then the baseline."""
    means = np.where(among, scores.mean(axis=0).round(9), -np.inf)
    if (tied := means == means.max()).sum() > 1 and table.time is not None:
        means = np.where(tied, -effect_draws(log_times(table)).mean(axis=0).round(9), -np.inf)
    return (
        baseline if baseline is not None and means[baseline] == means.max() else int(means.argmax())
    )


def _playing(
    table: Rollouts,
    question: Question,
    rules: Rules,
    proofs: Proofs,
    scores: Floats,
    leader: int,
    baseline: int | None,
) -> Flags:
    """Those on whom the answer waits. Where it names one policy, those that lag behind rest."""
    everyone, gate = np.arange(len(table.policies)), rules.gate
    budget = question.budget or 1
    left = budget - len(table)
    if question.goal == Goal.ESTIMATE or (len(everyone) == 1 and not gate):
        return everyone >= 0
    if gate is None:
        rivals = cleared(proofs, question)[leader] == NEVER
        fixed = everyone == leader
        if question.goal == Goal.BEST and baseline is not None:
            fixed[baseline] |= proofs.better[leader, baseline] == NEVER
    else:
        fixed = everyone == gate.baseline
        rivals = ((proofs.above if gate.needs_all else proofs.below) == NEVER) & ~fixed
        leader = int(np.where(rivals, scores.mean(axis=0), -np.inf).argmax())
    leads = scores[:, [leader]] - scores
    lag = np.where(rivals, leads.mean(axis=0) / np.maximum(leads.std(axis=0), 1e-9), np.inf)
    if question.goal in RESTING_GOALS:
        # In standard errors. The band narrows as the budget runs out: explore first, then decide.
        # It is wider in a large budget, which can reach a proof against every rival.
        width = (budget / len(lag) / _USUAL_SHARE) ** 0.5
        band = (min(width, 1) if gate else width) * max(left, 0) / budget
        near = lag <= lag.min() + band
        rivals &= near | (np.bincount(table.policy, minlength=len(lag)) < _FIRST_ROUNDS)
    playing: Flags = fixed | rivals
    if gate is None and playing.sum() > left >= 2:  # the last rollouts go to the nearest
        playing &= np.where(everyone == leader, -np.inf, lag).argsort().argsort() < left
    return playing
