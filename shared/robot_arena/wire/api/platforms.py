"""The platform routes' models, and the call that stores a platform."""

from pydantic import BaseModel, Field

from robot_arena.wire.api.base import Request
from robot_arena.wire.client import ArenaClient, segment
from robot_arena.wire.platforms import Platform


class StoredPlatform(BaseModel):
    name: str
    built_in: bool
    description: Platform | None = Field(
        description="Null for a name that only has results. It cannot move a robot."
    )


class Replacement(Request):
    replace: bool = Field(default=False, description="Allow a stored description to change.")


def no_limits(name: str) -> str:
    """The message for a platform that has results but no description."""
    return (
        f"the platform {name} has no limits, so it cannot move a robot: an operator gives it "
        "some with `arena platform add FILE`"
    )


def store_platform(
    client: ArenaClient, platform: Platform, *, replace: bool = False
) -> StoredPlatform:
    """Store a platform. If the arena already has the same one, nothing changes."""
    path, query = f"/platforms/{segment(platform.name)}", {"replace": replace}
    return StoredPlatform.model_validate(
        client.call("PUT", path, platform.to_mapping(), params=query)
    )
