"""`arena study`: the paper's experiments on a table."""

import csv
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress

from robot_arena.cli.analysis.table_options import reads_tables
from robot_arena.cli.output import Format, FormatOption, note, show
from robot_arena.sheets import ReadOptions

_TITLES = {
    "agreement": "Agreement with the oracle, on all comparisons",
    "curves": "Agreement by number of comparisons",
    "held_out": "Held-out preferences",
    "drift": "Simulated drift",
}
_CAUTION = (
    "The oracle is itself mean progress, which favours the methods that use progress, the more so"
    " if it includes the compared episodes."
)


@reads_tables()
def study(
    file: Annotated[Path, typer.Argument(help="A table of comparisons, as for `arena rank`.")],
    progress: Annotated[
        Path, typer.Argument(help="A table with a row for each task and a column for each policy.")
    ],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="For tables and plots.")] = Path(
        "study"
    ),
    method: Annotated[
        list[str] | None, typer.Option(metavar="M", help="Only this method; repeatable.")
    ] = None,
    size: Annotated[
        list[int] | None, typer.Option(metavar="N", help="A size of subset; repeatable.")
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, max=100_000, help="Draws at each size.")] = 200,
    folds: Annotated[int, typer.Option(min=2, help="For the held-out log loss.")] = 10,
    seed: Annotated[int, typer.Option(min=0, help="For every random draw.")] = 0,
    output: FormatOption = Format.TABLE,
    *,
    options: ReadOptions,
) -> None:
    """Compare the ranking methods against an oracle, on held-out preferences and under drift."""
    from robot_arena.sheets.comparisons import read_comparisons
    from robot_arena.stats import METHODS
    from robot_arena.stats.study.experiments import Study
    from robot_arena.stats.study.oracle import read_oracle

    rows = read_comparisons(file, options)
    usable = [name for name in METHODS if name != "progress" or rows.scored.any()]
    planned = Study(
        rows=rows,
        oracle=read_oracle(progress, rows, options),
        methods=list(dict.fromkeys(name.strip().lower() for name in method or usable)),
        sizes=size or (),
        repeats=repeats,
        folds=folds,
        seed=seed,
    )
    out.mkdir(parents=True, exist_ok=True)
    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task("Fitting", total=planned.steps)
        results = planned.run(lambda: bar.advance(task))
    _write(results, out)
    _show(results, output)
    for warning in rows.warnings:
        note(f"warning: {warning}")
    note(f"{_CAUTION}\nThe tables and plots are in {out}.")


def _write(results: dict[str, list[dict[str, Any]]], folder: Path) -> None:
    from robot_arena.stats.plots import plot_curves, plot_methods

    for name, lines in results.items():
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(lines[0]))
            writer.writeheader()
            writer.writerows(lines)
        if name == "curves":
            plot_curves(lines, folder / f"{name}.png")
        else:
            plot_methods(lines, _TITLES[name], folder / f"{name}.png")


def _show(results: dict[str, list[dict[str, Any]]], output: Format) -> None:
    if output is Format.TABLE:
        for name, lines in results.items():
            show(lines, output, title=_TITLES[name])
        return
    rows = [{"experiment": name} | line for name, lines in results.items() for line in lines]
    show(rows, output, document=results, columns=list(dict.fromkeys(k for r in rows for k in r)))
