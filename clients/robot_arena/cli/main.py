"""The entry point. A command's module is imported only when the command runs."""

import importlib
import os
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from robot_arena.cli.output import CommandError, note
from robot_arena.wire.errors import ArenaError

# Each names a module of this package whose `app` holds the command or its subcommands.
COMMANDS = (
    "up", "serve", "migrate", "user", "org", "policy", "import", "export", "rank", "study",
    "audit", "label", "report", "evaluate", "void", "hold", "event", "backup", "restore", "doctor",
    "credits",
)  # fmt: skip


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        command = typer.main.get_command(importlib.import_module(f"robot_arena.cli.{module}").app)
        command.name = cmd_name
        return command


app = typer.Typer(
    cls=_LazyGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


@app.callback()
def arena() -> None:
    """Find out which robot policy is better."""


def main() -> None:
    # The fits are too small to gain from threads, whose spinning slows every other service.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="arena")
    except (CommandError, ArenaError, OSError) as error:
        note(f"error: {error}")
        sys.exit(1)
