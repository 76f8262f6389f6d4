"""`arena policy serve`: a LeRobot checkpoint, a function or a GR00T server as a policy server."""

import contextlib
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from robot_arena.cli.output import CommandError, note
from robot_arena.cli.platforms.naming import described_platform

if TYPE_CHECKING:
    from robot_arena.serving.source import Source

# The options whose names are not those of their keys in an experiment's file.
_FLAGS = {"cameras": "camera", "actions": "action", "files": "file"}
_NOT_GIVEN = (None, ())


def serve(
    context: typer.Context,
    source: Annotated[
        str,
        typer.Argument(
            help="A LeRobot checkpoint's folder or hub name, a function as MODULE:NAME, or a "
            "GR00T server as tcp://HOST:PORT."
        ),
    ],
    python: Annotated[
        str | None, typer.Option(help="The Python that runs it. Default: this one.")
    ] = None,
    platform: Annotated[
        str | None, typer.Option(help="A name or a file. The policy must fit it.")
    ] = None,
    action_space: Annotated[
        str | None, typer.Option(help="Default: the platform's only one.")
    ] = None,
    execution: Annotated[
        str | None,
        typer.Option(metavar="wait|overlap|rtc", help="Whether the robot waits for each chunk."),
    ] = None,
    rows: Annotated[int | None, typer.Option(help="The most rows of a chunk to play.")] = None,
    blend: Annotated[
        int | None, typer.Option(help="Rows over which a chunk fades into the next.")
    ] = None,
    cameras: Annotated[
        list[str] | None,
        typer.Option(
            "--camera",
            metavar="OWN=PLATFORM",
            help="A camera whose names differ. For a function, just the name of one that it needs.",
        ),
    ] = None,
    state: Annotated[
        list[str] | None,
        typer.Option(
            help="A part of the platform's state in observation.state, in order. For GR00T, "
            "OWN=PLATFORM, such as grip=state[5:6]."
        ),
    ] = None,
    device: Annotated[str | None, typer.Option(help="Default: the checkpoint's, if here.")] = None,
    base: Annotated[str | None, typer.Option(help="An adapter's base model, if it moved.")] = None,
    trust_remote_code: Annotated[
        bool | None, typer.Option("--trust-remote-code", help="Let it run code from the hub.")
    ] = None,
    rtc: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Of LeRobot's RTCConfig.")
    ] = None,
    files: Annotated[
        list[str] | None, typer.Option("--file", help="A function's weights, for its fingerprint.")
    ] = None,
    preset: Annotated[str | None, typer.Option(help="For GR00T: droid.")] = None,
    actions: Annotated[
        list[str] | None, typer.Option("--action", help="One of GR00T's action keys, in order.")
    ] = None,
    host: Annotated[
        str, typer.Option(help="0.0.0.0 opens it to the network, and needs --authorization.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    authorization: Annotated[
        str | None,
        typer.Option(envvar="POLICY_AUTHORIZATION", help="The Authorization header to demand."),
    ] = None,
) -> None:
    """Serve a LeRobot checkpoint, a function or a GR00T server as a policy, until Ctrl-C."""
    from robot_arena.serving.loading import Loading
    from robot_arena.serving.server import Address

    robot = described_platform(platform) if platform else None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        address = Address(host, port, authorization)
        sources = {source: _source(source, context.params).resolved(Path())}
        with contextlib.suppress(KeyboardInterrupt), Loading(sources, note) as loader:
            served = loader.serve(robot, address)[source]
            note(f"Serving {served.action_space} actions, with fingerprint {served.fingerprint}")
            print(served.url, flush=True)
            served.failed.wait()
            raise CommandError("the policy's process has ended")
    except ValueError as error:
        raise CommandError(str(error)) from None


def _source(text: str, given: dict[str, Any]) -> "Source":
    from pydantic import ValidationError

    from robot_arena.experiments.checkpoints import SOURCES
    from robot_arena.wire.problems import first_problem

    kind = "lerobot"
    if ":" in text and not Path(text).exists():
        kind = "gr00t" if "://" in text or text.rpartition(":")[2].isdigit() else "function"
    fields = SOURCES[kind].model_fields
    keys = {key for each in SOURCES.values() for key in each.model_fields}
    options = {key: given[key] for key in keys & {*given} if given[key] not in _NOT_GIVEN}
    for key, values in options.items():
        flag = f"--{_FLAGS.get(key, key).replace('_', '-')}"
        if key not in fields:
            raise CommandError(f"{flag} does not go with a {kind} source")
        if fields[key].default == {}:
            if not all("=" in pair for pair in values):
                raise CommandError(f"{flag}: give the policy's own name, =, and its value")
            options[key] = dict(pair.split("=", 1) for pair in values)
    try:
        return SOURCES[kind].model_validate({kind: text, **options})
    except ValidationError as error:
        raise CommandError(first_problem(error)) from None
