import contextlib
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from robot_arena.cli.output import CommandError, Format, FormatOption, new_app, note, show

app = new_app("Set up a robot for evaluation.")


@app.callback()
def station() -> None:
    """Set up a robot for evaluation."""


@app.command()
def check(
    file: Annotated[Path, typer.Argument(help="The station's YAML file. It needs no arena.")],
    folder: Annotated[
        Path | None,
        typer.Option(help="For the pictures. Default: `check` in the station's folder."),
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Do not ask before connecting an arm that may fall.")
    ] = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Connect, save a picture from each camera, and print the state and rate. Nothing moves."""
    from robot_arena.evaluator.check import check_station
    from robot_arena.evaluator.config import read_config
    from robot_arena.evaluator.errors import EvaluationError

    def confirm(warning: str) -> bool:
        return yes or typer.confirm(f"{warning} Connect?", err=True)

    try:
        config = read_config(file, needs_arena=False)
        # What a driver prints must not get into the data.
        with contextlib.redirect_stdout(sys.stderr):
            ask = confirm if yes or sys.stdin.isatty() else None
            report = check_station(config, folder or config.folder / "check", ask)
    except EvaluationError as error:
        raise CommandError(str(error)) from None
    state = {name: values.round(4).tolist() for name, values in report.state.items()}
    pictures = {name: str(path) for name, path in report.pictures.items()}
    platform = report.platform
    facts = {
        "platform": platform.name,
        **{f"camera {name}": path for name, path in pictures.items()},
        **{f"state {name}": values for name, values in state.items()},
        "rate": f"can hold {report.rate:.1f} Hz; the platform's is {platform.rate:g} Hz",
    }
    document = {
        "platform": platform.to_mapping(),
        "platform_file": report.platform_file and str(report.platform_file),
        "pictures": pictures,
        "state": state,
        "rate": round(report.rate, 1),
        "holds_rate": report.holds_rate,
    }
    show(
        [{"item": item, "value": value} for item, value in facts.items()], output, document=document
    )
    for message in report.notes:
        note(message)
    if report.platform_file:
        command = f"arena platform add {shlex.quote(str(report.platform_file))}"
        note(f"An operator stores this robot's platform in an arena with: {command}")
