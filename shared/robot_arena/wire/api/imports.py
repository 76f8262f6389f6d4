"""Sessions that were run elsewhere, as `arena import` sends them."""

import re
import unicodedata
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from robot_arena.wire.api.base import Feedback, Instruction, Moment, Name, Reason, Request
from robot_arena.wire.api.measures import Steps
from robot_arena.wire.api.policies import PolicyName
from robot_arena.wire.api.sessions import Camera, Preference, Progress, SessionStatus
from robot_arena.wire.official import FileKind
from robot_arena.wire.platforms import DEFAULT_PLATFORM, PlatformName

MAX_BATCH = 100
# Room for a full batch whose every text is at its limit.
MAX_BATCH_BYTES = 32 * 2**20
MAX_EPISODES = 26
# As many as a board can rank.
MAX_POLICIES = 1000
MAX_PLANNED_POLICIES = 20_000
UNKNOWN_ORGANIZATION = "Unknown"
# Begins the name of each table that was imported before the arena kept the names of tables.
UNNAMED_SHEET = "(unnamed"

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

SessionId = Annotated[
    str,
    Field(max_length=100, pattern="^[A-Za-z0-9][A-Za-z0-9_.-]*$"),
    AfterValidator(lambda text: text.lower() if UUID.fullmatch(text) else text),
]
ImportedState = Literal[
    "completed", "invalid", "restarted", "abandoned", "expired", "policy-failed"
]


def policy_key(name: str) -> str:
    """Names with one key are one policy, since a board could not tell them apart."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


class ImportedEpisode(Request):
    label: str = Field(pattern="^[A-Z]$", description="From C on, a further rollout of the task.")
    policy: PolicyName
    progress: Progress | None = None
    success: bool | None = None
    steps: Steps | None = None
    camera: Camera | None = None


SheetName = Annotated[str, Field(min_length=1, max_length=400, pattern="^[^\\x00-\\x1f]+$")]
Cell = Annotated[str, Field(max_length=400)]


class SheetRow(Request):
    """Where a session stands in a table that gives it no UUID."""

    sheet: SheetName
    number: int = Field(ge=0, lt=2**31, description="Given once to each row of the sheet.")
    place: int = Field(ge=0, lt=2**31, description="Counts the sheet's rows, without blank ones.")
    cells: dict[Cell, Cell] = Field(max_length=20, description="What recognises the row later.")


class SheetRowKey(Request):
    sheet: SheetName
    number: int = Field(ge=0, lt=2**31)


class ImportedSession(Request):
    session_id: SessionId
    platform: PlatformName = DEFAULT_PLATFORM
    organization: Name
    evaluator: Name = Field(description="An e-mail address, or whatever name the data gives.")
    instruction: Instruction | None = None
    policy_a: PolicyName
    policy_b: PolicyName
    state: ImportedState
    preference: Preference | None = Field(default=None, description="Required if completed.")
    feedback: Feedback = ""
    created_at: Moment | None = Field(default=None, description="Default: `closed_at`.")
    closed_at: Moment | None = Field(default=None, description="Default: `created_at`, or now.")
    episodes: list[ImportedEpisode] = Field(default=[], max_length=MAX_EPISODES)
    row: SheetRow | None = Field(
        default=None, description="If the arena knows this row, its session is the one meant."
    )
    same_as: SheetRowKey | None = Field(
        default=None, description="The row of another sheet that holds the same trial."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        sides = {"A": policy_key(self.policy_a), "B": policy_key(self.policy_b)}
        if sides["A"] == sides["B"]:
            raise ValueError("policy_a and policy_b are the same")
        if self.state == "completed" and self.preference is None:
            raise ValueError("a completed session needs a preference")
        if len({episode.label for episode in self.episodes}) < len(self.episodes):
            raise ValueError("two episodes have the same label")
        for episode in self.episodes:
            if episode.label in sides and policy_key(episode.policy) != sides[episode.label]:
                raise ValueError(f"episode {episode.label} is of another policy than its side")
        return self

    @property
    def policies(self) -> list[str]:
        return [self.policy_a, self.policy_b, *(episode.policy for episode in self.episodes)]


class ImportBatch(Request):
    sessions: list[ImportedSession] = Field(
        max_length=MAX_BATCH, description="With none, the reply only shows that imports are open."
    )
    open_source: list[PolicyName] = Field(
        default=[],
        max_length=MAX_BATCH * (MAX_EPISODES + 2),
        description="Which of the policies are open source. A known answer is left as it is.",
    )
    closed_source: list[PolicyName] = Field(
        default=[],
        max_length=MAX_BATCH * (MAX_EPISODES + 2),
        description="Those that are not. A policy in neither list is shown as neither.",
    )
    correct: Reason | None = Field(
        default=None, description="With a reason, sessions that differ are corrected."
    )
    removed: list[SheetRowKey] = Field(
        default=[], max_length=MAX_BATCH, description="With `correct`, rows to void and forget."
    )
    dry_run: bool = Field(default=False, description="Give the outcomes, and change nothing.")
    planned: dict[
        PlatformName, Annotated[list[PolicyName], Field(max_length=MAX_PLANNED_POLICIES)]
    ] = Field(
        default={},
        max_length=100,
        description="The policies of later batches, to check that a board can hold them.",
    )

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({session.session_id for session in self.sessions}) < len(self.sessions):
            raise ValueError("two sessions have the same session_id")
        rows = [(each.row.sheet, each.row.number) for each in self.sessions if each.row]
        if len(set(rows)) < len(rows):
            raise ValueError("two sessions have the same row")
        if self.removed and not self.correct:
            raise ValueError("removed rows need a reason in `correct`")
        return self


class Outcome(StrEnum):
    ADDED = "added"
    # The arena had the session, and gained the episodes or the verdict that it lacked.
    EXTENDED = "extended"
    CORRECTED = "corrected"
    PRESENT = "present"
    DIFFERENT = "different"
    OTHER_PLATFORM = "other-platform"
    # Its two names lead to one version, as a former and a present name do.
    SAME_POLICY = "same-policy"


class ImportResult(BaseModel):
    session_id: str
    outcome: Outcome
    status: SessionStatus | None = Field(default=None, description="Null if it was not taken.")
    differences: list[str] = Field(default=[], description="From what the arena had, in words.")
    new_episodes: list[str] = Field(default=[], description="The labels of those just added.")
    files: dict[str, list[FileKind]] = Field(
        default={}, description="For each episode that takes imported files, those that it has."
    )


class ImportReply(BaseModel):
    results: list[ImportResult]
    max_file_bytes: int


class ImportedFile(BaseModel):
    added: bool = Field(description="False if the episode already had a file of this kind.")
