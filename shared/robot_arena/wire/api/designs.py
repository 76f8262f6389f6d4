"""An experiment as it is asked for: its question, policies and tasks."""

import itertools
import math
import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from robot_arena.wire.api.base import MAX_INSTRUCTION, Instruction, Name, Record, Request
from robot_arena.wire.api.measures import MAX_CONDITIONS, Conditions
from robot_arena.wire.api.policies import Authorization, PolicyName, ServerUrl
from robot_arena.wire.api.sessions import ALL_LABELS
from robot_arena.wire.config import Playback
from robot_arena.wire.openpi import OpenpiConfig
from robot_arena.wire.platforms import DEFAULT_PLATFORM, PlatformName

MAX_BUDGET = 100_000
MAX_SCENES = 10_000
# The platform of an experiment whose robot the arena does not drive, and its one video.
MANUAL_PLATFORM, MANUAL_CAMERA = "MANUAL", "video"
# The failures among the behaviours that reports look for.
DEFAULT_FAILURES = (
    "missed the grasp", "dropped it", "failed to place", "wrong object", "collided", "froze",
    "wandered", "did not move",
)  # fmt: skip

Goal = Literal["best", "beats_baseline", "no_worse", "at_least", "fastest", "estimate"]
Latency = Annotated[float, Field(ge=0, le=60)] | Literal["measured"]

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


def _combinations(scenes: object) -> object:
    """A map of lists stands for every combination of their values."""
    if not isinstance(scenes, dict):
        return scenes
    values = [each if isinstance(each, list) else [each] for each in scenes.values()]
    if not 0 < (count := math.prod(map(len, values))) <= MAX_SCENES:
        raise ValueError(f"these make {count:,} combinations; give 1 to {MAX_SCENES:,}")
    return [dict(zip(scenes, each, strict=True)) for each in itertools.product(*values) if each]


def filled_in(instruction: str, conditions: Conditions) -> str:
    """The prompt: the instruction with each `{condition}` replaced by the scene's value."""
    return _PLACEHOLDER.sub(lambda found: conditions.get(found[1], found[0]), instruction)


class Task(Request, coerce_numbers_to_str=True):
    instruction: Instruction = Field(description="`{name}` is replaced by that condition's value.")
    stages: list[Name] = Field(
        default=[], max_length=20, description="Progress is the share of them that was reached."
    )
    scenes: Annotated[list[Conditions], BeforeValidator(_combinations)] = Field(
        default=[], max_length=MAX_SCENES, description="Or a map of lists, for every combination."
    )
    cover: bool = Field(default=True, description="Run every scene before any is repeated.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({stage.casefold() for stage in self.stages}) < len(self.stages):
            raise ValueError("name each stage once")
        if len({frozenset(scene.items()) for scene in self.scenes}) < len(self.scenes):
            raise ValueError("list each scene once")
        for scene in self.scenes:
            if unknown := set(_PLACEHOLDER.findall(self.instruction)) - scene.keys():
                raise ValueError(f"the instruction names {{{min(unknown)}}}, which a scene lacks")
            if len(filled_in(self.instruction, scene)) > MAX_INSTRUCTION:
                raise ValueError(f"filled in, the instruction is over {MAX_INSTRUCTION} characters")
        return self


class Entry(Request, Playback):
    """A policy of an experiment: a lab's server, one of the arena's, or a manual station's name."""

    name: Name = Field(description="What the result calls it.")
    policy: PolicyName | None = Field(
        default=None, description="One of your organization's policies, or a baseline."
    )
    url: ServerUrl | None = None
    fingerprint: Name | None = Field(
        default=None, description="That of the server's weights. With it, `url` may change later."
    )
    authorization: Authorization | None = None
    openpi_config: OpenpiConfig | None = None
    latency: Latency | None = Field(default=None, description="Seconds that a simulator charges.")
    source: Record = Field(default={}, description="Where its weights are, or its command.")
    step: int | None = Field(default=None, ge=0, le=10**15, description="Its training step.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        server = self.url or self.fingerprint or self.authorization or self.openpi_config
        if self.policy and server:
            raise ValueError("give either a server's `url` or the name of a `policy`")
        if self.policy and self.settings():
            raise ValueError("a policy of the arena is run as its version states; give its `url`")
        return self


class Question(Request):
    name: Name
    platform: PlatformName = DEFAULT_PLATFORM
    goal: Goal = "best"
    baseline: Name | None = None
    margin: float = Field(default=0.0, ge=0, lt=1, description="A gap that does not matter.")
    threshold: float | None = Field(default=None, gt=0, lt=1, description="For `at_least`.")
    confidence: float = Field(default=0.95, ge=0.5, le=0.99999)
    organization: Name | None = Field(default=None, description="Operators only. Default: yours.")
    published: bool = False

    @model_validator(mode="after")
    def _goal_is_complete(self) -> Self:
        needs = {
            "beats_baseline": ["baseline"],
            "no_worse": ["baseline", "margin"],
            "fastest": ["margin"],
            "at_least": ["threshold"],
        }
        if lacking := [name for name in needs.get(self.goal, []) if not getattr(self, name)]:
            raise ValueError(f"the goal {self.goal} needs a `{lacking[0]}`")
        if self.threshold and self.goal != "at_least":
            raise ValueError("a `threshold` goes with the goal at_least")
        return self


class NewExperiment(Question):
    policies: list[Entry] = Field(min_length=1, max_length=len(ALL_LABELS))
    tasks: list[Task] = Field(min_length=1, max_length=1000)
    budget: int = Field(ge=2, le=MAX_BUDGET, description="Rollouts in all.")
    seed: int | None = Field(
        default=None, ge=0, lt=2**63, description="Fixes the scenes and seeds, never the labels."
    )
    max_seconds: float | None = Field(default=None, gt=0, le=86_400, description="Of a rollout.")
    failures: list[Name] = Field(
        default=[], max_length=20, description="Reasons to choose from. Default: common ones."
    )
    series: Name | None = Field(default=None, description="The series that it continues.")
    manual: bool = Field(default=False, description="The lab runs each policy itself, by name.")
    blind: bool = Field(default=True, description="False if the evaluator is told the names.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        policies = [entry.name for entry in self.policies]
        tasks = [task.instruction for task in self.tasks]
        for kind, names in (("policy", policies), ("task", tasks)):
            # A reader of the export would take these for one.
            if len({" ".join(name.casefold().split()) for name in names}) < len(names):
                raise ValueError(f"name each {kind} once, whatever its letter case or spacing")
        if self.baseline not in (None, *policies):
            raise ValueError("the baseline must be one of the policies")
        if len(policies) < 2 and self.goal not in ("at_least", "estimate"):
            raise ValueError(f"the goal {self.goal} needs two or more policies")
        if self.budget < len(policies):
            raise ValueError("the budget must allow one rollout of each policy")
        scenes = [scene for task in self.tasks for scene in task.scenes]
        if len(scenes) > MAX_SCENES or len(set().union(*scenes)) > MAX_CONDITIONS:
            raise ValueError(f"list up to {MAX_SCENES:,} scenes of {MAX_CONDITIONS} conditions")
        for entry in self.policies:
            if self.manual and (entry.url or entry.policy or entry.settings()):
                raise ValueError(f"a manual station runs {entry.name!r} itself; give no server")
            if not (self.manual or entry.url or entry.policy):
                raise ValueError(f"give {entry.name!r} a server's `url` or the name of a `policy`")
        if not (self.blind or self.manual):
            raise ValueError("only a manual station is told the names")
        return self
