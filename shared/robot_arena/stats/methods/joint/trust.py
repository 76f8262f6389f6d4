"""The chance that a record is honest, judged against the other sources' records.

An honest record differs from the rest by sampling noise and by the variation between labs. A false
one can be anywhere. A source may also be false as a whole: in many records, or by voting at random.
"""

from dataclasses import dataclass

import numpy as np

from robot_arena.stats.counts import Floats
from robot_arena.stats.methods.joint.evidence import Records

ROW_INFORMATION = 0.2
"""What one even comparison tells about a gap in log-odds."""
FALSE_RECORD = 0.04
FALSE_SOURCE = 0.03
LIE_STD = 1.2
LEAST_LAB_STD = 0.15
"""Honest labs may differ by this much in log-odds, or by more if the data show that they do."""
SETTINGS = {
    "false_record": FALSE_RECORD,
    "false_source": FALSE_SOURCE,
    "lie_std": LIE_STD,
    "least_lab_std": LEAST_LAB_STD,
}
_LEAST_TRUST = 1e-3
_HONEST_SLOPE_STD, _FALSE_SLOPE_STD = 0.25, 0.6
_STEPS = 8


@dataclass(frozen=True, eq=False)
class Disagreement:
    """How far each record lies from the fit, in log-odds, and the precision of that distance."""

    distance: Floats
    information: Floats
    floor: Floats | float = 0.0
    """The precision that `distance` was computed with, where that is more than `information`."""

    @property
    def precision(self) -> Floats:
        return np.maximum(self.information, self.floor)


@dataclass(frozen=True, eq=False)
class Variation:
    """How honest labs differ, and what that leaves uncertain about each policy."""

    stds: list[float]
    """Of a policy's ability between labs, by preference and then by progress."""
    concentration: Floats
    """For each policy, the sum of its sources' squared shares of the evidence."""


def weigh(
    records: Records,
    allowed: Floats,
    trusted: Floats,
    disagreements: list[Disagreement],
    attention: tuple[Floats, Floats],
) -> Floats:
    """Improve `trusted` by damped steps, as each verdict changes what the others are held to."""
    slope, slope_variance = attention
    inattentive = _log_normal(slope, slope_variance + _FALSE_SLOPE_STD**2)
    inattentive -= _log_normal(slope - 1, slope_variance + _HONEST_SLOPE_STD**2)
    for _ in range(_STEPS):
        by_measure = [_log_odds_false(records, allowed, trusted, d) for d in disagreements]
        false = np.logaddexp.reduce(by_measure, axis=0) - np.log(len(by_measure))
        if_honest = np.logaddexp(np.log(1 - FALSE_RECORD), np.log(FALSE_RECORD) + false)
        if_false = np.logaddexp(0, false) - np.log(2)
        lying = records.per_source(if_false - if_honest)
        source_odds = np.log(FALSE_SOURCE / 2) + np.logaddexp(lying, inattentive)
        honest = np.exp(-if_honest - np.logaddexp(0, source_odds)[records.source])
        honest = np.maximum(honest, _LEAST_TRUST)
        trusted = np.sqrt(trusted * honest / honest.max())
    return trusted


def variation(records: Records, weights: Floats, disagreements: list[Disagreement]) -> Variation:
    evidence = weights * records.size
    concentration = records.per_policy(evidence**2) / records.per_policy(evidence) ** 2
    # A record's distance also holds its opponents' deviations.
    own = 1 - 1 / records.policies
    stds = [float(np.sqrt(own * _lab_variance(records, weights, d))) for d in disagreements]
    return Variation(stds, concentration)


def _log_normal(value: Floats, variance: Floats) -> Floats:
    return -(value**2 / variance + np.log(variance)) / 2


def _log_odds_false(
    records: Records, allowed: Floats, trusted: Floats, measure: Disagreement
) -> Floats:
    """The log Bayes factor for each record being false, against the other records of its policy."""
    between = max(_lab_variance(records, allowed * trusted, measure), LEAST_LAB_STD**2)
    variance = 1 / measure.precision + between
    weight = allowed * trusted * measure.precision

    def others(values: Floats) -> Floats:
        return records.per_policy(values)[records.policy] - values

    rest = others(weight) + 1e-6
    gap = measure.distance - others(weight * measure.distance) / rest
    # The second term keeps witnesses who are themselves in doubt from convicting anyone.
    doubt = np.maximum(
        others(weight**2 * variance) / rest**2, 1 / (others(trusted / variance) + 1e-6)
    )
    return _log_normal(gap, variance + doubt + LIE_STD**2) - _log_normal(gap, variance + doubt)


def _lab_variance(records: Records, weights: Floats, measure: Disagreement) -> float:
    """The moment estimator of DerSimonian and Laird (1986), pooled over policies."""
    weight = weights * measure.precision
    total = records.per_policy(weight)[records.policy]
    mean = records.per_policy(weight * measure.distance)[records.policy] / total
    free = weight * (1 - weight / total)
    excess = weight @ (measure.distance - mean) ** 2 - free @ (
        measure.information / measure.precision**2
    )
    return max(float(excess / (free.sum() + 1e-6)), 0.0)
