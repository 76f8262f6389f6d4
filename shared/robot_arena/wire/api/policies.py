from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field

from robot_arena.wire.api.base import Etag, Feedback, Name, PageQuery, Reason, Request
from robot_arena.wire.api.people import Email
from robot_arena.wire.openpi import OpenpiConfig
from robot_arena.wire.platforms import DEFAULT_PLATFORM, PlatformName

# A name may hold slashes, and these follow it in a path.
_ROUTE_WORDS = (
    "approve", "pause", "resume", "retire", "recheck", "reliability", "failures", "report",
    "versions", "rename", "hide", "unhide",
)  # fmt: skip


def _server_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("ws", "wss") or not parts.hostname or parts.port == 0:
        raise ValueError("must look like ws://HOST:PORT or wss://HOST/PATH")
    if "@" in parts.netloc or "#" in url:
        raise ValueError("must hold no user, password or fragment; give a token apart")
    return url


def _policy_name(name: str) -> str:
    if any(part in ("", ".", "..") for part in name.split("/")):
        raise ValueError("must not start or end with a slash, or be made of dots")
    if ending := next((word for word in _ROUTE_WORDS if name.endswith(f"/{word}")), None):
        raise ValueError(f"must not end in /{ending}, which is a route")
    return name


PolicyName = Annotated[Name, AfterValidator(_policy_name)]
VersionName = Annotated[str, Field(max_length=60, pattern="^[A-Za-z0-9][A-Za-z0-9_.+-]*$")]
ServerUrl = Annotated[str, Field(max_length=2000, pattern="^[!-~]+$"), AfterValidator(_server_url)]
Authorization = Annotated[
    str,
    Field(
        max_length=8000,
        pattern="^[!-~]([ -~]*[!-~])?$",
        description="The Authorization header for the server, such as `Api-Key …`. Never shown.",
    ),
]


class PolicyStatus(StrEnum):
    SUBMITTED = "submitted"
    CHECKED = "checked"
    TRIALLED = "trialled"
    APPROVED = "approved"
    PAUSED = "paused"
    RETIRED = "retired"
    INACTIVE = "inactive"  # known only from imported data


class NewPolicy(Request):
    name: PolicyName
    url: ServerUrl
    version: VersionName = Field(default="1", description="The name of its first version.")
    owner: Email | None = Field(default=None, description="Operators only. Default: the caller.")
    platform: PlatformName = Field(
        default=DEFAULT_PLATFORM, description="An openpi preset changes the default to its own."
    )
    description: Feedback = ""
    open_source: bool = False
    baseline: bool = Field(default=False, description="Operators only. Free, and open to all labs.")
    authorization: Authorization | None = None
    openpi_config: OpenpiConfig | None = Field(
        default=None, description="For a plain openpi server, which does not state its own."
    )


class PolicyChange(Request):
    """Any change to how the server is reached takes it out of the pool until it is checked."""

    url: ServerUrl | None = None
    same_weights: bool | None = Field(
        default=None,
        description="Whether the new address has the same weights. False releases a version. "
        "The policy is out of the pool until this is sent, with the address or later.",
    )
    version: VersionName | None = Field(
        default=None, description="With `same_weights` false. Default: the next number."
    )
    description: Feedback | None = None
    open_source: bool | None = None
    baseline: bool | None = None
    authorization: Authorization | None = None
    openpi_config: OpenpiConfig | None = None
    etag: Etag = None


class Release(Request):
    """New weights. Without `url`, they are behind the present address."""

    version: VersionName
    url: ServerUrl | None = None
    authorization: Authorization | None = None
    openpi_config: OpenpiConfig | None = None
    reason: Reason | None = None


class Renaming(Request):
    name: PolicyName
    reason: Reason | None = None


class PolicyAction(Request):
    reason: Reason | None = None
    etag: Etag = None


class CheckStep(BaseModel):
    name: str
    ok: bool
    message: str
    rows: int | None = Field(default=None, description="In `shapes`: of the shortest chunk.")


class ServerDetails(BaseModel):
    """For the owner and operators."""

    owner: str | None
    url: str | None
    has_authorization: bool
    openpi_config: dict[str, Any] | None = Field(description="As its owner stated it.")
    config: dict[str, Any] | None = Field(description="What last passed the format check.")
    healthy: bool | None = Field(description="Null until the present revision has been checked.")
    format_ok: bool | None
    checked_at: datetime | None
    steps: list[CheckStep]
    error: str | None
    paused_by: Literal["owner", "operator", "arena"] | None
    pause_reason: str | None
    etag: str = Field(description="Changes with its settings, its version and its pause.")
    fingerprint: str | None = Field(description="Of its weights, as the server last stated it.")
    weights: Literal["unconfirmed", "changed"] | None = Field(
        description="Why it is out of the pool: nobody has said whether its new address has the "
        "same weights, or the fingerprint is no longer that of its version."
    )


class Version(BaseModel):
    name: str
    title: str = Field(description="Its name on boards: NAME while current, then NAME@VERSION.")
    comparisons: int
    created_at: datetime


class Policy(BaseModel):
    name: str
    platform: str
    status: PolicyStatus
    in_pool: bool
    organization: str | None
    description: str
    open_source: bool | None = Field(description="Null where imported data does not say.")
    baseline: bool
    hidden: bool
    version: str = Field(description="The current one.")
    versions: list[Version] = Field(description="Oldest first.")
    comparisons: int = Field(description="Of the current version.")
    created_at: datetime
    server: ServerDetails | None


class PolicyQuery(PageQuery):
    platform: PlatformName | None = None
    status: PolicyStatus | None = None
    mine: bool = False
    hidden: bool = Field(default=False, description="Include hidden ones. Needs an operator.")


class Reliability(BaseModel):
    """From the rollouts that the relay carried in closed sessions."""

    rollouts: int
    failures: int
    failure_rate: float | None
    mean_latency_seconds: float | None


class Failure(BaseModel):
    failed_at: datetime
    forfeited: bool
    error: str | None
