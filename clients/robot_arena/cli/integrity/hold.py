from typing import Annotated, Literal

import typer

from robot_arena.cli.integrity.decisions import Decision, decides
from robot_arena.cli.output import Format, FormatOption, new_app, show
from robot_arena.local.connection import connect
from robot_arena.wire.api.integrity import HeldSession
from robot_arena.wire.api.sessions import Preference
from robot_arena.wire.client import segment

app = new_app("Review the sessions that are held back from the board.")


@app.command("list")
def list_held(
    decision: Literal["pending", "accepted", "rejected"] = "pending",
    output: FormatOption = Format.TABLE,
) -> None:
    """List held sessions, with the causes."""
    held = list(connect().items("/holds", decision=decision))
    rows = [row | {"causes": " ".join(cause["detail"] for cause in row["causes"])} for row in held]
    show(rows, output, document=held, columns=list(HeldSession.model_fields))


@app.command()
@decides
def accept(
    session_id: str,
    preference: Annotated[
        Preference | None, typer.Option(help="What an unreadable verdict meant.")
    ] = None,
) -> Decision:
    """Count a held session."""
    body = {"decision": "accepted", "preference": preference}
    return Decision(_path(session_id), body, {"accept": session_id})


@app.command()
@decides
def reject(session_id: str) -> Decision:
    """Leave a held session out. It can still be accepted later."""
    return Decision(_path(session_id), {"decision": "rejected"}, {"reject": session_id})


def _path(session_id: str) -> str:
    return f"/holds/{segment(session_id)}/decision"
