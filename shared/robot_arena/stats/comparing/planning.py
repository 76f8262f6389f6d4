"""What gap a budget is likely to find, and what budget a gap needs."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from robot_arena.sheets.tables import TableError
from robot_arena.stats.comparing.betting import MAX_LOSS
from robot_arena.stats.comparing.design import MAX_POLICIES, Design, Goal, Question, cycle_length
from robot_arena.stats.comparing.goals import rules_of

POWER = 0.8
_FINDS = {
    Goal.BEST: "finds a policy that leads the rest by {gap} points",
    Goal.BEATS_BASELINE: "finds a policy that leads the baseline by {gap} points",
    Goal.NO_WORSE: "shows that policies {gap} points above the baseline are no worse",
    Goal.AT_LEAST: "shows that a policy {gap} points above the threshold reaches it",
    Goal.FASTEST: "names an equally reliable policy that is faster on {share} of scenes",
}
_FINDS_WITH_NO_GAP = {
    Goal.BEST: "names a policy within the margin, even if all are equal,",
    Goal.NO_WORSE: "shows that policies equal to the baseline are no worse",
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """With `budget` rollouts, a lead of `gap` gives the answer `yes` 4 times in 5."""

    goal: str
    policies: int
    budget: int
    gap: float | None
    """None if the budget is too small for any gap."""
    success_rate: float
    margin: float
    threshold: float | None
    confidence: float
    summary: str

    def __str__(self) -> str:
        return self.summary

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def plan(
    policies: int | None = None,
    *,
    budget: int | None = None,
    gap: float | None = None,
    success_rate: float = 0.5,
    margin: float = 0.0,
    confidence: float = 0.95,
    goal: str = Goal.BEST,
    threshold: float | None = None,
) -> Plan:
    """Give a `budget` to learn the gap that it can find, or a `gap` to learn the budget.

    The gap is over the rivals, the baseline or the threshold. For `fastest` it is the share of
    scenes won, less a half; for `estimate`, half an interval's width. The plan assumes yes-or-no
    scores near `success_rate`, independent scenes and equal rivals. Real experiments mostly need
    less.
    """
    asked: dict[str, Any] = {"margin": margin, "threshold": threshold, "confidence": confidence}
    question = Question(goal=goal, baseline="any", budget=budget, **asked)
    count = question.fewest_policies if policies is None else policies
    if not question.fewest_policies <= count <= MAX_POLICIES:
        raise TableError(f"A plan is for {question.fewest_policies} to {MAX_POLICIES} policies.")
    if not 0 < success_rate < 1:
        raise TableError("The success rate must be between 0 and 1, such as 0.8.")
    least = 0 if goal in _FINDS_WITH_NO_GAP and margin >= 0.001 else 0.001
    most = 0.5 if goal in (Goal.FASTEST, Goal.ESTIMATE) else 1 - (threshold or 0)

    def rounds(lead: float) -> float:
        return _rounds(question, count, lead, success_rate)

    if budget is None and gap is not None:
        if not least <= gap <= most + 1e-9:
            raise TableError(f"The gap must be from {least} to {most:g}: 0.2 means 20 points.")
        budget = count * math.ceil(rounds(gap))
    elif budget is not None and gap is None:
        if rounds(least) <= (each := budget // count):
            gap = float(least)
        elif rounds(most) <= each:
            gap = math.ceil(1000 * brentq(lambda lead: rounds(lead) - each, least, most)) / 1000
    else:
        raise TableError("A plan needs either a budget or a gap, such as --budget 120.")
    start = (
        f"With {count} {'policy' if count == 1 else 'policies'}, a budget of {budget:,} rollouts"
    )
    rates = "" if goal == Goal.AT_LEAST else f", at success rates near {success_rate:.0%}"
    if gap is None:
        fewest = count * math.ceil(rounds(most))
        # `fastest` is planned for equal rates. It ends far sooner if they are higher, or differ.
        case = "At those rates, the clearest lead" if goal == Goal.FASTEST else "The clearest case"
        summary = f"{start} is too small to count on an answer{rates}. {case} needs {fewest:,}."
    else:
        summary = f"{start} {_finding(Goal(goal), gap, rates)}"
    planned = {"budget": budget, "gap": gap, "success_rate": success_rate, **asked}
    return Plan(goal=str(goal), policies=count, summary=summary, **planned)


def plan_of(design: Design) -> str:
    """What an experiment can expect to find, and when it can first stop."""
    count = len(design.policies)
    asked = {name: value for name, value in vars(design.question).items() if name != "baseline"}
    rate = 0.9 if design.goal in (Goal.NO_WORSE, Goal.FASTEST) else 0.5  # asked of good policies
    summary = plan(count, success_rate=rate, **asked).summary
    if design.goal == Goal.ESTIMATE:
        return f"{summary} It runs its whole budget."
    if not design.covered:
        return summary
    first, whole = (count * cycle_length(design, count, each) for each in (design.budget, 10**12))
    why = f"its whole budget. Running every scene once would take {whole:,}"
    why = why if first < whole else "when every scene has run"
    return f"{summary} It can first stop at {first:,} rollouts, {why}."


def _rounds(question: Question, policies: int, gap: float, rate: float) -> float:
    rules = rules_of(question, policies, 0)
    if question.goal == Goal.ESTIMATE:
        return float(ndtri((1 + question.confidence) / 2) ** 2 * rate * (1 - rate) / gap**2)
    if question.goal == Goal.FASTEST:
        close = rounds_needed(
            rules.margin, 2 * rate * (1 - rate), policies - 1, rules.close, 1 - rules.margin
        )
        signs = rounds_needed(2 * gap, 1 - 4 * gap**2, policies - 1, rules.faster, 1)
        return max(close, signs / rate**2)
    if (gate := rules.gate) and gate.baseline is None:
        variance = (gate.above + gap) * (1 - gate.above - gap)
        return rounds_needed(gap, variance, policies, gate.above_level, gate.above)
    lower = min(max(rate - gap / 2, 0), 1 - gap)
    variance = lower * (1 - lower) + (lower + gap) * (1 - lower - gap)
    bound, level = (gate.above, gate.above_level) if gate else (-rules.margin, rules.close)
    claims = 1 if gate and not gate.needs_all else policies - 1
    return rounds_needed(gap - bound, variance, claims, level, 1 + bound)


def rounds_needed(lead: float, variance: float, claims: int, level: float, worst: float) -> float:
    """Rounds in which the sequential test proves all `claims` with the chance `POWER`.

    Each mean is `lead` above its bound, and one round can be as much as `worst` below it.
    """
    need = -math.log(level)
    z = math.sqrt(2 * need) + _power_quantile(claims)
    # A stake is capped, so even a policy that wins every round takes some rounds.
    growth = math.log1p(MAX_LOSS * lead / worst)
    return float(max(z * z * (variance + lead**2 / 2) / lead**2, need / growth))


def _power_quantile(claims: int) -> float:
    """The `POWER` quantile of the largest of some standard normals with correlation 1/2."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(24)
    weights = weights / weights.sum()
    return float(brentq(lambda z: weights @ ndtr(z * 2**0.5 + nodes) ** claims - POWER, 0, 5))


def _finding(goal: Goal, gap: float, rates: str) -> str:
    points = f"{100 * gap:.{2 if gap < 0.995 else 3}g}"
    if goal == Goal.ESTIMATE:
        return f"gives each rate to within about {points} points{rates}."
    finds = (_FINDS if gap else _FINDS_WITH_NO_GAP)[goal]
    return (
        f"{finds.format(gap=points, share=f'{0.5 + gap:.0%}')} about 4 times in 5{rates}. A clearer"
        " case ends it sooner."
    )
