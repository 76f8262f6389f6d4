from datetime import datetime
from typing import Annotated

import typer

from robot_arena.cli.connection import connect
from robot_arena.cli.decisions import DryRunOption, ReasonOption, decide
from robot_arena.cli.output import CommandError, Format, FormatOption, new_app, show
from robot_arena.wire.api.integrity import Void

app = new_app("Exclude results, and put them back.")

Since = Annotated[str | None, typer.Option(help="From this ISO date or time, in UTC.")]
Until = Annotated[str | None, typer.Option(help="Before this one. Default: future sessions too.")]


@app.command()
def session(
    session_id: str,
    reason: ReasonOption = None,
    dry_run: DryRunOption = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Exclude one session."""
    _void({"session_id": session_id}, reason, dry_run, output)


@app.command()
def evaluator(
    email: Annotated[str, typer.Argument(help="An e-mail address or a pseudonym.")],
    since: Since = None,
    until: Until = None,
    reason: ReasonOption = None,
    dry_run: DryRunOption = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Exclude an evaluator's sessions."""
    _void({"evaluator": email, **_period(since=since, until=until)}, reason, dry_run, output)


@app.command()
def org(
    name: str,
    since: Since = None,
    until: Until = None,
    reason: ReasonOption = None,
    dry_run: DryRunOption = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Exclude an organization's sessions."""
    _void({"organization": name, **_period(since=since, until=until)}, reason, dry_run, output)


@app.command()
def restore(
    void_id: Annotated[int, typer.Argument(min=1, help="From `arena void list`.")],
    reason: ReasonOption = None,
    dry_run: DryRunOption = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Undo a void."""
    trial = {"restore": void_id} if dry_run else None
    decide(f"/voids/{void_id}/restoration", {}, reason, trial, output)


@app.command("list")
def list_voids(output: FormatOption = Format.TABLE) -> None:
    """List what was excluded, and why."""
    show(list(connect().items("/voids")), output, columns=list(Void.model_fields))


def _period(**bounds: str | None) -> dict[str, str]:
    """The API would take 2027 or 20270301 for seconds since 1970, and void everything."""
    period = {}
    for name, text in bounds.items():
        if text is not None:
            try:
                period[name] = datetime.fromisoformat(text.strip()).isoformat()
            except ValueError:
                raise CommandError(
                    f"--{name} must be like 2027-03-01 or 2027-03-01T14:30"
                ) from None
    return period


def _void(scope: dict[str, str], reason: str | None, dry_run: bool, output: Format) -> None:
    decide("/voids", scope, reason, {"void": scope} if dry_run else None, output)
