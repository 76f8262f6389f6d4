"""`arena experiment export`."""

import sys
from pathlib import Path
from typing import Annotated, get_args

import typer

from robot_arena.cli.experiments.arenas import LocalOption
from robot_arena.cli.experiments.finding import Which, found
from robot_arena.cli.experiments.result import current_experiment
from robot_arena.cli.output import CommandError, note
from robot_arena.wire.api.experiments import ExportFormat

_EXTENSIONS = (*get_args(ExportFormat), "html")
_OTHER_SPELLINGS = {"markdown": "md", "htm": "html", "pq": "parquet"}


def export(
    which: Which,
    file: Annotated[
        Path | None,
        typer.Argument(help=f"Ends in {', '.join(_EXTENSIONS)}. Default: CSV, to standard output."),
    ] = None,
    megabytes: Annotated[
        int | None, typer.Option(min=1, help="The most that an HTML file may hold. Default: 18.")
    ] = None,
    local: LocalOption = False,
) -> None:
    """Write the rollouts, the figure, a table or a one-file report, by the file's extension."""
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
