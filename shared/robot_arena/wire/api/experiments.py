"""Experiments: what starts one, what its stations ask for, and what is shown of it."""

import itertools
import math
import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, JsonValue, model_validator

from robot_arena.wire.api.base import (
    MAX_INSTRUCTION,
    Instruction,
    Name,
    PageQuery,
    Reason,
    Record,
    Request,
)
from robot_arena.wire.api.measures import MAX_CONDITIONS, Conditions
from robot_arena.wire.api.people import Station
from robot_arena.wire.api.policies import Authorization, PolicyName, ServerUrl
from robot_arena.wire.api.sessions import ALL_LABELS, Assignment, Episode, Progress, SessionStatus
from robot_arena.wire.client import ArenaClient, segment
from robot_arena.wire.config import Playback
from robot_arena.wire.errors import ArenaError
from robot_arena.wire.openpi import OpenpiConfig
from robot_arena.wire.platforms import DEFAULT_PLATFORM, PlatformName

MAX_BUDGET = 100_000
MAX_SCENES = 10_000
TASKS_A_PAGE = 50
# The platform of an experiment whose robot the arena does not drive, and its one video.
MANUAL_PLATFORM, MANUAL_CAMERA = "MANUAL", "video"
# The failures among the behaviours that reports look for.
DEFAULT_FAILURES = (
    "missed the grasp", "dropped it", "failed to place", "wrong object", "collided", "froze",
    "wandered", "did not move",
)  # fmt: skip

Goal = Literal["best", "beats_baseline", "no_worse", "at_least", "fastest", "estimate"]
Answer = Literal["yes", "no"]
Latency = Annotated[float, Field(ge=0, le=60)] | Literal["measured"]
ExportFormat = Literal["csv", "parquet", "json", "md", "tex", "svg", "png", "pdf"]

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


class _Question(Request):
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


class NewExperiment(_Question):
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


_Number = Annotated[int, Field(ge=0, le=10**9)]


class _Rollouts(Request):
    """Rollouts as columns. `policy` and `task` are places in `policies` and `tasks`."""

    policies: list[Name] = Field(min_length=1, max_length=200)
    tasks: list[Instruction | Literal[""]] = Field(min_length=1, max_length=MAX_BUDGET)
    policy: list[_Number]
    task: list[_Number]
    score: list[Progress] = Field(max_length=MAX_BUDGET)
    scene: list[_Number] | None = Field(default=None, description="Equal for the same scene.")
    cycle: list[_Number] | None = None
    cycle_rounds: list[_Number] | None = None
    time: list[Annotated[float, Field(ge=0)] | None] | None = None
    time_unit: Literal["seconds", "steps"] = "seconds"
    crashed: list[bool] | None = None
    failure: list[Instruction | None] | None = None
    conditions: dict[Name, list[Instruction | None]] = Field(default={}, max_length=MAX_CONDITIONS)
    measures: dict[Name, list[float | None]] = Field(default={}, max_length=20)

    @model_validator(mode="after")
    def _columns_agree(self) -> Self:
        columns: list[Any] = [self.policy, self.task, self.scene, self.cycle, self.cycle_rounds]
        columns += [self.time, self.crashed, self.failure]
        columns += [*self.conditions.values(), *self.measures.values()]
        if any(column is not None and len(column) != len(self.score) for column in columns):
            raise ValueError("every column must have as many values as `score`")
        for names, places in ((self.policies, self.policy), (self.tasks, self.task)):
            if max(places, default=0) >= len(names) or len(set(names)) < len(names):
                raise ValueError("name each policy and task once")
        if (self.cycle is None) != (self.cycle_rounds is None):
            raise ValueError("`cycle` and `cycle_rounds` go together")
        return self


class Doubt(Request):
    """The same rollouts counted another way. A claim must hold for both."""

    cause: Reason
    remedy: Reason
    table: _Rollouts


class Sheet(_Rollouts):
    budget: _Number | None = Field(default=None, description="If it was looked at as it grew.")
    task_count: _Number | None = Field(default=None, description="If it is an arena's export.")
    doubts: list[Doubt] = Field(default=[], max_length=4)

    @model_validator(mode="after")
    def _each_is_run(self) -> Self:
        if len(set(self.policy)) < len(self.policies) or not self.score:
            raise ValueError("give each policy a rollout")
        return self


