"""Boards, snapshots, findings, dry runs and the export."""

from datetime import date, datetime
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, model_validator

from robot_arena.wire.api.base import Moment, Name, Page, PageQuery, Request
from robot_arena.wire.platforms import DEFAULT_PLATFORM, PlatformName

Method = Literal["joint", "task", "davidson", "bt", "elo", "progress"]
METHODS: tuple[Method, ...] = get_args(Method)

_MOMENT = TypeAdapter(Moment)


def _day_or_time(text: str) -> str:
    """One spelling for each day or time, so that equal questions share an answer."""
    try:
        moment = _MOMENT.validate_python(datetime.fromisoformat(text))
        if len(text) <= len("2025-04-20"):
            return date.fromisoformat(text).isoformat()
    except ValueError:
        raise ValueError("must be like 2025-04-20 or 2025-04-20T14:00:00Z, from 1970 on") from None
    return moment.isoformat().replace("+00:00", "Z")


DayOrTime = Annotated[Name, AfterValidator(_day_or_time)]


class PlatformQuery(Request):
    platform: PlatformName = DEFAULT_PLATFORM

    @model_validator(mode="before")
    @classmethod
    def _blank_means_absent(cls, values: Any) -> Any:
        # A form sends every field, filled in or not.
        return {name: value for name, value in values.items() if value != ""}


