from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from robot_arena.wire.api.base import Etag, Name, PageQuery, Request


def _email(text: str) -> str:
    user, _, host = text.partition("@")
    if not user or not host or any(mark in user + host for mark in " @/"):
        raise ValueError("must be an e-mail address")
    return text.lower()


Email = Annotated[Name, AfterValidator(_email)]


class Role(StrEnum):
    OPERATOR = "operator"
    EVALUATOR = "evaluator"
    SUBMITTER = "submitter"


class Station(Request):
    """The cameras at a robot. Only policies that need no more are drawn for it."""

    external_cameras: int = Field(default=2, ge=0, le=2)
    wrist_camera: bool = True
    stereo_cameras: bool = True


class NewAccount(Request):
    email: Email
    organization: Name = Field(description="Created if no organization has this name or alias.")
    roles: list[Role] = Field(default=[Role.EVALUATOR, Role.SUBMITTER], max_length=3)
    trained: bool = Field(default=False, description="May supervise a new policy's trial.")
    station: Station | None = None


class AccountChange(Request):
    roles: list[Role] | None = Field(default=None, max_length=3)
    trained: bool | None = None
    station: Station | None = None
    etag: Etag = None


class Account(BaseModel):
    email: str
    pseudonym: str
    organization: str | None
    roles: list[Role]
    trained: bool
    station: Station | None
    built_in: bool = Field(description="The arena's first operator, whose roles are fixed.")
    has_code: bool
    has_token: bool
    created_at: datetime
    etag: str = Field(description="Changes with its roles and credentials.")


class CredentialChoice(Request):
    kinds: list[Literal["code", "token"]] = Field(
        default=["code", "token"], min_length=1, max_length=2
    )


class Reissue(CredentialChoice):
    etag: Etag = None


class Credentials(BaseModel):
    """Shown once. The arena keeps only digests."""

    email: str
    organization: str | None
    code: str | None
    token: str | None


class Organization(BaseModel):
    name: str
    aliases: list[str]
    related: list[str]


class OrganizationQuery(PageQuery):
    name: Name | None = Field(default=None, description="Only the one with this name or alias.")


class NewOrganization(Request):
    name: Name


class Alias(Request):
    alias: Name = Field(description="If an organization has this name, it is merged in.")
    organization: Name


class Relation(Request):
    organization: Name
    other: Name
    related: bool = True


class ArenaInfo(BaseModel):
    version: str
    simulated: bool
    private: bool
    credits: bool
    platforms: list[str]
