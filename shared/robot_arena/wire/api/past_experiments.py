"""A finished experiment that is imported from a lab's sheet."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from robot_arena.wire.api.base import Instruction, Name, Request
from robot_arena.wire.api.designs import MAX_BUDGET, Question
from robot_arena.wire.api.measures import MAX_CONDITIONS
from robot_arena.wire.api.sessions import Progress
from robot_arena.wire.platforms import PlatformName

_Number = Annotated[int, Field(ge=0, le=10**9)]


class Sheet(Request):
    """Rollouts as columns. `policy` and `task` are places in `policies` and `tasks`."""

    policies: list[Name] = Field(min_length=1, max_length=200)
    tasks: list[Instruction | Literal[""]] = Field(min_length=1, max_length=MAX_BUDGET)
    policy: list[_Number]
    task: list[_Number]
    score: list[Progress | None] = Field(min_length=1, max_length=MAX_BUDGET)
    original_score: list[Progress | None] | None = None
    scene: list[_Number] | None = Field(default=None, description="Equal for the same scene.")
    cycle: list[_Number] | None = None
    cycle_rounds: list[_Number] | None = None
    time: list[Annotated[float, Field(ge=0)] | None] | None = None
    time_unit: Literal["seconds", "steps"] = "seconds"
    crashed: list[bool] | None = None
    failure: list[Instruction | None] | None = None
    conditions: dict[Name, list[Instruction | None]] = Field(default={}, max_length=MAX_CONDITIONS)
    measures: dict[Name, list[float | None]] = Field(default={}, max_length=20)
    empty: Literal["skip", "fail"] | None = Field(default=None, description="As `--empty`.")
    budget: _Number | None = Field(default=None, description="If it was looked at as it grew.")
    task_count: _Number | None = Field(default=None, description="If it is an arena's export.")
    blind: bool | None = None

    @model_validator(mode="after")
    def _columns_agree(self) -> Self:
        columns: list[Any] = [self.policy, self.task, self.scene, self.cycle, self.cycle_rounds]
        columns += [self.original_score, self.time, self.crashed, self.failure]
        columns += [*self.conditions.values(), *self.measures.values()]
        if any(column is not None and len(column) != len(self.score) for column in columns):
            raise ValueError("every column must have as many values as `score`")
        for names, places in ((self.policies, self.policy), (self.tasks, self.task)):
            if max(places, default=0) >= len(names) or len(set(names)) < len(names):
                raise ValueError("name each policy and task once")
        if len(set(self.policy)) < len(self.policies):
            raise ValueError("give each policy a rollout")
        if self.cycle_rounds and not self.cycle:
            raise ValueError("`cycle_rounds` needs `cycle`")
        return self


class PastExperiment(Question):
    platform: PlatformName = Field(default="UNKNOWN", description="Any name; it is only shown.")
    sheet: Sheet
