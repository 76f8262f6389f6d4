"""Many accounts behind one policy, each too small or too mild to stand out alone."""

import numpy as np
import scipy

from robot_arena.stats.audit.disagreement import Verdict
from robot_arena.stats.audit.findings import LEVEL, Finding, corrected
from robot_arena.stats.audit.sources import Sources
from robot_arena.stats.audit.surprise import TINY, Floats, surprise, totals

DEVOTED = 0.9
"""The share of a lab's comparisons that one policy must be in."""
_BY_CHANCE = 0.05
_TOGETHER_BY_CHANCE = 1e-6


def crowds(verdict: Verdict, sources: Sources, policies: tuple[str, ...]) -> list[Finding]:
    """Test as one the labs that compare little but one policy, chosen without a look at votes."""
    results, records = verdict.results, verdict.results.records
    lab, policy = records.first, records.second
    size = records.total(verdict.kept)
    sent = totals(lab, size)[lab] / 2
    usual = np.clip(2 * totals(policy, size)[policy] / max(size.sum(), 1), TINY, 1)
    luck = size * np.log(usual)  # the log chance of drawing the policy so many times running
    member = (size >= DEVOTED * sent) & (luck < np.log(_BY_CHANCE)) & sources.named[lab]
    member &= verdict.consensus.outvoted

    def total(values: Floats) -> Floats:
        return totals(policy, values * member)

    predicted = scipy.special.expit(verdict.consensus.gap)
    votes, won, expected, variance = (
        total(records.total(verdict.kept * each))
        for each in (1, results.score, predicted, predicted * (1 - predicted))
    )
    labs = total(np.ones(len(records)))
    # Labs' own tastes average out over a crowd. The error of the reference does not.
    doubt, taste = verdict.consensus.doubt, verdict.consensus.spread_share
    share = size / np.maximum(votes, TINY)[policy]
    leeway = total(share * doubt * (1 - taste) + share**2 * doubt * taste)
    z = surprise(won, expected, votes, variance, leeway)
    tested = (labs > 1) & (total(luck) < np.log(_TOGETHER_BY_CHANCE))
    p_values = corrected(2 * scipy.special.ndtr(-np.abs(z)), "crowd", votes * tested)
    # A member whose own votes lean the other way, or no way, is not named.
    surplus = records.total(verdict.kept * (results.score - predicted))
    named = member & (p_values[policy] < LEVEL) & (surplus * z[policy] > 0)
    own_wins = records.total(verdict.kept * results.score)
    return [
        sources.finding(
            "crowd",
            lab[record],
            policies[each],
            p_values[each],
            f"is one of {labs[each]:.0f} sources that compare little but {policies[each]}, and"
            f" preferred it in {own_wins[record]:.0f} of {size[record]:.0f} comparisons with a"
            f" winner; together they did in {won[each]:.0f} of {votes[each]:.0f}"
            f" ({won[each] / votes[each]:.0%}), where the others' results predict"
            f" {expected[each] / votes[each]:.0%}",
        )
        for record, each in zip(np.flatnonzero(named), policy[named], strict=True)
    ]
