from pathlib import Path
from typing import Annotated

import typer

from robot_arena.cli.output import Format, FormatOption, new_app, printable, show
from robot_arena.cli.platforms.naming import described_platform
from robot_arena.local.connection import connect
from robot_arena.wire.api.platforms import StoredPlatform, store_platform
from robot_arena.wire.platforms import read_platform

app = new_app("Describe the robots that the arena runs: rate, cameras, state and limits.")


@app.command()
def add(
    file: Annotated[Path, typer.Argument(help="YAML or JSON. `arena station check` writes one.")],
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Change a stored one. Its policies are checked again."),
    ] = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Store a platform. Operators only."""
    platform = read_platform(file)
    stored = store_platform(connect(), platform, replace=replace)
    show([_row(stored)], output, document=platform.to_mapping())


@app.command("list")
def list_platforms(output: FormatOption = Format.TABLE) -> None:
    """List the arena's platforms. One without limits keeps its results, but moves no robot."""
    platforms = map(StoredPlatform.model_validate, connect().items("/platforms"))
    show(list(map(_row, platforms)), output)


@app.command("show")
def show_platform(
    name: Annotated[str, typer.Argument(metavar="NAME|FILE")], output: FormatOption = Format.TABLE
) -> None:
    """Print a platform as a file that `add` reads. As CSV, the limits of each action column."""
    platform = described_platform(name)
    if output is Format.TABLE:
        print(printable(platform.to_yaml()), end="")
        return
    columns = [
        {"action_space": space, "column": column, "low": low, "high": high}
        for space, limits in platform.actions.items()
        for column, (low, high) in enumerate(zip(limits.low, limits.high, strict=True))
    ]
    show(columns, output, document=platform.to_mapping())


def _row(stored: StoredPlatform) -> dict[str, object]:
    platform = stored.description
    return {
        "name": stored.name,
        "built_in": stored.built_in,
        "has_limits": platform is not None,
        "rate": platform and platform.rate,
        "cameras": platform and list(platform.cameras),
        "action_spaces": platform and list(platform.actions),
    }
