"""What `compare` returns."""

import os
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
    badge: str | None = None
    """What is known of it, such as "best", "good enough", "beaten" or "resting"."""
    crashes: int = 0
    training_step: int | None = None
    time: float | None = None
    """The median time of the rollouts that it completed, in the result's `time_unit`."""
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
    """How far each policy had come towards being named the best, after so many rollouts.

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
class CompareResult:
    """`best` is None until a policy is shown to be the best, or within `margin` of it."""

    best: str | None
    decided_at: int | None
    summary: str
    warnings: tuple[str, ...]
    policies: tuple[PolicyResult, ...]
    """The best or leading policy first."""
    pairs: tuple[PairResult, ...]
    tasks: tuple[TaskResult, ...]
    running: tuple[str, ...]
    """The policies that have not been beaten."""
    playing: tuple[str, ...]
    """Who plays the next round: those, and the baseline until the leader has beaten it."""
    outlook: Outlook | None
    evidence: tuple[Evidence, ...] = field(repr=False)
    rollouts: int
    yes_or_no: bool
    test: str
    baseline: str | None
    margin: float
    confidence: float
    budget: int | None
    goal: str = "best"
    threshold: float | None = None
    answer: str | None = None
    headline: str = ""
    badge: str | None = None
    evidence_for: str = "the best"
    pick: Pick | None = None
    speed: tuple[SpeedResult, ...] = ()
    completion: tuple[Completion, ...] = ()
    time_unit: str = "seconds"
    conditions: tuple[ConditionResult, ...] = ()
    grid: tuple[GridCell, ...] = ()
    failures: tuple[FailureResult, ...] = ()
    tasks_not_run: tuple[str, ...] = ()
    blind: bool = True
    read_as: dict[str, Any] | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return self.summary

    def to_dict(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "CompareResult":
        """The inverse of `to_dict`."""
        from pydantic import TypeAdapter

        return TypeAdapter(cls).validate_python(stored)

    def to_frame(self, by: str = "policy") -> pd.DataFrame:
        """The table by `policy`, `pair` or `task`."""
        tables = {"policy": PolicyResult, "pair": PairResult, "task": TaskResult}
        if by not in tables:
            raise ValueError("to_frame takes 'policy', 'pair' or 'task'.")
        rows = {"policy": self.policies, "pair": self.pairs, "task": self.tasks}[by]
        return pd.DataFrame(map(vars, rows), columns=list(tables[by].__annotations__))

    def to_markdown(self) -> str:
        from robot_arena.stats.comparing.tables import markdown

        return markdown(self)

    def to_latex(self) -> str:
        from robot_arena.stats.comparing.tables import latex

        return latex(self)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The figure, which is also saved if a PDF, SVG or PNG file is named."""
        from robot_arena.stats.comparing.figures import result_figure
        from robot_arena.stats.plots import save

        return save(result_figure(self), path)

    def _repr_html_(self) -> str:
        from robot_arena.stats.comparing.tables import html

        return html(self)
