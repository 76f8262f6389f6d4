"""Simulated arenas whose labs are honest but unalike."""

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
    focus: float = 0.0
    """How unevenly a lab picks policies, as a standard deviation in log-odds. An arena's is 0."""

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
        order = random.exponential(1, (size, self.policies))
        order *= np.exp(random.normal(0, self.focus, (labs, self.policies)))[lab]
        order[day < _DAYS / 4, 1] = np.inf  # one policy joins late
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
