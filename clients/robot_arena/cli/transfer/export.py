"""`arena export`: an arena's sessions as a table."""

import json
import shlex
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, TextIO

import httpx
import typer
from pydantic import ValidationError

from robot_arena.cli.output import CommandError, Format, new_app, note, printable, show
from robot_arena.cli.platforms.naming import platform_name
from robot_arena.local.connection import connect
from robot_arena.wire.api.base import ErrorReply
from robot_arena.wire.client import ArenaClient
from robot_arena.wire.platforms import DEFAULT_PLATFORM

app = new_app()


@app.command()
def export(
    uncounted: Annotated[
        bool, typer.Option("--all", help="Add uncounted sessions, for `arena audit`. Operators.")
    ] = False,
    platform: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="The robot.")
    ] = DEFAULT_PLATFORM,
    file: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="In place of standard output."),
    ] = None,
    output: Annotated[
        Format | None,
        typer.Option("--format", case_sensitive=False, help="Default: csv, or json for FILE.json."),
    ] = None,
) -> None:
    """Write the counted sessions as a table, from which `arena rank` reproduces the board."""
    suffix = file.suffix.lower() if file else ""
    if suffix in (".gz", ".jsonl", ".tsv", ".xlsx"):
        raise CommandError(f"the export is CSV or JSON, not {suffix}; name a .csv or .json file")
    output = output or (Format.JSON if suffix == ".json" else Format.CSV)
    platform, client = platform_name(platform), connect()
    arena = client.get("/leaderboard/filters", platform=platform)
    query = {"platform": platform, "all": str(uncounted), "format": "json"}
    if output is Format.CSV:
        query["format"] = "csv"
    # All of it arrives before any is written, so a cut connection leaves no short table behind.
    with TemporaryFile("w+", encoding="utf-8", newline="") as table:
        _download(client, query, table)
        if file:
            with file.open("w", encoding="utf-8", newline="") as target, redirect_stdout(target):
                _print(table, output)
        else:
            _print(table, output)
    if others := [name for name in arena["platforms"] if name != arena["platform"]]:
        note(f"These are the sessions on {arena['platform']}. Also --platform {', '.join(others)}.")
    if arena["snapshot_id"] and output is not Format.TABLE:
        least = arena["min_comparisons"]
        note(
            f"For the arena's board: arena rank {shlex.quote(str(file or 'FILE'))}"
            f" --method {arena['headline']} --seed {arena['seed']}"
            + ("" if least is None else f" --min-comparisons {least}")
        )


def _download(client: ArenaClient, query: dict[str, str], table: TextIO) -> None:
    try:
        with client.http.stream("GET", "/export", params=query) as reply:
            if not reply.is_success:
                raise CommandError(ErrorReply.model_validate_json(reply.read()).error.message)
            table.writelines(reply.iter_text())
    except httpx.RequestError as error:
        raise CommandError(f"the download failed, and nothing was written: {error}") from None
    except ValidationError:
        raise CommandError(f"{client.url} answered {reply.status_code}") from None
    table.seek(0)


def _print(table: TextIO, output: Format) -> None:
    if output is Format.TABLE:
        show(json.load(table), output)
    elif sys.stdout.isatty():
        for line in table:
            print(printable(line.rstrip("\r\n")))
    else:
        # As bytes, so that the table is UTF-8 whatever the locale is.
        shutil.copyfileobj(table.buffer, sys.stdout.buffer)
