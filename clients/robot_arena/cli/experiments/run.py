"""`arena experiment run`."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from robot_arena.cli.analysis.compare import require_yes
from robot_arena.cli.experiments.arenas import LocalOption
from robot_arena.cli.experiments.result import show_experiment
from robot_arena.cli.output import Format, FormatOption, note
from robot_arena.cli.station.consoles import LanOption, WebOption, WebPortOption, station_console
from robot_arena.wire.api.experiments import ENDED


def run(
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help="`arena experiment new` writes one.")
    ],
    name: Annotated[str | None, typer.Option(help="In place of the file's.")] = None,
    require: Annotated[
        bool, typer.Option("--require", help="Exit with status 3 unless the answer is yes.")
    ] = False,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, max=256, help="Simulators side by side. Default: one for each core."),
    ] = None,
    organization: Annotated[
        str | None, typer.Option(help="Operators only. Default: yours, or else My lab.")
    ] = None,
    local: LocalOption = False,
    web: WebOption = False,
    lan: LanOption = False,
    web_port: WebPortOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Run an experiment to its answer, or go on where it stopped."""
    from robot_arena.client.opening import open_run
    from robot_arena.experiments.file import read_experiment
    from robot_arena.experiments.series import NothingNew

    experiment, live = None, bool(web or lan or web_port or sys.stdin.isatty())
    try:
        with _output_kept_clean(), station_console(web, lan, web_port) as console:
            file = read_experiment(path, name)
            with open_run(
                file, console, local=local, organization=organization, jobs=jobs, live=live
            ) as (running, arena):
                experiment = running.play()
    except NothingNew as news:
        note(str(news))
        if require:
            require_yes(None)
        return
    if experiment is None:
        raise typer.Exit(1)
    if experiment.state in ENDED:
        show_experiment(experiment, arena, output)
    else:
        note("Paused. The same command goes on from here.")
    if require:
        require_yes(experiment.answer)


@contextlib.contextmanager
def _output_kept_clean() -> Iterator[None]:
    """Whatever a robot's code prints goes to standard error, apart from the result."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
