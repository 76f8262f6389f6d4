"""`arena experiment import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robot_arena.cli.analysis.table_options import reads_rollouts
from robot_arena.cli.experiments.arenas import LocalOption, chosen_arena
from robot_arena.cli.experiments.result import current_experiment, show_experiment
from robot_arena.cli.output import Format, FormatOption
from robot_arena.wire.client import segment

if TYPE_CHECKING:
    from robot_arena.sheets import ReadOptions


@reads_rollouts
def import_experiment(
    options: "ReadOptions",
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Whatever `arena compare` reads.")
    ],
    name: Annotated[str | None, typer.Option(help="Default: the first file's.")] = None,
    goal: Annotated[str | None, typer.Option(help="As for `arena compare`.")] = None,
    threshold: Annotated[float | None, typer.Option(help="For the goal at_least.")] = None,
    baseline: Annotated[str | None, typer.Option(help="Measure differences from it.")] = None,
    margin: Annotated[float | None, typer.Option(help="This close to the best will do.")] = None,
    confidence: Annotated[float | None, typer.Option(help="Default: 0.95.")] = None,
    budget: Annotated[int | None, typer.Option(help="If you looked as the sheet grew.")] = None,
    platform: Annotated[str, typer.Option(help="The robot's name, for the page.")] = "UNKNOWN",
    organization: Annotated[str | None, typer.Option(help="Operators only.")] = None,
    local: LocalOption = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Keep a past sheet of rollouts as a finished experiment."""
    from robot_arena.experiments.access import DEFAULT_ORGANIZATION
    from robot_arena.importing.rollouts import past_experiment

    question = {"baseline": baseline, "margin": margin, "confidence": confidence, "budget": budget}
    question |= {"goal": goal, "threshold": threshold}
    body = past_experiment(name or Path(files[0]).stem, files, options, **question)
    with chosen_arena(local) as arena:
        own = arena.client.get("/account")["organization"]
        body["organization"] = organization or own or DEFAULT_ORGANIZATION
        made = arena.client.post("/imports/experiments", body | {"platform": platform})
        experiment = current_experiment(arena, f"/experiments/{segment(made['experiment_id'])}")
    show_experiment(experiment, arena, output)
