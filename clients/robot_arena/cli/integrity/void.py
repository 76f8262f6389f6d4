from typing import Annotated

import typer

from robot_arena.cli.integrity.decisions import Decision, decides
from robot_arena.cli.output import Format, FormatOption, new_app, show
from robot_arena.local.connection import connect
from robot_arena.wire.api.integrity import Void

app = new_app("Exclude results, and put them back.")

Since = Annotated[str | None, typer.Option(help="From this ISO date or time, in UTC.")]
Until = Annotated[str | None, typer.Option(help="Before this one. Default: future sessions too.")]


@app.command()
@decides
def session(session_id: str) -> Decision:
    """Exclude one session."""
    return _void({"session_id": session_id})


@app.command()
@decides
def evaluator(
    email: Annotated[str, typer.Argument(help="An e-mail address or a pseudonym.")],
    since: Since = None,
    until: Until = None,
) -> Decision:
    """Exclude an evaluator's sessions."""
    return _void({"evaluator": email, "since": since, "until": until})


@app.command()
@decides
def org(name: str, since: Since = None, until: Until = None) -> Decision:
    """Exclude an organization's sessions."""
    return _void({"organization": name, "since": since, "until": until})


@app.command()
@decides
def restore(
    void_id: Annotated[int, typer.Argument(min=1, help="From `arena void list`.")],
) -> Decision:
    """Undo a void."""
    return Decision(f"/voids/{void_id}/restoration", {}, {"restore": void_id})


@app.command("list")
def list_voids(output: FormatOption = Format.TABLE) -> None:
    """List what was excluded, and why."""
    show(list(connect().items("/voids")), output, columns=list(Void.model_fields))


def _void(scope: dict[str, str | None]) -> Decision:
    return Decision("/voids", scope, {"void": scope})
