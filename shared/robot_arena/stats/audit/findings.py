"""What the audit reports, and how its chance of a false alarm is shared out."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from robot_arena.stats.audit.surprise import Floats

LEVEL = 0.05
"""The chance, over all tests together, that an honest arena gets a finding."""

_SHARES = {
    "votes": 0.30,
    "spell": 0.06,
    "progress": 0.06,
    "random-votes": 0.22,
    "side-bias": 0.03,
    "contradiction": 0.03,
    "low-completion": 0.04,
    "drawn": 0.06,
    "drawn-and-votes": 0.08,
    "behind": 0.05,
    "failing": 0.02,
    "policy-failures": 0.02,
    "split": 0.02,
    "ties": 0.01,
    # These are outside the sum, since honest random draws do not get as far as running them.
    "lopsided": 1.0,
    "crowd": 0.5,
    "accomplices": 0.5,
}


@dataclass(frozen=True, kw_only=True)
class Finding:
    kind: str
    organization: str | None
    evaluator: str | None
    policy: str | None
    p_value: float
    """Corrected for every test that the audit made."""
    message: str

    @classmethod
    def about_policy(cls, kind: str, policy: str, p_value: float, evidence: str) -> "Finding":
        return cls(
            kind=kind,
            organization=None,
            evaluator=None,
            policy=policy,
            p_value=float(p_value),
            message=f"{evidence} {chance(p_value)}.",
        )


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

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        return fields | {"findings": list(fields["findings"]), "warnings": list(self.warnings)}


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


def chance(p_value: float) -> str:
    shown = (
        "< 0.000001"
        if p_value < 1e-6
        else f"= {np.format_float_positional(p_value, 2, fractional=False)}"
    )
    return f"(corrected p {shown})"
