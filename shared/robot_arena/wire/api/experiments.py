"""What is shown of an experiment, and what its lab can do to it."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, Field, JsonValue

from robot_arena.wire.api.base import Name, PageQuery, Reason, Request
from robot_arena.wire.api.designs import Goal, Latency, Task
from robot_arena.wire.client import ArenaClient, segment
from robot_arena.wire.config import Playback
from robot_arena.wire.errors import ArenaError

TASKS_A_PAGE = 50

Answer = Literal["yes", "no"]
ExportFormat = Literal["csv", "parquet", "json", "md", "tex", "svg", "png", "pdf"]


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


class ServerState(BaseModel):
    name: str
    state: Literal["ready", "checking", "unreachable", "malformed", "changed", "withdrawn"]
    problem: str | None
    rows: int | None = Field(default=None, description="Of a chunk that is played overlapped.")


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


class Stop(Request):
    reason: Reason | None = None


class Publication(Request):
    published: bool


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
