"""`arena experiment new`."""

import json
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from robot_arena.cli.output import CommandError, note


def new(path: Annotated[Path, typer.Argument(metavar="FILE")] = Path("experiment.yaml")) -> None:
    """Write a commented file that runs as it is, with no robot."""
    template = (resources.files("robot_arena.experiments") / "template.yaml").read_text("utf-8")
    name = json.dumps(path.stem, ensure_ascii=False)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(template.replace("name: NAME", f"name: {name}"))
    except FileExistsError:
        raise CommandError(f"{path} exists; give another name") from None
    note(
        f"Wrote {path}. Try it on its toy simulator: arena experiment run {path}\n"
        "Then put in your own station, policies and tasks."
    )
