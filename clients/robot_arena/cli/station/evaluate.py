import sys
from pathlib import Path
from typing import Annotated

import typer

from robot_arena.cli.output import CommandError, new_app
from robot_arena.cli.station.consoles import LanOption, WebOption, WebPortOption, station_console

app = new_app()


@app.command()
def evaluate(
    config: Annotated[
        Path, typer.Argument(help="The station's YAML file. The official client's works too.")
    ],
    trial: Annotated[
        bool, typer.Option("--trial", help="Supervise new policies, if you are marked as trained.")
    ] = False,
    tasks: Annotated[
        list[str] | None,
        typer.Option("--task", help="Use this task and do not ask. Several take turns."),
    ] = None,
    sessions: Annotated[
        int | None, typer.Option(min=1, help="End after this many. Default: one for each --task.")
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            min=0, help="A simulator's first scene; later ones count up. Default: random."
        ),
    ] = None,
    web: WebOption = False,
    lan: LanOption = False,
    web_port: WebPortOption = None,
) -> None:
    """Run evaluation sessions at a robot."""
    from robot_arena.evaluator.answers import checked_task
    from robot_arena.evaluator.config import read_config
    from robot_arena.evaluator.evaluation import evaluation

    try:
        tasks = [checked_task(task) for task in tasks or ()]
    except ValueError as error:
        raise CommandError(f"--task: {error}") from None
    with station_console(web, lan, web_port) as console:
        station = read_config(config)
        station.code = _usable(station.code or _ask_for_code(), config)
        with evaluation(station, console) as evaluator:
            evaluator.finish_earlier()
            for done in range(sessions or len(tasks) or sys.maxsize):
                task = tasks[done % len(tasks)] if tasks else None
                scene = None if seed is None else seed + done
                if not evaluator.run_session(trial=trial, task=task, seed=scene):
                    break
            evaluator.robot.park()


def _ask_for_code() -> str:
    return str(typer.prompt("Access code", hide_input=True, err=True)) if sys.stdin.isatty() else ""


def _usable(code: str, config: Path) -> str:
    if not (code.strip() and code.isascii() and code.isprintable()):
        raise CommandError(f"{config}: code: give the access code that the operator sent you")
    return code.strip()
