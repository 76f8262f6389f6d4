"""How far the evidence has come, and about how many rollouts an answer would still take."""

import math
from collections.abc import Sequence

import numpy as np

from robot_arena.sheets.rollouts.table import Floats
from robot_arena.stats.comparing.cycles import NEVER
from robot_arena.stats.comparing.design import Goal, Question
from robot_arena.stats.comparing.goals import Estimates
from robot_arena.stats.comparing.means import Sample
from robot_arena.stats.comparing.planning import rounds_needed
from robot_arena.stats.comparing.result import Evidence, Outlook
from robot_arena.stats.comparing.sequential import Growing
from robot_arena.stats.comparing.verdict import Verdict

_MAX_EVIDENCE = 200
_SMALLEST_GAP = 0.005


def evidence_of(
    verdict: Verdict, tests: Sequence[Growing], question: Question
) -> tuple[Evidence, ...]:
    """Each policy's weakest progress against a rival still standing, in any way of counting."""
    names, numbers, gate = tests[0].table.policies, tests[0].looks[1:], verdict.rules.gate
    places = np.linspace(0, len(numbers) - 1, min(len(numbers), _MAX_EVIDENCE)).round().astype(int)
    looks = np.union1d(numbers[places], np.array([verdict.round] if verdict.answer else [], int))
    progress = np.min([t.progress[t.looks.searchsorted(looks, "right") - 1] for t in tests], axis=0)
    if gate:
        standing = (looks[:, None] <= verdict.proofs.below) & (
            np.arange(len(names)) != gate.baseline
        )
    else:
        beaten = verdict.proofs.better.min(axis=0)
        standing = (looks[:, None] < beaten) | (question.goal == Goal.FASTEST)
        progress = np.where(standing[:, None] & ~np.eye(len(names), dtype=bool), progress, np.inf)
    shares = np.clip(progress.min(axis=2), -1, 1).round(4)
    # A closed test may need more than one bet's goal, so only a proof is drawn as enough.
    if not gate:
        proved = (looks[:, None] >= verdict.round) & (np.arange(len(names)) == verdict.best)
        shares = np.where(proved, 1, np.minimum(shares, 0.99))
    return tuple(
        Evidence(
            rollouts=tests[0].rounds.used_by(look),
            policies={name: share[i] if stands[i] else None for i, name in enumerate(names)},
        )
        for look, share, stands in zip(looks, shares.tolist(), standing, strict=True)
    )


def outlook_of(
    verdict: Verdict, found: Estimates, samples: Sequence[Sample], question: Question, left: int
) -> Outlook | None:
    """What a `yes` would take, if the present gaps point to one."""
    k, rules, gate = len(samples), verdict.rules, verdict.rules.gate
    if verdict.answer or verdict.deciding or question.goal == Goal.FASTEST or (k < 2 and not gate):
        return None
    if gate is None:
        leader, level, bound = verdict.leader, rules.close, -rules.margin
        needed = (verdict.proofs.better.min(axis=0) == NEVER) & (np.arange(k) != leader)
        gaps, variances = found.difference[leader], found.variance[leader]
    else:
        level, bound, needed = gate.above_level, gate.above, np.arange(k) != gate.baseline
        if gate.baseline is None:
            gaps, variances = np.transpose([(each.mean(), each.variance()) for each in samples])
        else:
            gaps, variances = found.difference[:, gate.baseline], found.variance[gate.baseline]
        if not gate.needs_all:
            needed &= np.arange(k) == np.nan_to_num(gaps, nan=-2).argmax()
    leads, variances = gaps[needed] - bound, variances[needed]
    if not (needed.any() and (leads >= _SMALLEST_GAP).all()):
        return None
    others = int(gate is None or gate.baseline is not None)
    if isinstance(test := verdict.tests[0], Growing):
        done = test.progress[-1, :, 0] if gate else test.progress[-1, verdict.leader]
        growth = leads**2 / (2 * (variances + leads**2))
        more = _rollouts_for(np.maximum(-math.log(level) * (1 - done[needed]) / growth, 1), others)
        if more <= left:
            return Outlook(rollouts=min(_about(more), left), within_budget=True)
    worst = 1 + bound if others else bound
    rounds = [rounds_needed(*own, 1, level, worst) for own in zip(leads, variances, strict=True)]
    return Outlook(rollouts=_about(_rollouts_for(np.array(rounds), others)), within_budget=False)


def _rollouts_for(rounds: Floats, others: int) -> int:
    """Each plays for its own `rounds`, and the `others` play until the last has left."""
    return int(np.ceil(rounds).sum() + np.ceil(rounds.max()) * others)


def _about(count: int) -> int:
    """Rounded up to two digits."""
    step: int = 10 ** max(len(str(count)) - 2, 0)
    return -(-count // step) * step
