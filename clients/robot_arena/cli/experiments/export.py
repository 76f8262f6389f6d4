"""`arena experiment export`."""

import sys
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from robot_arena.cli.experiments.arenas import LocalOption
from robot_arena.cli.experiments.finding import Which, found
from robot_arena.cli.experiments.result import current_experiment
from robot_arena.cli.output import CommandError, note
from robot_arena.foreign.errors import DriverError
from robot_arena.wire.api.experiments import Experiment, ExportFormat

_EXTENSIONS = (*get_args(ExportFormat), "html")
_OTHER_SPELLINGS = {"markdown": "md", "htm": "html", "pq": "parquet"}


def _data_set_option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="A LeRobot data set")


def export(
    which: Which,
    file: Annotated[
        Path | None,
        typer.Argument(help=f"Ends in {', '.join(_EXTENSIONS)}. Default: CSV, to standard output."),
    ] = None,
    megabytes: Annotated[
        int | None, typer.Option(min=1, help="The most that an HTML file may hold. Default: 18.")
    ] = None,
    lerobot: Annotated[
        Path | None, _data_set_option("A new folder, in place of FILE.", "FOLDER")
    ] = None,
    python: Annotated[
        str | None, _data_set_option("LeRobot's. Default: the station's.", "PATH")
    ] = None,
    policy: Annotated[list[str] | None, _data_set_option("Only this. Repeat it.", "NAME")] = None,
    min_score: Annotated[float, _data_set_option("1 keeps the successes.", "0..1")] = 0,
    where: Annotated[
        list[str] | None, _data_set_option("Only this condition. Repeat it.", "NAME=VALUE")
    ] = None,
    videos: Annotated[bool, _data_set_option("Whether it holds images.")] = True,
    local: LocalOption = False,
) -> None:
    """Write the rollouts, the figure, a table or a one-file report, by the file's extension."""
    if lerobot:
        if file or megabytes:
            raise CommandError("--lerobot writes a folder; give no FILE or --megabytes with it")
        _write_data_set(which, local, lerobot, python, policy or [], min_score, where or [], videos)
        return
    if python or policy or min_score or where or not videos:
        raise CommandError(
            "--python, --policy, --min-score, --where and --no-videos need --lerobot"
        )
    kind = file.suffix[1:].lower() if file else "csv"
    if (kind := _OTHER_SPELLINGS.get(kind, kind)) not in _EXTENSIONS:
        raise CommandError(f"{file}: the name must end in one of .{', .'.join(_EXTENSIONS)}")
    if megabytes and kind != "html":
        raise CommandError("--megabytes is for an HTML file")
    if file and file.exists():
        raise CommandError(f"{file} exists; give another name")
    if file and not file.parent.is_dir():
        raise CommandError(f"there is no folder {file.parent}")
    with found(which, local, reading=kind != "html") as (arena, path):
        client = arena.client
        if kind not in ("csv", "parquet"):
            current_experiment(arena, path)
        if kind == "html":
            size = {"megabytes": megabytes} if megabytes else {}
            reply = client.send("GET", f"{client.url}{path}/report.html", params=size)
        else:
            reply = client.send("GET", f"{path}/export", params={"format": kind})
    if file is None:
        sys.stdout.buffer.write(reply.content)
        return
    with file.open("xb") as output:
        output.write(reply.content)
    note(f"Wrote {file}.")


def _write_data_set(
    which: str,
    local: bool,
    folder: Path,
    python: str | None,
    policies: list[str],
    min_score: float,
    conditions: list[str],
    videos: bool,
) -> None:
    from robot_arena.datasets.export import Selection, write_data_set

    if not 0 <= min_score <= 1:
        raise CommandError("--min-score must be from 0 to 1")
    with found(which, local, reading=True) as (arena, path):
        experiment = Experiment.model_validate(arena.client.get(path))
        selection = Selection(policies, min_score, conditions, videos)
        try:
            python = python or _station_python(which)
            note(write_data_set(arena.client, experiment, folder, python, selection))
        except DriverError as error:
            raise CommandError(str(error)) from None


def _station_python(which: str) -> str | None:
    """The `python` of the station, if `which` is an experiment's file that names one."""
    from robot_arena.experiments.file import read_experiment
    from robot_arena.foreign.child import find_python

    station = read_experiment(Path(which)).station if Path(which).is_file() else None
    return str(find_python(station.python, station.beside)) if station and station.python else None
