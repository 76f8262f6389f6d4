"""`arena compare`: which policy to take, from a sheet of rollouts."""

import shutil
import sys
import textwrap
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from robot_arena.cli.analysis.table_options import reads_rollouts
from robot_arena.cli.output import CommandError, Format, new_app, note, printable, show

if TYPE_CHECKING:
    from robot_arena.sheets import ReadOptions
    from robot_arena.stats import CompareResult

app = new_app()

NOT_YES = 3
"""The exit status with --require, unless the answer is yes."""
_GOALS = "best (the default), beats_baseline, no_worse, at_least, fastest or estimate."


class ResultFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    LATEX = "latex"


def _option(metavar: str | None, description: str, *flags: str, panel: str | None = None) -> Any:
    return typer.Option(
        *flags, metavar=metavar, help=description, rich_help_panel=panel, case_sensitive=False
    )


def _planning(metavar: str | None, description: str, *flags: str) -> Any:
    return _option(metavar, description, *flags, panel="Planning")


@app.command()
@reads_rollouts
def compare(
    options: "ReadOptions",
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE...", help="Sheets or logs. NAME=FILE names a file's policy."),
    ] = None,
    goal: Annotated[str | None, _option("G", _GOALS)] = None,
    baseline: Annotated[str | None, _option("P", "The policy to measure differences from.")] = None,
    margin: Annotated[float | None, _option("M", "A difference too small to matter: 0.1.")] = None,
    threshold: Annotated[float | None, _option("T", "For at_least: the score, as 0.9.")] = None,
    confidence: Annotated[float | None, _option("C", "That the answer holds; else 0.95.")] = None,
    budget: Annotated[
        int | None, _option("N", "The most rollouts in all. With it, you may look as you go.")
    ] = None,
    plot: Annotated[Path | None, _option("FILE", "Draw the result, as PDF, SVG or PNG.")] = None,
    output: Annotated[
        ResultFormat, _option("F", "table, json, csv, markdown or latex.", "--format")
    ] = ResultFormat.TABLE,
    by: Annotated[
        list[str] | None,
        _option("COLUMN", "Also give results by this column. With csv: the table to print."),
    ] = None,
    require: Annotated[
        bool, _option(None, "Exit with status 3 unless the answer is yes.", "--require")
    ] = False,
    plan: Annotated[
        bool, _planning(None, "Say what gap --budget finds, or what budget --gap needs.", "--plan")
    ] = False,
    policies: Annotated[int | None, _planning("K", "How many policies; else 2.")] = None,
    gap: Annotated[float | None, _planning("G", "The lead to find, such as 0.2.")] = None,
    success_rate: Annotated[float | None, _planning("R", "What you expect; else 0.5.")] = None,
) -> None:
    """Say which policy to take, from a sheet of rollouts. Needs no arena."""
    from robot_arena import stats
    from robot_arena.stats.comparing.answer import TABLES

    goal = goal and goal.lower().replace("-", "_")
    if plan:
        if files or plot or require:
            raise CommandError(
                "--plan takes no file and draws nothing. Give --policies and --budget."
            )
        planned = stats.plan(
            policies,
            budget=budget,
            gap=gap,
            success_rate=0.5 if success_rate is None else success_rate,
            margin=margin or 0.0,
            confidence=0.95 if confidence is None else confidence,
            goal=goal or "best",
            threshold=threshold,
        )
        if output.value in ("json", "csv"):
            show([planned.to_dict()], Format(output.value), document=planned.to_dict())
        else:
            _say(planned.summary)
        return
    if (policies, gap, success_rate) != (None, None, None):
        raise CommandError("--policies, --gap and --success-rate are for --plan.")
    if not files:
        raise CommandError("Name a file of rollouts, or plan an experiment with --plan.")
    if plot:
        from robot_arena.stats.plots import check_picture_path

        check_picture_path(plot)
    tables = [name.lower() for name in by or () if name.lower() in TABLES]
    columns = [name for name in by or () if name.lower() not in TABLES]
    result = stats.compare(
        files,
        baseline,
        margin,
        confidence,
        budget,
        goal=goal,
        threshold=threshold,
        options=replace(options, by=columns),
    )
    if plot:
        result.plot(plot)
    show_result(result, output, tables[-1] if tables else "condition" if columns else "policy")
    if require:
        require_yes(result.answer)


def require_yes(answer: str | None) -> None:
    if answer != "yes":
        raise typer.Exit(NOT_YES)


def show_result(result: "CompareResult", output: Format | ResultFormat, by: str = "policy") -> None:
    """Print the answer and the tables, and any warnings on standard error."""
    from robot_arena.sheets.tables import reading_of

    match output.value:
        case "json":
            show([], Format.JSON, document=result.to_dict())
            return
        case "csv":
            columns, rows = result.to_rows(by)
            show(rows, Format.CSV, columns=columns)
            if result.read_as:
                note(reading_of(result.read_as))
        case "markdown":
            print(printable(result.to_markdown()), end="")
        case "latex":
            print(printable(result.to_latex()), end="")
        case _:
            _say("\n".join([result.summary, *(f"- {each}" for each in result.notes)]))
            _show_tables(result)
            if result.read_as:
                _say(f"\n{reading_of(result.read_as)}")
    for warning in result.warnings:
        note(f"warning: {warning}")


def _say(text: str) -> None:
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, 100)
        text = "\n".join(textwrap.fill(line, width) for line in text.split("\n"))
    print(printable(text))


def _show_tables(result: "CompareResult") -> None:
    from robot_arena.stats.comparing.tables import tables_of

    console = Console(width=None if sys.stdout.isatty() else 10_000)
    for each in tables_of(result):
        table = Table(box=None, pad_edge=False)
        for header in each.header:
            table.add_column(Text(printable(header)), overflow="fold")
        for row in each.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        console.print(Text(f"\n{printable(each.caption)}"), table)
