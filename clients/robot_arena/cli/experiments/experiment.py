from datetime import datetime
from typing import Annotated, Any

import typer

from robot_arena.cli.experiments.arenas import LocalOption, chosen_arena
from robot_arena.cli.experiments.export import export
from robot_arena.cli.experiments.finding import Which, found
from robot_arena.cli.experiments.import_ import import_experiment
from robot_arena.cli.experiments.new import new
from robot_arena.cli.experiments.result import current_experiment, show_experiment
from robot_arena.cli.experiments.run import run
from robot_arena.cli.output import Format, FormatOption, new_app, note, show
from robot_arena.wire.api.experiments import ENDED, Experiment

app = new_app("Find the best of your policies on your tasks, blind and in few rollouts.")

_COLUMNS = (
    "name", "state", "rollouts", "budget", "best", "organization", "experiment_id", "goal",
    "answer", "pick", "created_at", "last_round_at", "ended_at",
)  # fmt: skip


app.command()(new)
app.command()(run)
app.command("import")(import_experiment)


@app.command("list")
def list_experiments(local: LocalOption = False, output: FormatOption = Format.TABLE) -> None:
    """List the experiments that you can see, newest first."""
    with chosen_arena(local, demo=True, reading=True) as arena:
        rows = list(arena.client.items("/experiments"))
    if output is Format.TABLE:
        show([_for_people(row) for row in rows], output)
    else:
        show(rows, output, columns=_COLUMNS)


@app.command("show")
def show_one(which: Which, local: LocalOption = False, output: FormatOption = Format.TABLE) -> None:
    """Show an experiment's result so far, and what was done to its rounds."""
    with found(which, local, reading=True) as (arena, path):
        experiment = current_experiment(arena, path)
    show_experiment(experiment, arena, output)


@app.command()
def stop(
    which: Which,
    reason: Annotated[str | None, typer.Option(help="Shown with the result.")] = None,
    local: LocalOption = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """End an experiment for good. Its result stays valid. To take a break, use Ctrl-C instead."""
    with found(which, local) as (arena, path):
        arena.client.post(f"{path}/stop", {"reason": reason})
        experiment = current_experiment(arena, path)
    show_experiment(experiment, arena, output)


@app.command()
def void(
    which: Which,
    number: Annotated[int, typer.Argument(metavar="ROUND", min=1, help="The round's number.")],
    reason: Annotated[str, typer.Option(help="Shown with the result.")],
    local: LocalOption = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Leave a finished round out. If the result no longer holds, the experiment reopens."""
    with found(which, local) as (arena, path):
        arena.client.post(f"{path}/rounds/{number}/void", {"reason": reason})
        experiment = current_experiment(arena, path)
    show_experiment(experiment, arena, output)


@app.command()
def publish(
    which: Which,
    undo: Annotated[bool, typer.Option("--undo", help="Make it private again.")] = False,
    local: LocalOption = False,
) -> None:
    """Show an experiment, with its videos, to everyone who can read the arena."""
    with found(which, local) as (arena, path):
        reply = arena.client.call("PUT", f"{path}/publication", {"published": not undo})
    page = Experiment.model_validate(reply).page(arena.client.url)
    note(f"{page} is {'private' if undo else 'public'}.")


app.command()(export)


def _for_people(row: dict[str, Any]) -> dict[str, object]:
    def local_time(name: str) -> str | None:
        return row[name] and f"{datetime.fromisoformat(row[name]).astimezone():%Y-%m-%d %H:%M}"

    outcome = row["badge"] if row["answer"] else None
    if row["best"]:
        outcome = f"{row['best']}: {outcome or 'best'}"
    elif row["pick"] and not outcome:
        outcome = f"{row['pick']}: not proved{'' if row['state'] in ENDED else ' yet'}"
    return {
        "name": row["name"],
        "started": local_time("created_at"),
        "last round": local_time("last_round_at"),
        "state": "idle" if row["idle"] else row["state"],
        "rollouts": f"{row['rollouts']} of {row['budget']}",
        "goal": row["goal"],
        "outcome": outcome,
        "organization": row["organization"],
        "experiment_id": row["experiment_id"],
    }
