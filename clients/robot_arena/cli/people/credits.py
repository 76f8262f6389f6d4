from typing import Annotated

import typer

from robot_arena.cli.output import Format, FormatOption, note, show, show_one
from robot_arena.local.connection import connect
from robot_arena.wire.client import segment

_BALANCE = ("email", "balance", "granted", "earned", "expiring", "next_grant", "next_grant_at")
_ENTRY = ("id", "created_at", "kind", "amount", "session_id")


def credits(
    email: Annotated[str | None, typer.Argument(help="Another account, for operators.")] = None,
    history: Annotated[bool, typer.Option("--history", help="List every change.")] = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Show an account's credit."""
    path = f"/accounts/{segment(email)}/credits" if email else "/credits"
    if history:
        # An entry made meanwhile pushes another onto the next page too.
        entries = {entry["id"]: entry for entry in connect().items(f"{path}/entries")}
        show(list(entries.values()), output, columns=_ENTRY)
        return
    balance = connect().get(path)
    show_one(balance, output, _BALANCE)
    if not balance["enabled"]:
        note("Credits are off in this arena.")
