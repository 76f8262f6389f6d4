"""An experiment's rounds: what a station asks for and gets, and what is shown of them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from robot_arena.wire.api.base import Instruction, Name, PageQuery, Reason, Record, Request
from robot_arena.wire.api.designs import Latency, Task
from robot_arena.wire.api.experiments import Standing
from robot_arena.wire.api.measures import MAX_CONDITIONS, Conditions
from robot_arena.wire.api.people import Station
from robot_arena.wire.api.sessions import Assignment, Episode, SessionStatus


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
