from typing import Annotated, Literal

import typer

from robot_arena.broker.reports.markdown import Markdown, backslashed
from robot_arena.cli.output import Format, printable, show
from robot_arena.local.connection import connect
from robot_arena.wire.api.reports import Report
from robot_arena.wire.client import segment


def report(
    policy: Annotated[str, typer.Argument(help="The policy's name.")],
    output: Annotated[
        Literal["markdown", "table", "json", "csv"],
        typer.Option("--format", case_sensitive=False, help="table and csv hold only the record."),
    ] = "markdown",
) -> None:
    """Print a policy's report, with links to the sessions that it cites."""
    client = connect()
    document = client.get(f"/policies/{segment(policy)}/report")

    def link(session_id: str) -> str:
        return f"[{backslashed(session_id)}]({client.url}/sessions/{segment(session_id)})"

    if output == "markdown":
        print(printable(Markdown(backslashed, link).of(Report.model_validate(document))), end="")
    else:
        records = [document["overall"], *document["by_category"], *document["by_opponent"]]
        show(records, Format(output), document=document)
