"""What each goal claims, and how it spends its chance of error.

Every goal is built from one kind of claim: that a mean is above a bound. The mean is a difference
in score, a sign that says who was faster, or one policy's score.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from robot_arena.sheets.rollouts.table import Floats
from robot_arena.sheets.tables import Indices
from robot_arena.stats.comparing.cycles import NEVER
from robot_arena.stats.comparing.design import Goal, Question

Flags = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class Gate:
    """Two bounds on each policy's score less the baseline's or, without one, on its score."""

    baseline: int | None
    above: float
    """`yes` is for policies shown to be above this."""
    below: float
    """`no` is for policies shown to be below this."""
    needs_all: bool
    """Whether `yes` takes every policy and `no` only one, or the other way round."""
    above_level: float
    below_level: float


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The claims that a question tests, with the chance of error that each may have."""

    better: float
    """Shared by one policy's claims to be better than others."""
    faster: float
    """Shared by its claims to be faster."""
    margin: float = 0.0
    close: float = 0.0
    """For each claim that a policy is at most `margin` below another."""
    gate: Gate | None = None


def rules_of(question: Question, policies: int, baseline: int | None) -> Rules:
    """The table of goals. Claims need no correction where the answer takes all of them."""
    alpha, margin, threshold = 1 - question.confidence, question.margin, question.threshold or 0.0
    each = alpha / policies
    match question.goal:
        case Goal.FASTEST:
            # A rival is slower or scores less, so those two claims share a level. Of two policies,
            # one is always right if the other is outside the margin.
            close = alpha if policies == 2 else each
            return Rules(better=each / 4, faster=each * 3 / 4, margin=margin, close=close)
        case Goal.BEATS_BASELINE:
            above, below, needs_all = 0.0, margin, False
        case Goal.NO_WORSE:
            above, below, needs_all = -margin, -margin, True
        case Goal.AT_LEAST:
            above, below, needs_all, baseline = threshold, threshold, True, None
        case _:  # with a margin, one policy is never a wrong answer
            close = alpha / max(policies - 1, 1) if margin else each
            return Rules(better=each, faster=each, margin=margin, close=close)
    shared = alpha / (policies - (baseline is not None))
    gate = Gate(
        baseline=baseline,
        above=above,
        below=below,
        needs_all=needs_all,
        above_level=alpha if needs_all else shared,
        below_level=shared if needs_all else alpha,
    )
    return Rules(better=each, faster=each, gate=gate)


@dataclass(frozen=True, kw_only=True, eq=False)
class Proofs:
    """The number of the round with which each claim was proved, or `NEVER`.

    In a finished table every proof has the number 0. Entry [i, j] is about policy i against j.
    """

    better: Indices
    close: Indices
    faster: Indices
    above: Indices
    below: Indices

    @classmethod
    def none(cls, policies: int) -> "Proofs":
        better, close, faster = np.full((3, policies, policies), NEVER)
        above, below = np.full((2, policies), NEVER)
        return cls(better=better, close=close, faster=faster, above=above, below=below)

    def __and__(self, other: "Proofs") -> "Proofs":
        """The claims that hold in both."""
        names = (each.name for each in fields(self))
        return Proofs(**{n: np.maximum(getattr(self, n), getattr(other, n)) for n in names})


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimates:
    """Entry [i, j] is about policy i's mean less policy j's."""

    difference: Floats
    """NaN where two policies have nothing in common."""
    variance: Floats
    """Of the difference in one round."""
    low: Floats
    intervals: Floats | None = None
    """[policy, end], if each policy's own interval must hold at every look."""
    test: str = ""
    warnings: tuple[str, ...] = ()


def cleared(proofs: Proofs, question: Question) -> Indices:
    """When policy j stopped standing in the way of naming policy i."""
    if question.goal == Goal.FASTEST:
        close = np.minimum(proofs.close, proofs.better)
        times = np.maximum(close, np.minimum(proofs.faster, proofs.better))
    else:
        # A beaten policy stops playing, so with a budget any rival's win over it must do.
        beaten = proofs.better if question.budget is None else proofs.better.min(axis=0)
        times = np.minimum(proofs.close, beaten)
    return np.where(np.eye(len(times), dtype=bool), 0, times)


def settled(proofs: Proofs, question: Question, gate: Gate | None) -> tuple[str | None, int, Flags]:
    """The answer, the round that settled it, and the policies that it may name."""
    nobody = np.zeros(len(proofs.above), bool)
    if gate is None:
        named = cleared(proofs, question).max(axis=1)
        if question.goal != Goal.FASTEST:
            named[named >= proofs.better.min(axis=0)] = NEVER
        if len(named) < 2 or named.min() == NEVER:
            return None, NEVER, nobody
        return "yes", int(named.min()), named == named.min()
    tested = np.arange(len(nobody)) != gate.baseline
    above, below = proofs.above[tested], proofs.below[tested]
    yes, no = (above.max(), below.min()) if gate.needs_all else (above.min(), below.max())
    if min(yes, no) == NEVER:
        return None, NEVER, nobody
    if no < yes:
        return "no", int(no), nobody
    return "yes", int(yes), nobody if gate.needs_all else proofs.above == yes
