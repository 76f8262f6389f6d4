"""What an experiment asks, and what it has run. This module is quick to import."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from numbers import Integral
from typing import Any

from robot_arena.sheets.tables import TableError

MAX_POLICIES = 100
MAX_CYCLE = 10
"""The most rounds in a cycle whose tasks are sampled."""
_MANY_PLAYERS = 5


class Goal(StrEnum):
    BEST = "best"
    BEATS_BASELINE = "beats_baseline"
    NO_WORSE = "no_worse"
    AT_LEAST = "at_least"
    FASTEST = "fastest"
    ESTIMATE = "estimate"


RESTING_GOALS = (Goal.BEST, Goal.BEATS_BASELINE)
"""Those under which a policy that lags behind rests."""
_NEEDS = {
    Goal.BEATS_BASELINE: ("baseline",),
    Goal.NO_WORSE: ("baseline", "margin"),
    Goal.AT_LEAST: ("threshold",),
    Goal.FASTEST: ("margin",),
}
_MEANINGS = {
    "baseline": "the policy to compare the others with",
    "margin": "how much lower a score you accept, such as 0.1 for 10 points",
    "threshold": "the score to reach, such as 0.9",
}


@dataclass(frozen=True, kw_only=True)
class Question:
    """The settings of a comparison, which are chosen before its rollouts are run."""

    goal: str = Goal.BEST
    baseline: str | None = None
    margin: float = 0.0
    threshold: float | None = None
    confidence: float = 0.95
    budget: int | None = None

    def __post_init__(self) -> None:
        if self.goal not in tuple(Goal):
            raise TableError(f"The goal must be one of {', '.join(Goal)}.")
        if not 0 <= self.margin < 1:
            raise TableError("The margin must be at least 0 and below 1: 0.1 means 10 points.")
        if self.threshold is not None and self.goal != Goal.AT_LEAST:
            raise TableError(f"A threshold is for the goal at_least, and the goal is {self.goal}.")
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise TableError("The threshold must be above 0 and below 1: 0.9 means 90%.")
        for name in _NEEDS.get(Goal(self.goal), ()):
            if getattr(self, name) in (None, 0):
                raise TableError(f"The goal {self.goal} needs a {name}: {_MEANINGS[name]}.")
        if not 0.5 <= self.confidence <= 0.99999:
            raise TableError("The confidence must be from 0.5 to 0.99999, such as 0.95.")
        if self.budget is not None and not (
            isinstance(self.budget, Integral) and 0 < self.budget <= 10**9
        ):
            raise TableError("The budget must be a whole number of rollouts, from 1 to a billion.")

    @property
    def fewest_policies(self) -> int:
        return 1 if self.goal in (Goal.AT_LEAST, Goal.ESTIMATE) else 2


@dataclass(frozen=True, kw_only=True)
class Design(Question):
    """What is fixed when an experiment starts."""

    policies: tuple[str, ...]
    tasks: tuple[str, ...]
    budget: int
    seed: int
    """Draws the tasks and scenes."""
    scenes: Mapping[str, Sequence[Mapping[str, str]]] = field(default_factory=dict)
    """The conditions of each scene, for each task that lists scenes."""
    sampled: Collection[str] = ()
    """The tasks whose scenes are drawn at random, and not run in passes."""
    training_steps: Mapping[str, int] = field(default_factory=dict)
    blind: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.fewest_policies <= len(self.policies) <= MAX_POLICIES or not self.tasks:
            raise TableError(
                f"An experiment with the goal {self.goal} needs {self.fewest_policies} to"
                f" {MAX_POLICIES} policies, and a task."
            )
        if any(len(set(names)) < len(names) for names in (self.policies, self.tasks)):
            raise TableError("An experiment names each policy and each task once.")
        if self.baseline not in (None, *self.policies):
            raise TableError("The baseline must be one of the policies.")
        if self.budget < len(self.policies):
            raise TableError("The budget must allow at least one rollout of each policy.")

    @property
    def covered(self) -> int:
        """The length of the longest list of scenes that is run in passes."""
        lists = (each for task, each in self.scenes.items() if task not in self.sampled)
        return max(map(len, lists), default=0)

    @property
    def question(self) -> Question:
        return Question(**{each.name: getattr(self, each.name) for each in fields(Question)})


@dataclass(frozen=True, kw_only=True)
class Round:
    """One scene. The fields up to `conditions` are fixed when it is assigned."""

    cycle: int
    """From 1."""
    position: int
    """Within the cycle, from 1."""
    cycle_rounds: int
    task: str
    policies: tuple[str, ...]
    conditions: Mapping[str, str] = field(default_factory=dict)
    scores: Mapping[str, float] | None = None
    """Each policy's score from 0 to 1, as last corrected. None while the round is open."""
    void: bool = False
    original_scores: Mapping[str, float] | None = None
    """The scores that counted when the round's names could first be seen, if it has been voided,
    corrected or restored since. Empty if the round did not count then."""
    measures: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Each policy's measures by name, such as `seconds`, `ended` and `failure`."""


def cycle_length(design: Design, players: int, left: int) -> int:
    """The rounds until the next look, with `left` rollouts to spend."""
    rounds = left // players
    if design.covered or design.goal == Goal.ESTIMATE:
        return min(len(design.tasks) * max(design.covered, 1), rounds)
    # Policies rest only between cycles, so a crowd must not spend most of the budget on one.
    if players >= _MANY_PLAYERS and design.goal in RESTING_GOALS:
        rounds = min(rounds, max(rounds // 3, 2))
    return min(len(design.tasks), MAX_CYCLE, rounds)