class BoardQuery(PlatformQuery):
    method: Method | None = Field(default=None, description="Default: the arena's headline.")
    category: Name | None = None
    organization: Name | None = None
    since: DayOrTime | None = Field(default=None, description="A UTC day or an ISO time.")
    until: DayOrTime | None = Field(default=None, description="That day or time is included.")
    open_source: bool | None = Field(
        default=None, description="Only comparisons between two policies that are, or are not."
    )
    # It chooses lines from a fit, so it is no part of the question that is fitted and stored.
    versions: Literal["current", "all"] = Field(
        default="current", exclude=True, description="`all` adds earlier ones, as NAME@VERSION."
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.until and self.since[:10] > self.until[:10]:
            raise ValueError("the first day must not be after the last")
        return self


class Standing(BaseModel):
    policy: str
    rank: int | None
    score: float
    std: float
    low: float
    high: float
    rank_low: int | None
    rank_high: int | None
    comparisons: int
    provisional: bool


class Discount(BaseModel):
    lab: str | None
    comparisons: int
    weight: float = Field(description="From 0 to 1.")
    reason: Literal["share", "disagreement"] = Field(
        description="It sent more than its share of them, or the other labs' results differ."
    )


class Explanation(BaseModel):
    """What each kind of evidence says alone, with the labs weighted as they are in the score."""

    preference_score: float
    preference_rank: int
    progress_lead: float | None = Field(description="In points of 100 over the average policy.")
    progress_rank: int | None
    discounted: list[Discount]


class PolicyDetail(BaseModel):
    mean_progress: float | None = Field(description="From 0 to 1.")
    organizations: int
    open_source: bool
    explanation: Explanation | None = Field(default=None, description="For a rank by `joint`.")


class Edition(BaseModel):
    """The snapshot that a reply was computed from. Null until something has counted."""

    platform: str
    snapshot_id: int | None = None
    published_at: datetime | None = None
    stale: bool = Field(default=False, description="There is a later snapshot; ask again soon.")


class Leaderboard(Edition):
    """What `arena rank --format json` prints, and where it came from."""

    method: Method
    comparisons: int = 0
    warnings: list[str] = []
    policies: list[Standing] = []
    details: dict[str, PolicyDetail] = Field(default={}, description="By policy.")
    settings: dict[str, Any] = Field(default={}, description="All that the fit used.")
    earlier_versions: int = Field(default=0, description="Lines that `versions=all` adds.")
    input_url: str | None = None
    command: str | None = Field(default=None, description="Recomputes it from that input.")


class Tally(BaseModel):
    name: str
    comparisons: int
    wins: int
    ties: int
    losses: int
    mean_progress: float | None


class Pairs(Edition):
    """Matrices in the order of `policies`, each from the side of the row's policy."""

    method: Method
    policies: list[str] = []
    chance_better: list[list[float | None]] = Field(
        default=[], description="That it is truly better. Null if no comparisons link the two."
    )
    win_rate: list[list[float | None]] = Field(
        default=[], description="Predicted, with a tie as half a win. Null likewise."
    )
    wins: list[list[int]] = Field(default=[], description="Its losses are the transpose.")
    ties: list[list[int]] = []
    by_category: dict[str, list[Tally]] = Field(default={}, description="By policy.")


class Pending(BaseModel):
    """Sent with 202 and Retry-After."""

    state: Literal["pending"] = "pending"
    message: str = "This board is being computed. Ask again at the same URL."


class Choice(BaseModel):
    name: str
    comparisons: int


class Filters(Edition):
    """What a board can be asked for."""

    platforms: list[str]
    headline: Method
    methods: list[Method]
    seed: int
    min_comparisons: int | None
    categories: list[Choice] = []
    organizations: list[Choice] = []
    first_at: datetime | None = None
    last_at: datetime | None = None


class ResultsQuery(Request):
    policy: Name


class PolicyResults(Edition):
    """One policy's counted sessions. Each list has its largest group first."""

    policy: str
    by_opponent: list[Tally] = []
    by_category: list[Tally] = []
    by_organization: list[Tally] = []


class PastStanding(BaseModel):
    policy: str
    rank: int | None
    score: float
    low: float
    high: float
    comparisons: int


class PastBoard(BaseModel):
    at: datetime
    comparisons: int
    policies: list[PastStanding]


class HistoryQuery(PlatformQuery):
    anchored: bool = Field(
        default=False, description="Centre every board on today's ranked policies, for charts."
    )


class History(Edition):
    """The headline board at up to 24 times, oldest first, from the sessions that count today."""

    method: Method
    points: list[PastBoard] = []


class Movement(BaseModel):
    """A policy's line before and after a change. Null where it has no rank, or no line."""

    policy: str
    rank_before: int | None
    rank_after: int | None
    score_before: float | None
    score_after: float | None
    change: float | None


class Contribution(BaseModel):
    organization: str
    comparisons: int
    share: float
    finished: int
    unfinished: int
    completion: float = Field(description="Finished, of the sessions that it asked for.")
    without: list[Movement] | None = Field(
        description="The board without it. Null for the only one, or past the 50 largest."
    )


class PolicySources(BaseModel):
    policy: str
    comparisons: int
    organizations: int
    main_source: str | None
    main_share: float | None


class Transparency(Edition):
    method: Method
    organizations: list[Contribution] = []
    policies: list[PolicySources] = []


class Finding(BaseModel):
    platform: str
    kind: str
    organization: str | None
    evaluator: str | None = Field(description="A pseudonym.")
    policy: str | None
    p_value: float
    message: str
    first_seen_at: datetime


class FindingQuery(PageQuery):
    platform: PlatformName | None = Field(default=None, description="Default: all.")


class AuditRun(BaseModel):
    platform: str
    snapshot_id: int
    audited_at: datetime
    warnings: list[str]


class FindingPage(Page[Finding]):
    """The latest audit's findings, strongest first."""

    audits: list[AuditRun]


class SnapshotSummary(BaseModel):
    id: int
    platform: str
    published_at: datetime
    comparisons: int
    input_url: str


class Snapshot(SnapshotSummary):
    version: str = Field(description="Of robot-arena, which fitted it.")
    boards: list[Leaderboard] = Field(description="One for each method, the headline first.")


class SnapshotQuery(PageQuery):
    platform: PlatformName = DEFAULT_PLATFORM


class InputQuery(Request):
    open_source: bool | None = Field(default=None, description="As for the board.")


class BoardChange(BaseModel):
    platform: str
    method: Method
    comparisons_before: int
    comparisons_after: int
    policies: list[Movement]


class ExportQuery(PlatformQuery):
    all: bool = Field(default=False, description="Add uncounted sessions. Needs an operator.")
    format: Literal["csv", "json"] = "csv"
