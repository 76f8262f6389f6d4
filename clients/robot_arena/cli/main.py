"""The entry point. A command's module is imported only when the command runs."""

import gc
import importlib
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from robot_arena.cli.output import cause_of, new_app, note
from robot_arena.errors import UserError

# Under each heading of the help, each command's module. It has a function of that name, or an
# `app` of subcommands.
_GROUPS = {
    "Test your own policies": {
        "experiment": "experiments.experiment",
        "compare": "analysis.compare",
        "station": "station.station",
        "policy": "policies.policy",
        "platform": "platforms.platform",
        "up": "operating.up",
    },
    "Rank policies across labs": {
        "evaluate": "station.evaluate",
        "rank": "analysis.rank",
        "report": "policies.report",
        "credits": "people.credits",
        "audit": "analysis.audit",
        "study": "analysis.study",
        "label": "analysis.label",
    },
    "Look after an arena's records": {
        "user": "people.user",
        "org": "people.org",
        "import": "transfer.import_",
        "export": "transfer.export",
        "void": "integrity.void",
        "hold": "integrity.hold",
        "correction": "integrity.correction",
        "video": "integrity.video",
    },
    "Run the services": {
        "serve": "operating.serve",
        "migrate": "operating.migrate",
        "backup": "operating.backup",
        "restore": "operating.restore",
        "doctor": "operating.doctor",
        "event": "operating.event",
        "score-model": "operating.score_model",
    },
}
COMMANDS = {
    name: (heading, module) for heading, group in _GROUPS.items() for name, module in group.items()
}
# Shown as one line, with no traceback.
PLAIN_ERRORS = (UserError, OSError)


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        heading, module = COMMANDS[cmd_name]
        names = vars(importlib.import_module(f"robot_arena.cli.{module}"))
        if (app := names.get("app")) is None:
            (app := new_app()).command()(names[cmd_name.replace("-", "_")])
        command: Any = typer.main.get_command(app)
        command.name, command.rich_help_panel = cmd_name, heading
        return command


app = typer.Typer(
    cls=_LazyGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"robot-arena {version('robot-arena')}")
        raise typer.Exit


@app.callback()
def arena(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find out which robot policy is better."""


def main() -> None:
    # The fits are too small to gain from threads, whose spinning slows every other service.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The locale's encoding may lack a letter of a user's name.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    # The default of 700 makes the collector take a seventh of every command's start.
    gc.set_threshold(10_000)
    try:
        app(prog_name="arena")
    except PLAIN_ERRORS as error:
        note(f"error: {cause_of(error)}")
        sys.exit(1)
