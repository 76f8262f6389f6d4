"""The `--platform` option, which takes a platform's name or its file."""

from typing import Annotated

import typer

from robot_arena.cli.output import CommandError
from robot_arena.local.connection import connect
from robot_arena.wire.api.platforms import StoredPlatform, no_limits, store_platform
from robot_arena.wire.client import segment
from robot_arena.wire.errors import ArenaError
from robot_arena.wire.platforms import BUILT_IN, Platform, local_platform

PlatformOption = Annotated[
    str | None,
    typer.Option(metavar="NAME|FILE", help="The robot. Default: DROID, or an openpi preset's."),
]


def platform_name(text: str) -> str:
    """The name under which an arena knows this platform."""
    platform = local_platform(text)
    return platform.name if platform else text


def described_platform(text: str) -> Platform:
    """A platform's description. The arena is asked only for one that is not on this machine."""
    if platform := local_platform(text):
        return platform
    try:
        client = connect()
    except ArenaError as error:
        raise CommandError(
            f"platform: {text!r} is neither a file nor one of {', '.join(BUILT_IN)}; {error}"
        ) from None
    stored = StoredPlatform.model_validate(client.get(f"/platforms/{segment(text)}"))
    if stored.description is None:
        raise CommandError(no_limits(stored.name))
    return stored.description


def registered_name(text: str) -> str:
    """The name of a platform in the arena. A file that the arena lacks is stored first."""
    platform = local_platform(text)
    if platform is None:
        return text
    client, stored = connect(), None
    try:
        reply = client.get(f"/platforms/{segment(platform.name)}")
        stored = StoredPlatform.model_validate(reply).description
    except ArenaError as error:
        if error.code != "unknown_platform":
            raise
    if stored and (why := stored.mismatch(platform)):
        raise CommandError(f"{text} is not the arena's {stored.name}: its {why}")
    try:
        if stored is None:
            store_platform(client, platform)
    except ArenaError as error:
        if error.status != 403:
            raise
        raise CommandError(
            f"the arena has no limits for {platform.name}: ask an operator to run "
            f"`arena platform add {text}`"
        ) from None
    return platform.name
