from typing import Annotated

import typer

from robot_arena.cli.output import CommandError, Format, FormatOption, new_app, show
from robot_arena.local.connection import connect
from robot_arena.wire.api.integrity import ParkedEvent

app = new_app("See and retry the events that failed too often.")

_COLUMNS = list(ParkedEvent.model_fields)


@app.command("list")
def list_parked(output: FormatOption = Format.TABLE) -> None:
    """List the parked events, with their errors."""
    show(list(connect().items("/parked-events")), output, columns=_COLUMNS)


@app.command()
def retry(
    ids: Annotated[list[int] | None, typer.Argument()] = None,
    every: Annotated[bool, typer.Option("--all", help="Every parked event.")] = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Hand parked events to their workers again."""
    if bool(ids) == every:
        raise CommandError("give the events' ids, or --all")
    client = connect()
    ids = ids or [event["id"] for event in client.items("/parked-events")]
    retried = [client.post(f"/parked-events/{number}/retry") for number in ids]
    show(retried, output, columns=_COLUMNS)
