"""`arena import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from robot_arena.cli.analysis.table_options import reads_tables
from robot_arena.cli.output import (
    CommandError,
    Format,
    FormatOption,
    new_app,
    note,
    show,
)
from robot_arena.local.connection import connect

if TYPE_CHECKING:
    from rich.progress import Progress

    from robot_arena.sheets import ReadOptions

app = new_app()


def _again(metavar: str | None, description: str, *flags: str) -> Any:
    return typer.Option(
        *flags, metavar=metavar, help=description, rich_help_panel="Importing again"
    )


@app.command()
@reads_tables()
def import_(
    path: Annotated[
        Path,
        typer.Argument(
            help="A table of comparisons, a saved reply of /api/list_ab_evaluations, or the folder"
            " of a table dump or of the public data set.",
        ),
    ],
    alias: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SPELLING=NAME", help="Merge a spelling into an organization. Repeatable."
        ),
    ] = None,
    media: Annotated[
        bool, typer.Option(help="Upload the data set's videos and trajectories.")
    ] = True,
    output: FormatOption = Format.TABLE,
    name: Annotated[
        str | None,
        _again(
            "NAME", "The name by which the arena knows the table. Default: the file's.", "--name"
        ),
    ] = None,
    overlap: Annotated[
        Literal["same", "new"] | None,
        _again("same|new", "Whether rows that look like another table's are the same trials."),
    ] = None,
    correct: Annotated[
        bool, _again(None, "Apply changed rows as corrections.", "--correct")
    ] = False,
    reason: Annotated[str | None, _again("TEXT", "Why, for the record of the corrections.")] = None,
    *,
    options: "ReadOptions",
) -> None:
    """Bring in evaluations that were run elsewhere. Importing twice changes nothing."""
    from robot_arena.importing.importer import RESUME, import_path

    again: dict[str, Any] = {"name": name, "overlap": overlap, "correct": correct, "reason": reason}
    try:
        report = import_path(
            connect(), path, options, _bars, alias=alias or (), media=media, **again
        )
    except KeyboardInterrupt:
        note(f"Interrupted. {RESUME}")
        raise
    rows = [{**line, "first": next(iter(line["where"]), None)} for line in report["reasons"]]
    show(rows, output, document=report, columns=("what", "result", "reason", "count", "first"))
    for warning in report["warnings"]:
        note(f"warning: {warning}")
    kind, sessions = report["format"], report["sessions"]
    if report["conflicts"]:
        count = report["conflicts"]
        note(f"error: sessions that conflict with the arena's: {count}. {_advice(kind, correct)}")
        raise typer.Exit(1)
    if not (sessions["taken"] or sessions["present"]):
        raise CommandError(f"no session of this {kind} could be taken")
    note(f"Comparisons from this {kind} that count in the arena: {report['comparisons']}")


def _advice(kind: str, correct: bool) -> str:
    if correct:
        return (
            "A session with a UUID takes only a new preference or score, and only if it was"
            " imported. To take one out, use `arena void`."
        )
    other = " If these are other trials, add --name with a new name, and --overlap new."
    return "To apply them as corrections, add --correct." + other * (kind == "comparisons table")


def _bars() -> "Progress":
    """Off a terminal, each bar is printed once, when it ends."""
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), redirect_stdout=False)
