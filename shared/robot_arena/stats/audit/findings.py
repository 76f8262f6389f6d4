"""What the audit reports, its test of a count, and how its chance of a false alarm is shared."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from robot_arena.stats.groups import TINY
from robot_arena.stats.labs.consensus import deviance
from robot_arena.stats.ranking.counts import Floats

Name = tuple[str | None, str | None]
"""An organization and an evaluator."""
NOBODY: Name = None, None
LEVEL = 0.05
"""The chance, over all tests together, that an honest arena gets a finding."""

# Each test's share of that chance. The last three run only after other evidence, which honest
# random draws seldom give, so they are outside the sum.
_SHARES = {
    "votes": 0.30, "period": 0.06, "progress": 0.06, "split": 0.02,
    "random-votes": 0.22, "side-bias": 0.03, "contradiction": 0.03, "ties": 0.01,
    "low-completion": 0.04, "drawn": 0.06, "drawn-and-votes": 0.08, "behind": 0.05,
    "failing": 0.02, "failures": 0.02,
    "focused": 1.0, "crowd": 0.5, "allies": 0.5,
}  # fmt: skip


@dataclass(frozen=True)
class Finding:
    kind: str
    organization: str | None
    evaluator: str | None
    policy: str | None
    p_value: float
    """Corrected for every test that the audit made."""
    message: str

    @classmethod
    def of(cls, kind: str, name: Name, policy: str | None, p: float, evidence: str) -> "Finding":
        shown = f"= {np.format_float_positional(p, 2, fractional=False)}"
        message = f"{evidence} (corrected p {'< 0.000001' if p < 1e-6 else shown})."
        return cls(kind, name[0], name[1], policy, float(p), message)


@dataclass(frozen=True, kw_only=True)
class Audit:
    """`findings` is strongest first. The other fields describe the table and accuse nobody."""

    findings: tuple[Finding, ...]
    sessions: int
    comparisons: int
    organizations: list[dict[str, Any]]
    policies: list[dict[str, Any]]
    without_organization: list[dict[str, Any]]
    warnings: tuple[str, ...]
    read_as: Mapping[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        return fields | {"findings": list(fields["findings"]), "warnings": list(self.warnings)}


def z_scores(
    observed: Floats,
    expected: Floats,
    trials: Floats,
    spread: Floats | float,
    dispersion: Floats | float = 1,
) -> Floats:
    """The signed root of a likelihood ratio, for `observed` successes in place of `expected`.

    The true log-odds may differ from the expected ones, with the variance `spread`.
    """
    trials, spread = np.maximum(trials, TINY), np.maximum(spread, TINY)
    rate, usual = observed / trials, np.clip(expected / trials, 1e-4, 1 - 1e-4)
    weight, centre, shift = trials / dispersion, logit(usual), np.zeros_like(usual)
    for _ in range(10):  # Newton's method, on every case at once
        true = expit(centre + shift)
        slope = weight * (rate - true) - shift / spread
        shift += np.clip(slope / (weight * true * (1 - true) + 1 / spread), -1, 1)
    squares = weight * deviance(rate, expit(centre + shift)) + shift**2 / spread
    return np.asarray(np.sign(rate - usual) * np.sqrt(squares))


def corrected(p_values: Floats, test: str, sizes: Floats) -> Floats:
    """Weighted Bonferroni. `sizes` counts each test's sessions, and must not depend on results.

    Most of the budget follows the squared size: large sources are the ones that can move a board,
    and a crowd of tiny accounts should not be able to use up the audit's power.
    """
    if not sizes.any():
        return np.ones(len(sizes))
    share = 0.8 * sizes**2 / (sizes**2).sum() + 0.2 * sizes / sizes.sum()
    budget = np.maximum(_SHARES[test] * share, 1e-300)
    return np.where(sizes > 0, np.minimum(p_values / budget, 1.0), 1.0)


def significant(p_values: Floats, order: Floats | None = None) -> list[int]:
    """The cases under `LEVEL`, sorted by `order` or else by p-value."""
    found = np.flatnonzero(p_values < LEVEL)
    return [int(each) for each in found[np.argsort((p_values if order is None else order)[found])]]
