"""The choice of arena, as the experiment's commands offer it."""

from typing import Annotated

import typer

from robot_arena.local.choosing import ChosenArena, chosen_arena

__all__ = ["ChosenArena", "LocalOption", "chosen_arena"]

LocalOption = Annotated[
    bool, typer.Option("--local", help="Use this machine's arena, whichever other is configured.")
]
