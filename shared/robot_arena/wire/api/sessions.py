from datetime import datetime
from enum import StrEnum
from string import ascii_uppercase
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, ValidationInfo, field_validator

from robot_arena.wire.api.base import (
    Feedback,
    Instruction,
    Moment,
    Name,
    PageQuery,
    Reason,
    Request,
)
from robot_arena.wire.api.measures import Conditions, Measures
from robot_arena.wire.api.people import Station
from robot_arena.wire.config import Cameras
from robot_arena.wire.platforms import DEFAULT_PLATFORM, Key, PlatformName

ALL_LABELS = tuple(ascii_uppercase)
# The two episodes that a preference is between.
LABELS = ("A", "B")
# How often one label can be run. A round cannot be given up, so it has no such limit.
MAX_ATTEMPTS = 20
# Of a result that is sent together with its files.
MAX_FORM_BYTES = 2**21

Label = Annotated[str, Field(pattern="^[A-Z]$")]
Preference = Literal["A", "B", "TIE"]
VideoState = Literal["pending", "ready", "broken", "taken-down"]
Camera = Key


def _share(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError("must be a number from 0 to 1")
    return value


Progress = Annotated[
    float,
    Field(allow_inf_nan=True, json_schema_extra={"minimum": 0, "maximum": 1}),
    AfterValidator(_share),
]


class SessionKind(StrEnum):
    LIVE = "live"
    TRIAL = "trial"
    IMPORTED = "imported"
    ROUND = "round"  # of an experiment


class SessionState(StrEnum):
    OPEN = "open"
    COMPLETED = "completed"
    INVALID = "invalid"
    RESTARTED = "restarted"
    ABANDONED = "abandoned"
    EXPIRED = "expired"
    POLICY_FAILED = "policy-failed"


# The ways in which a session ends with no result.
DROPPED = (
    SessionState.INVALID, SessionState.RESTARTED, SessionState.ABANDONED, SessionState.EXPIRED,
)  # fmt: skip


class SessionStatus(StrEnum):
    """Whether a session counts, and if not, why."""

    COUNTED = "counted"
    OPEN = "open"
    INVALID = "invalid"
    RESTARTED = "restarted"
    ABANDONED = "abandoned"
    EXPIRED = "expired"
    POLICY_FAILED = "policy-failed"
    INCOMPLETE = "incomplete"
    HELD = "held"
    REJECTED = "rejected"
    VOIDED = "voided"
    TRIAL = "trial"
    SCORED = "scored"  # a finished round, which counts in its experiment only


class NewSession(Request):
    instruction: Instruction
    platform: PlatformName = DEFAULT_PLATFORM
    station: Station | None = Field(default=None, description="Default: the account's station.")
    cameras: Cameras | None = Field(
        default=None, description="The platform's cameras that the station has. Default: all."
    )
    history: bool = Field(default=False, description="The client can send earlier observations.")
    overlap: bool = Field(default=False, description="It can move while a chunk is computed.")
    trial: bool = Field(default=False, description="Supervise a new policy. It is never ranked.")


class Side(BaseModel):
    label: Label
    url: str = Field(description="A websocket URL. A relay ticket is in its user information.")
    policy: str | None = Field(default=None, description="Only for a manual station: what to run.")


class Assignment(BaseModel):
    session_id: str
    sides: list[Side]
    notice: str | None = None


class EpisodeResult(Request, Measures):
    progress: Progress | None = Field(description="Null if it was not scored. That is never a 0.")
    success: bool | None = None
    camera: Camera | None = None


class Rerun(Request):
    attempt: int = Field(ge=1, le=10**6, description="The attempt that was cut, counted from 1.")
    reason: Reason


class UploadRequest(Request):
    size: int = Field(ge=1)


class UploadTarget(BaseModel):
    url: str | None = Field(description="PUT the file here, then confirm. Null: use the API.")
    upload_id: str | None


class UploadConfirmation(Request):
    upload_id: str = Field(pattern="^[0-9a-f]{32}$")


class Verdict(Request):
    preference: Preference | None = Field(
        default=None, description="Required unless invalid or a round."
    )
    feedback: Feedback = ""
    valid: bool = True


class NewCorrection(Request):
    """What is left out stays as it is."""

    preference: Preference | None = None
    progress: dict[Label, Progress | None] = Field(default={}, description="By label.")
    reason: Reason


class CorrectionState(StrEnum):
    APPLIED = "applied"
    HELD = "held"  # for an operator, while the session counts as it was
    REJECTED = "rejected"
    REPLACED = "replaced"  # by a later one, while it was held


class Scores(BaseModel):
    """The part of a session's result that a correction changes."""

    preference: Preference | None = None
    progress: dict[str, float | None] = {}


class Correction(BaseModel):
    id: int
    session_id: str
    author: str = Field(description="`operator`, or the evaluator's pseudonym.")
    reason: str
    before: Scores
    after: Scores
    state: CorrectionState
    created_at: datetime
    decision_reason: str | None


class CorrectionDecision(Request):
    decision: Literal["accepted", "rejected"]
    reason: Reason


class CorrectionQuery(PageQuery):
    state: CorrectionState | None = None


class Receipt(BaseModel):
    """A session as its evaluator sees it. It names no policy."""

    session_id: str
    state: SessionState
    status: SessionStatus
    episodes: list[str]
    failed: list[str] = Field(
        default=[],
        description="The labels whose policy failed after it saw the scene, and scores 0.",
    )
    notice: str | None = None


class Video(BaseModel):
    id: int
    camera: str
    state: VideoState
    error: str | None
    url: str | None
    frame_url: str | None


class Episode(Measures):
    label: str
    policy: str | None = Field(description="NAME@VERSION, once a later version is released.")
    version: str | None = None
    attempt: int = 1
    cut_reason: str | None = Field(default=None, description="Why it was run again.")
    progress: float | None
    success: bool | None
    camera: str | None
    videos: list[Video]
    trajectory_url: str | None


class StartDifference(BaseModel):
    """How far an episode's first frame is from that of the session's first episode."""

    camera: str
    first: str
    label: str
    share: float = Field(description="Of the picture that differs, from 0 to 1.")
    usual_share: float | None = Field(description="For this station. Null while it is new.")
    unusual: bool = Field(description="Far more than is usual. The session counts all the same.")


class SessionSummary(BaseModel):
    session_id: str
    kind: SessionKind
    platform: str
    state: SessionState
    status: SessionStatus
    organization: str
    evaluator: str = Field(description="A pseudonym.")
    instruction: str
    category: str | None
    policy_a: str | None = Field(description="Null if the pair may be assigned again.")
    policy_b: str | None
    preference: Preference | None
    progress_a: float | None
    progress_b: float | None
    feedback: str
    failed_label: str | None
    created_at: datetime
    closed_at: datetime | None


class RoundPlace(BaseModel):
    experiment_id: str
    experiment: str
    number: int
    conditions: Conditions = {}


class SessionDetail(SessionSummary):
    round: RoundPlace | None = Field(default=None, description="If it is part of an experiment.")
    episodes: list[Episode]
    cut_episodes: list[Episode] = Field(default=[], description="Attempts that were run again.")
    start_differences: list[StartDifference] = []
    corrections: list[Correction] = Field(default=[], description="Oldest first.")
    voided_by: Literal["operator", "member"] | None = Field(
        default=None, description="`member`: of the experiment's organization."
    )
    correctable: bool = Field(default=False, description="Whether you may correct it now.")


class SessionQuery(PageQuery):
    text: Name | None = Field(default=None, description="In the instruction or the feedback.")
    instruction: Name | None = None
    feedback: Name | None = None
    policy: Name | None = None
    opponent: Name | None = None
    platform: PlatformName | None = None
    organization: Name | None = None
    category: Name | None = None
    outcome: Literal["A", "B", "TIE", "won", "lost"] | None = Field(
        default=None, description="`won` and `lost` are from the side of `policy`."
    )
    since: Moment | None = None
    until: Moment | None = Field(default=None, description="Exclusive.")
    status: SessionStatus | Literal["any"] = Field(
        default=SessionStatus.COUNTED, description="Others need `mine`, or an operator."
    )
    mine: bool = False

    @field_validator("outcome")
    @classmethod
    def _has_a_side(cls, outcome: str | None, info: ValidationInfo) -> str | None:
        if outcome in ("won", "lost") and not info.data.get("policy"):
            raise ValueError("won and lost need a policy")
        return outcome
