from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from robot_arena.wire.api.base import Etag, Moment, Name, PageQuery, Reason, Request
from robot_arena.wire.api.boards import BoardChange
from robot_arena.wire.api.sessions import Preference, SessionStatus


class HoldKind(StrEnum):
    LATE = "late"
    INCOMPLETE = "incomplete"
    UNREADABLE = "unreadable"
    NO_ROLLOUT = "no-rollout"
    OTHER_PROMPT = "other-prompt"
    COPIED_VIDEO = "copied-video"
    STAKE = "stake"


class VoidScope(Request):
    """Exactly one of the first three. The period is of closing times, and open where not given."""

    session_id: Name | None = None
    evaluator: Name | None = Field(default=None, description="An e-mail address or a pseudonym.")
    organization: Name | None = None
    since: Moment | None = None
    until: Moment | None = Field(default=None, description="Exclusive.")

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if [self.session_id, self.evaluator, self.organization].count(None) != 2:
            raise ValueError("give exactly one of session_id, evaluator and organization")
        if self.since and self.until and self.since >= self.until:
            raise ValueError("the period must start before it ends")
        return self


class NewVoid(VoidScope):
    reason: Reason = Field(description="Shown to the public, without e-mail addresses.")
    etag: Etag = None


class Restoration(Request):
    reason: Reason
    etag: Etag = None


class Notes(BaseModel):
    notes: list[str] = Field(
        default=[], description="Earlier voids and decisions that bear on this change, in words."
    )


class Void(BaseModel):
    id: int
    session_id: str | None
    evaluator: str | None = Field(description="A pseudonym.")
    organization: str | None
    since: datetime | None
    until: datetime | None
    reason: str
    sessions: int
    created_at: datetime
    restored_at: datetime | None
    restore_reason: str | None


class VoidOutcome(Notes, Void):
    moved: int = Field(description="Sessions that this request made cease, or begin, to count.")


class HoldDecision(Request):
    decision: Literal["accepted", "rejected"]
    reason: Reason
    preference: Preference | None = Field(
        default=None, description="What the evaluator meant, if the verdict was unreadable."
    )
    etag: Etag = None


class HoldCause(BaseModel):
    kind: HoldKind
    detail: str


class HeldSession(BaseModel):
    session_id: str
    status: SessionStatus
    organization: str
    evaluator: str = Field(description="A pseudonym.")
    causes: list[HoldCause]
    reason: str | None
    closed_at: datetime | None


class HoldOutcome(Notes, HeldSession):
    """A held session, after a decision."""


class HoldQuery(PageQuery):
    decision: Literal["pending", "accepted", "rejected"] = Field(
        default="pending", description="Anyone may list the rejected; the others need an operator."
    )


class DryRun(Request):
    """Exactly one change, whose effect on the board is worked out without making it."""

    void: VoidScope | None = None
    restore: int | None = Field(default=None, ge=1, le=2**31, description="A void's id.")
    accept: Name | None = Field(default=None, description="A held session's id.")
    reject: Name | None = None

    @model_validator(mode="after")
    def _one_change(self) -> Self:
        if [self.void, self.restore, self.accept, self.reject].count(None) != 3:
            raise ValueError("give exactly one of void, restore, accept and reject")
        return self


class Preview(Notes):
    id: int
    state: Literal["pending", "done"] = Field(description="Pending comes with 202.")
    start_counting: int = Field(description="Sessions.")
    stop_counting: int
    boards: list[BoardChange] = Field(default=[], description="One for each platform touched.")
    etag: str = Field(description="Send it with the change, which is refused if it is out of date.")
    outdated: bool = Field(description="What it was worked out from has changed. Start another.")


class TakeDown(Request):
    """Which of a session's files. By default all, with the trajectories."""

    label: Name | None = Field(default=None, description="Only this episode's.")
    camera: Name | None = Field(default=None, description="Only this camera's, or `trajectory`.")
    reason: Reason = Field(description="For the operators' log. The public does not see it.")


class FileState(BaseModel):
    id: int
    session_id: str
    label: str
    camera: str
    taken_down_at: datetime | None


class FileStates(BaseModel):
    files: list[FileState] = Field(description="With replaced uploads, and copies elsewhere.")


class OperatorAction(BaseModel):
    id: int
    actor: str
    action: str
    subject: str
    reason: str
    created_at: datetime


class ParkedEvent(BaseModel):
    id: int
    consumer: str
    name: str
    attempts: int
    error: str | None
    parked_at: datetime
