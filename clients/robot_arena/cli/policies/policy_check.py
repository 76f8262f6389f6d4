"""`arena policy check`: the arena's format check, run from the submitter's own machine."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from robot_arena.cli.output import CommandError, Format, FormatOption, first_problem, show
from robot_arena.cli.platforms.naming import PlatformOption, described_platform
from robot_arena.wire.api.policies import PolicyChange
from robot_arena.wire.config import MAX_IMAGE_SIDE
from robot_arena.wire.openpi import PRESETS, OpenpiConfig
from robot_arena.wire.platforms import DEFAULT_PLATFORM
from robot_arena.wire.problems import unknown_key
from robot_arena.wire.yaml_files import read_mapping

OpenpiOption = Annotated[
    str | None,
    typer.Option(
        metavar="PRESET|FILE",
        help="For a plain openpi server: droid, aloha, libero, or a YAML or JSON file.",
    ),
]


def check(
    url: Annotated[str, typer.Argument(help="The server, as ws://HOST:PORT or wss://HOST/PATH.")],
    authorization: Annotated[
        str | None,
        typer.Option(
            envvar="POLICY_AUTHORIZATION",
            help="The Authorization header's value, such as 'Api-Key ...'.",
        ),
    ] = None,
    openpi_config: OpenpiOption = None,
    platform: PlatformOption = None,
    timeout: Annotated[
        float | None,
        typer.Option(min=0.001, help="Seconds to wait for an answer. Default: as an arena does."),
    ] = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Test a policy server's input and output format, and say what to fix. Needs no arena."""
    from robot_arena.core.settings.relay import RelaySettings
    from robot_arena.relay.addresses import ANYWHERE
    from robot_arena.relay.format_check import check_format
    from robot_arena.relay.upstream import PolicyServer

    require_sendable(url, authorization)
    usual = RelaySettings()
    openpi = read_openpi_config(openpi_config) if openpi_config else None
    robot = described_platform(platform or (openpi and openpi.platform) or DEFAULT_PLATFORM)
    server = PolicyServer(
        url=url,
        authorization=authorization,
        openpi_config=openpi,
        platform=robot,
        networks=ANYWHERE,
        connect_seconds=timeout or usual.policy_connect_seconds,
        reply_seconds=timeout or usual.policy_reply_seconds,
    )
    findings = asyncio.run(check_format(server, usual.policy_latency_seconds))
    steps = [step.model_dump() for step in findings.steps]
    config = findings.config.greeting(robot) if findings.config else None
    show(steps, output, document={"ok": not findings.error, "config": config, "steps": steps})
    if findings.error:
        raise CommandError(findings.error)


def require_sendable(url: str | None, authorization: str | None) -> None:
    try:
        PolicyChange(url=url, authorization=authorization)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] != "string_pattern_mismatch":
            raise CommandError(first_problem(error)) from None
        field = problem["loc"][0]
        raise CommandError(f"{field}: must be printable ASCII, with no stray spaces") from None


def read_openpi_config(source: str | Path) -> OpenpiConfig:
    """The configuration that a preset's name or a file's path stands for."""
    if str(source).lower() in PRESETS:
        return OpenpiConfig.model_validate({"preset": str(source).lower()})
    try:
        stated = read_mapping(Path(source))
        if unknown := [str(key) for key in stated if key not in OpenpiConfig.model_fields]:
            raise ValueError(unknown_key(unknown[0], OpenpiConfig.model_fields))
        return OpenpiConfig.model_validate(stated)
    except FileNotFoundError:
        raise CommandError(f"{source}: no such file or preset ({', '.join(PRESETS)})") from None
    except ValidationError as error:
        if error.errors()[0]["loc"][:1] == ("image_resolution",):
            advice = f"must be [height, width], each up to {MAX_IMAGE_SIDE}"
            raise CommandError(f"{source}: image_resolution: {advice}") from None
        raise CommandError(f"{source}: {first_problem(error)}") from None
    except ValueError as error:
        raise CommandError(f"{source}: {error}") from None
