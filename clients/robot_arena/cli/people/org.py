from typing import Annotated

import typer

from robot_arena.cli.output import Format, FormatOption, new_app, show, show_one
from robot_arena.local.connection import connect
from robot_arena.wire.api.people import Organization

app = new_app("Make, merge and relate organizations.")


@app.command()
def add(name: str, output: FormatOption = Format.TABLE) -> None:
    """Make an organization."""
    show_one(connect().post("/organizations", {"name": name}), output)


@app.command("list")
def list_organizations(output: FormatOption = Format.TABLE) -> None:
    """List the organizations."""
    show(list(connect().items("/organizations")), output, columns=list(Organization.model_fields))


@app.command()
def alias(spelling: str, name: str, output: FormatOption = Format.TABLE) -> None:
    """Confirm that SPELLING means NAME, and merge what is filed under it. This is for good."""
    body = {"alias": spelling, "organization": name}
    show_one(connect().post("/organizations/aliases", body), output)


@app.command()
def relate(
    name: str,
    other: str,
    undo: Annotated[bool, typer.Option("--undo", help="They are no longer related.")] = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Keep two organizations from being assigned each other's policies."""
    body = {"organization": name, "other": other, "related": not undo}
    show_one(connect().post("/organizations/relations", body), output)
