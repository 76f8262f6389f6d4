"""`arena video`: taking a session's videos down, and putting them back."""

from typing import Annotated

import typer

from robot_arena.cli.output import Format, FormatOption, new_app, show
from robot_arena.local.connection import connect
from robot_arena.wire.client import segment

app = new_app("Take a session's videos down, and put them back. Its result stays counted.")


def _add_command(name: str, path: str, summary: str) -> None:
    @app.command(name, help=summary)
    def change(
        session_id: str,
        reason: Annotated[str, typer.Option(help="For the operators' log.")],
        episode: Annotated[str | None, typer.Option(help="Only this one, such as A.")] = None,
        camera: Annotated[str | None, typer.Option(help="Only this one, or trajectory.")] = None,
        output: FormatOption = Format.TABLE,
    ) -> None:
        body = {"label": episode, "camera": camera, "reason": reason}
        show(connect().post(f"/sessions/{segment(session_id)}/{path}", body)["files"], output)


_add_command("take-down", "take-down", "Stop serving a session's files, and their copies.")
_add_command("restore", "take-down/restoration", "Undo a take-down.")
