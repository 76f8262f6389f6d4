from typing import Annotated, Any

import typer

from robot_arena.cli.output import CommandError, Format, FormatOption, new_app, note, show
from robot_arena.local.connection import connect
from robot_arena.wire.api.sessions import CorrectionState, Preference
from robot_arena.wire.client import segment

app = new_app("Correct a session's scores or preference. The old values stay on record.")

Reason = Annotated[str, typer.Option(help="Shown on the session's page.")]

_COLUMNS = ("id", "session_id", "state", "before", "after", "author", "reason")


@app.command()
def add(
    session_id: str,
    reason: Reason,
    progress: Annotated[
        list[str] | None, typer.Option(metavar="LABEL=PERCENT", help="Such as A=80. Repeatable.")
    ] = None,
    preference: Annotated[Preference | None, typer.Option(case_sensitive=False)] = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Correct a session: any as an operator, or your own for a short time after it."""
    scores = dict(map(_score, progress or ()))
    if len(scores) < len(progress or ()):
        raise CommandError("--progress names a label twice")
    body = {"preference": preference, "progress": scores, "reason": reason}
    made = connect().post(f"/sessions/{segment(session_id)}/corrections", body)
    _show(made, output)
    if made["state"] == CorrectionState.HELD:
        note("The policies have been named, so it waits for an operator.")


@app.command("list")
def list_corrections(
    state: Annotated[CorrectionState | None, typer.Option(help="Default: all.")] = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """List corrections, newest first."""
    found = list(connect().items("/corrections", state=state))
    show(list(map(_row, found)), output, document=found, columns=_COLUMNS)


@app.command()
def accept(correction_id: int, reason: Reason, output: FormatOption = Format.TABLE) -> None:
    """Apply a held correction."""
    _decide(correction_id, "accepted", reason, output)


@app.command()
def reject(correction_id: int, reason: Reason, output: FormatOption = Format.TABLE) -> None:
    """Leave the session as it is."""
    _decide(correction_id, "rejected", reason, output)


def _decide(correction_id: int, decision: str, reason: str, output: Format) -> None:
    body = {"decision": decision, "reason": reason}
    _show(connect().post(f"/corrections/{correction_id}/decision", body), output)


def _score(text: str) -> tuple[str, float]:
    label, _, number = (part.strip() for part in text.partition("="))
    try:
        percent = float(number.removesuffix("%").replace(",", "."))
    except ValueError:
        percent = -1
    if not (0 <= percent <= 100 and len(label) == 1):
        raise CommandError(f"--progress {text}: write a label and 0 to 100, such as A=80")
    if 0 < percent <= 1 and not number.endswith("%"):
        either = f"{label}={100 * percent:g}% or {label}={percent:g}%"
        raise CommandError(f"--progress {text} is ambiguous: write {either}")
    return label.upper(), round(percent / 100, 10)


def _in_words(scores: dict[str, Any]) -> list[str]:
    words = [
        f"{label}={'none' if share is None else f'{100 * share:g}%'}"
        for label, share in scores["progress"].items()
    ]
    return [*words, f"preference {scores['preference']}"] if scores["preference"] else words


def _row(correction: dict[str, Any]) -> dict[str, Any]:
    return correction | {side: _in_words(correction[side]) for side in ("before", "after")}


def _show(correction: dict[str, Any], output: Format) -> None:
    show([_row(correction)], output, document=correction, columns=_COLUMNS)
