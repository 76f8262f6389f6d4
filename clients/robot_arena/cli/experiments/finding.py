"""The experiment that a command's argument names."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from robot_arena.cli.experiments.arenas import ChosenArena, chosen_arena
from robot_arena.wire.api.experiments import experiment_path

Which = Annotated[str, typer.Argument(metavar="EXPERIMENT", help="Its name, its id or its file.")]


@contextlib.contextmanager
def found(which: str, local: bool, *, reading: bool = False) -> Iterator[tuple[ChosenArena, str]]:
    """The arena, and the experiment's path in its API. A series' file means its latest one."""
    name, url, secret, is_file = which, "", "", which.lower().endswith((".yaml", ".yml", ".json"))
    if is_file:
        from robot_arena.experiments.file import which_experiment

        name, station = which_experiment(Path(which))
        url, secret = station.arena, station.code
    with chosen_arena(local, url, secret, demo=not is_file, reading=reading) as arena:
        yield arena, experiment_path(arena.client, name, latest=is_file)
