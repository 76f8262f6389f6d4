"""What a comparison finds, as plain data."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class PolicyResult:
    """A mean that weights tasks equally, with its own interval."""

    policy: str
    rollouts: int
    mean: float
    low: float
    high: float
    letters: str
    """Policies that share a letter have not been told apart."""
    above: bool = False
    below: bool = False
    """Whether it is shown to be above, or below, the goal's bound on the baseline or threshold."""
    badge: str | None = None
    """What is known of it, such as "best", "good enough", "beaten" or "resting"."""
    crashes: int = 0
    training_step: int | None = None
    time: float | None = None
    """The mean time of the rollouts that it completed, in the result's `time_unit`."""
    rate: float | None = None
    """The median of its actions a second."""
    inference_median: float | None = None
    inference_max: float | None = None
    waited: float | None = None
    """The share of its time that the arm waited for actions."""
    limited: float | None = None
    """The share of its steps whose action the platform's limits changed."""


@dataclass(frozen=True, kw_only=True)
class PairResult:
    """One mean less another. The interval is above 0 only if the pair is decided."""

    better: str
    worse: str
    difference: float | None
    """None if the two have no task in common or, with a budget, no round."""
    low: float
    high: float
    decided: bool


@dataclass(frozen=True, kw_only=True)
class TaskResult:
    task: str
    policy: str
    rollouts: int
    mean: float
    low: float = 0.0
    high: float = 1.0


@dataclass(frozen=True, kw_only=True)
class ConditionResult:
    condition: str
    value: str
    policy: str
    rollouts: int
    mean: float
    low: float
    high: float
    worse_than: tuple[str, ...] = ()
    """The policies that a test, corrected for all conditions and pairs, finds better here."""


@dataclass(frozen=True, kw_only=True)
class GridCell:
    """A cell of the heat map of the first two conditions."""

    conditions: tuple[str, str]
    values: tuple[str, str]
    policy: str
    rollouts: int
    mean: float


@dataclass(frozen=True, kw_only=True)
class FailureResult:
    """`count` of the policy's `rollouts` failed for this reason."""

    reason: str
    policy: str
    count: int
    rollouts: int
    share: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Pick:
    """The policy to take today. The figures come from a posterior, and are no guarantee."""

    policy: str
    chance_best: float
    expected_loss: float
    """The score that one expects to lose by it, from 0 to 1."""


@dataclass(frozen=True, kw_only=True)
class SpeedResult:
    """Two policies' times, on the `scenes` that both completed."""

    faster: str
    slower: str
    scenes: int
    share: float
    """How often the faster one was ahead. A tie counts as a half."""
    ratio: float
    """The median ratio of their times."""
    decided: bool


@dataclass(frozen=True, kw_only=True)
class Completion:
    """The share of a policy's rollouts that were complete by each of some times."""

    policy: str
    times: tuple[float, ...]
    shares: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """How far each policy had come towards the goal, after so many rollouts.

    1 is enough, 0 is none, and down to -1 is against. A policy has None once it has been beaten.
    """

    rollouts: int
    policies: dict[str, float | None]


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """About how many rollouts the present gap would need."""

    rollouts: int
    within_budget: bool
    """If so, `rollouts` counts those still to run; if not, all those of a new experiment."""


@dataclass(frozen=True, kw_only=True)
class Swap:
    """Within one condition, each of two policies is clearly ahead on the value beside it."""

    condition: str
    policies: tuple[str, str]
    values: tuple[str, str]


@dataclass(frozen=True, kw_only=True)
class Decision:
    """The part of a result that scheduling needs."""

    answer: str | None = None
    """`yes` or `no`, once the goal's question is settled."""
    best: str | None
    """The policy that the answer names, if its goal names one."""
    running: tuple[str, ...]
    """The policies that have not been beaten."""
    playing: tuple[str, ...]
    """With a budget, who plays the next round. The others rest."""


@dataclass(frozen=True, kw_only=True)
class Result(Decision):
    """All that a comparison found. Fields with defaults may be missing from a stored result."""

    decided_at: int | None = None
    summary: str = ""
    headline: str = ""
    """The summary's first sentence."""
    notes: tuple[str, ...] = ()
    """What goes with the summary: further figures, cautions, and the method."""
    badge: str | None = None
    """The answer in a word or two."""
    warnings: tuple[str, ...] = ()
    pick: Pick | None = None
    policies: tuple[PolicyResult, ...] = ()
    """The named policy or the pick first."""
    pairs: tuple[PairResult, ...] = ()
    speed: tuple[SpeedResult, ...] = ()
    completion: tuple[Completion, ...] = field(default=(), repr=False)
    time_unit: str = "seconds"
    tasks: tuple[TaskResult, ...] = ()
    tasks_not_run: tuple[str, ...] = field(default=(), compare=False)
    """An export does not name them, so only an experiment's own result does."""
    conditions: tuple[ConditionResult, ...] = ()
    grid: tuple[GridCell, ...] = ()
    swaps: tuple[Swap, ...] = ()
    failures: tuple[FailureResult, ...] = ()
    outlook: Outlook | None = None
    evidence: tuple[Evidence, ...] = field(default=(), repr=False)
    evidence_for: str = "the best"
    rollouts: int = 0
    yes_or_no: bool = True
    test: str = ""
    goal: str = "best"
    baseline: str | None
    margin: float
    threshold: float | None = None
    confidence: float
    budget: int | None
    blind: bool = True
    read_as: dict[str, Any] | None = field(default=None, compare=False)
