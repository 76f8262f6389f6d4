"""Simulated arenas whose labs are honest but unalike, and ways to cheat that need a status."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

_DAYS = 56


@dataclass(frozen=True)
class Arena:
    """Labs differ in size, tasks, grading, ties, lean to one side, completion and active weeks."""

    sessions: int = 820
    labs: int = 7
    policies: int = 7
    taste: float = 0.15
    """The standard deviation of a policy's ability from lab to lab; abilities span about 2."""

    def draw(self, random: np.random.Generator) -> pd.DataFrame:
        """Every session has its verdict here, finished or not. `exported` hides the unfinished."""
        size, labs = self.sessions, self.labs
        ability = np.sort(random.normal(0, 0.35, self.policies))[::-1]
        ability[-1] = -1.8
        at_lab = ability + random.normal(0, self.taste, (labs, self.policies))
        lab = random.choice(labs, size, p=random.dirichlet(np.full(labs, 3.0)))

        def habit(low: float, high: float) -> np.ndarray:
            return random.uniform(low, high, labs)[lab]

        day = habit(0, 20) + random.random(size) * habit(15, _DAYS - 20)
        order = random.random((size, self.policies))
        order[day < _DAYS / 4, 1] = 2  # one policy joins late
        pair = np.argsort(order, axis=1)[:, :2].T
        hardness = habit(-0.2, 1.2) + random.normal(0, 1, size) + day / _DAYS / 2
        skill = at_lab[lab, pair] - hardness + random.normal(0, 1.25, (2, size))
        skill[0] += habit(-0.2, 0.2)
        steps = random.choice([4, 10, 20], labs)[lab]
        progress = np.round(expit(habit(1.2, 2.2) * skill) * steps) / steps
        lead = progress[0] - progress[1] + random.normal(0, habit(0.02, 0.08))
        votes = np.where(np.abs(lead) < habit(0.0, 0.12), "TIE", np.where(lead > 0, "A", "B"))
        bad_weeks = random.normal(0, 0.4, _DAYS // 7)[(day // 7).astype(int)]
        slow = random.normal(0, 0.15, self.policies)[pair].sum(axis=0)
        finished = random.random(size) < expit(logit(habit(0.55, 0.92)) + bad_weeks + slow)
        person = (random.random(size) * habit(0.5, 4)).astype(int)
        return pd.DataFrame(
            {
                "completed_at": pd.Timestamp("2026-01-05") + pd.to_timedelta(day, "D"),
                "organization": [f"Lab {each}" for each in lab],
                "evaluator": [f"evaluator-{each}-{n}" for each, n in zip(lab, person, strict=True)],
                "policy_a": [f"policy-{each}" for each in pair[0]],
                "policy_b": [f"policy-{each}" for each in pair[1]],
                "preference": votes,
                "progress_a": progress[0],
                "progress_b": progress[1],
                "status": np.where(finished, "counted", "expired"),
            }
        )


def exported(table: pd.DataFrame) -> pd.DataFrame:
    """A session that expired has no result, and one that was abandoned has no vote."""
    table = table.copy()
    table.loc[table.status != "counted", "preference"] = ""
    table.loc[table.status.isin(["expired", "policy-failed"]), ["progress_a", "progress_b"]] = (
        np.nan
    )
    return table


def losses(table: pd.DataFrame, policy: str) -> pd.Series:
    lost_as_a = (table.policy_a == policy) & (table.preference == "B")
    lost_as_b = (table.policy_b == policy) & (table.preference == "A")
    return (lost_as_a | lost_as_b) & (table.status == "counted")


def forfeited(table: pd.DataFrame, crashed: pd.Series, policy: str) -> pd.DataFrame:
    """Count each crash as a loss with no progress, and leave the winner's progress empty."""
    table = table.copy()
    for side in "ab":
        own = table[f"policy_{side}"] == policy
        table.loc[crashed, f"progress_{side}"] = np.where(own[crashed], 0.0, np.nan)
    return table