class PastExperiment(_Question):
    platform: PlatformName = Field(default="UNKNOWN", description="Any name; it is only shown.")
    sheet: Sheet


class ExperimentState(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"  # for the analysis, or for another station's last round
    PAUSED = "paused"  # by a station, or for a policy's server
    DECIDED = "decided"
    SPENT = "spent"
    STOPPED = "stopped"


ENDED = (ExperimentState.DECIDED, ExperimentState.SPENT, ExperimentState.STOPPED)


class Standing(BaseModel):
    """How far an experiment has come. It says nothing of any policy's scores."""

    state: ExperimentState
    rollouts: int = Field(description="Those that count so far.")
    budget: int
    policies_left: int


class RoundRequest(Request):
    station: Station | None = Field(default=None, description="DROID. Default: the account's.")
    cameras: list[Name] | None = Field(default=None, max_length=32, description="Default: all.")
    history: bool = Field(default=False, description="The station can send past observations.")
    overlap: bool = Field(default=False, description="It can move while a chunk is computed.")
    station_id: Name | None = Field(
        default=None, description="Any fixed text. It keeps two stations from playing one round."
    )
    job: int = Field(default=1, ge=1, le=1024, description="Which of its `jobs` is asking.")
    jobs: int = Field(default=1, ge=1, le=1024, description="Rounds that it plays side by side.")
    settings: Record = Field(default={}, description="Recorded, and listed if they change.")
    software: Record = Field(default={}, description="Versions, by package. Likewise.")


class Recovery(Request):
    voucher: str = Field(max_length=100_000)
    station_id: Name | None = None


class Pause(Request):
    station_id: Name | None = None


class RoundAssignment(Assignment):
    number: int
    task: Task = Field(description="With its conditions filled in, and no list of scenes.")
    conditions: Conditions = Field(default={}, description="What to set up.")
    failures: list[str] = Field(default=[], description="The reasons to choose from.")
    max_seconds: float | None = None
    latency: dict[str, Latency] = Field(default={}, description="By label.")
    voucher: str = Field(default="", description="Brings the round back into an older backup.")
    seed: int = Field(description="For a simulator's scene.")
    scored: list[str] = Field(description="The labels that already have their result.")
    attempts: dict[str, int] = Field(description="Each label's present attempt, from 1.")


class NextRound(Standing):
    round: RoundAssignment | None = Field(default=None, description="Null unless it is running.")
    notice: str | None = Field(default=None, description="Why it is paused. Names no policy.")


class ServerState(BaseModel):
    name: str
    state: Literal["ready", "checking", "unreachable", "malformed", "changed", "withdrawn"]
    problem: str | None


class Change(BaseModel):
    """Something that was done to a round apart from playing it once."""

    round: int
    session_id: str
    kind: Literal[
        "rerun", "correction", "void", "restore", "hold", "replayed", "crash", "settings",
        "recovered",
    ]  # fmt: skip
    policy: str | None = None
    detail: str = ""
    reason: str
    by: str | None = Field(default=None, description="A pseudonym, or `operator`. Null: nobody.")
    at: datetime | None = None
    after_names: bool = Field(default=False, description="The policies could be seen by then.")


class PolicyProvenance(Playback):
    name: str
    latency: Latency | None = None
    source: dict[str, JsonValue]
    fingerprint: str | None
    step: int | None


class StationProvenance(BaseModel):
    """A station's settings and software, from one round on."""

    station: str | None
    first_round: int
    settings: dict[str, JsonValue]
    software: dict[str, JsonValue]


class Provenance(BaseModel):
    """What was run, and with what. It holds no token, password or header."""

    policies: list[PolicyProvenance] = []
    stations: list[StationProvenance] = []
    seed: int | None = None
    arena_version: str | None = Field(default=None, description="When the experiment began.")


class ExperimentSummary(Standing):
    experiment_id: str
    name: str
    organization: str
    platform: str
    policies: list[str]
    published: bool
    imported: bool
    series: str | None = None
    manual: bool = False
    blind: bool = True
    goal: Goal = "best"
    baseline: str | None = None
    answer: Answer | None = None
    best: str | None
    pick: str | None = Field(default=None, description="The one to take today. It is no proof.")
    badge: str | None = Field(default=None, description="The answer in a word or two.")
    summary: str | None
    revision: str = Field(default="", description="Changes whenever anything shown of it does.")
    round_open: bool = False
    idle: bool = Field(default=False, description="Running, but no station has called lately.")
    paused_for: Literal["station", "server"] | None = None
    created_at: datetime
    last_round_at: datetime | None = None
    ended_at: datetime | None = None


class Experiment(ExperimentSummary):
    tasks: list[Task]
    task_count: int = 0
    conditions: dict[str, list[str]] = Field(default={}, description="The values of each.")
    failures: list[str] = []
    max_seconds: float | None = None
    margin: float
    threshold: float | None = None
    confidence: float
    result: dict[str, Any] | None = Field(description="As `arena compare` gives it.")
    current: bool = Field(description="False while a result that may decide is being computed.")
    stop_reason: str | None
    changes: list[Change]
    provenance: Provenance = Provenance()
    needs_sign_in: bool = Field(default=False, description="To read its page.")
    manageable: bool = Field(description="Whether you may stop and publish it, and void rounds.")
    servers: list[ServerState] | None = Field(
        description="For its organization, and only while no round is open."
    )

    def page(self, arena_url: str) -> str:
        return f"{arena_url}/experiments/{segment(self.experiment_id)}"


class ExperimentView(Request):
    task_page: int | None = Field(
        default=None, ge=1, le=10**6, description=f"Give {TASKS_A_PAGE} tasks, in place of all."
    )


class ExportQuery(Request):
    format: ExportFormat = "csv"


class ExperimentQuery(PageQuery):
    name: Name | None = None
    series: Name | None = None
    mine: bool = Field(default=False, description="Only your organization's.")


class Rate(BaseModel):
    """A policy's mean score in one experiment, with its interval."""

    policy: str
    rollouts: int
    mean: float | None
    low: float | None
    high: float | None


class Champion(PolicyProvenance):
    experiment_id: str = Field(description="Where it last played or won.")
    proved: bool = Field(description="False until one is shown to win: the baseline, or the pick.")


class Challenge(ExperimentSummary):
    """One experiment of a series. Its `baseline` is the champion that it began with."""

    promoted: str | None = Field(description="The policy that it made champion.")
    rates: list[Rate]
    provenance: list[PolicyProvenance]


class Series(BaseModel):
    name: str
    organization: str
    champion: Champion | None
    challenges: list[Challenge] = Field(description="Oldest first.")


class SeriesQuery(Request):
    organization: Name | None = Field(default=None, description="Default: yours, or the only one.")


class Stop(Request):
    reason: Reason | None = None


class Publication(Request):
    published: bool


class RoundVoid(Request):
    reason: Reason


class Round(BaseModel):
    number: int
    cycle: int
    session_id: str
    task: str = Field(description="As the experiment lists it.")
    instruction: str = Field(default="", description="As the policies got it.")
    conditions: Conditions = {}
    seed: int | None = None
    closed_at: datetime | None = None
    status: SessionStatus = Field(description="Only `scored` counts.")
    note: str
    episodes: list[Episode] = Field(description="In the order of the experiment's policies.")
    cut_episodes: list[Episode]


class RoundQuery(PageQuery):
    order: Literal["number", "newest", "difference"] = Field(
        default="number", description="`difference`: where the two leaders differed most first."
    )
    task: Instruction | None = None
    condition: list[Annotated[str, Field(max_length=401, pattern="^[^\\x00]+=[^\\x00]+$")]] = Field(
        default=[], max_length=MAX_CONDITIONS, description="NAME=VALUE. All must match."
    )
    policy: Name | None = None
    outcome: Literal["success", "failure", "crashed"] | None = Field(
        default=None, description="Of `policy`, or else of any. Success is a full score."
    )
    failure: Name | None = Field(default=None, description="A failure reason, likewise.")


def experiment_path(client: ArenaClient, experiment: str, *, latest: bool = False) -> str:
    """The path in the API of the experiment with this name or id.

    With `latest`, the name of a series means its newest experiment.
    """
    series = client.get("/experiments", series=experiment, per_page=1)["items"] if latest else []
    named = series or list(client.items("/experiments", name=experiment))
    if len(named) > 1:
        named = list(client.items("/experiments", name=experiment, mine=True)) or named
    if len(named) > 1:
        ids = ", ".join(each["experiment_id"] for each in named)
        raise ArenaError(f"several experiments have that name; give one of {ids}", 409)
    return f"/experiments/{segment(named[0]['experiment_id'] if named else experiment)}"
