"""One import from start to end. Nothing is sent until the whole source has been checked."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.progress import Progress

from robot_arena.importing.aliases import apply_aliases
from robot_arena.importing.checking import Checked, check, leave_whole
from robot_arena.importing.drafts import Source
from robot_arena.importing.formats import read_source
from robot_arena.importing.matching import Overlap, match_rows
from robot_arena.importing.sending import CONFLICT, Sender
from robot_arena.importing.tally import RESULTS, THINGS, Tally, Unusable
from robot_arena.sheets import ReadOptions, TableError
from robot_arena.sheets.cells import clean_text
from robot_arena.wire.api.imports import SheetRow
from robot_arena.wire.client import ArenaClient
from robot_arena.wire.errors import ArenaError

RESUME = "What was sent is kept, and the same command carries on from there."


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The operator's answers. Each has a flag of the same name."""

    alias: Sequence[str] = ()
    media: bool = True
    name: str | None = None
    overlap: Overlap | None = None
    correct: bool = False
    reason: str | None = None


def import_path(
    client: ArenaClient,
    path: Path,
    options: ReadOptions,
    choices: Choices,
    bars: Callable[[], AbstractContextManager[Progress]],
) -> dict[str, Any]:
    """Import a file or a folder, and return the report that `--format json` prints."""
    tally, name = Tally(), _sheet_name(path, options, choices)
    sender = Sender(client, tally, _reason(name, choices))
    with bars() as progress:
        source = read_source(
            path, options, tally, lambda folders: progress.track(folders, description="Reading")
        )
        sessions = check(source, tally)
    sender.check_policy_limit(sessions)
    lost: list[SheetRow] = []
    if rows := [each for each in sessions if each.place is not None]:
        known = [SheetRow(**row) for row in client.items("/imports/rows")]
        present, lost = match_rows(rows, name, known, choices.overlap, source.places_left)
        # A sheet with ids may be an extract. Without them, a lost row moves the others.
        lost = [row for row in lost if "id" not in row.cells]
        if not choices.correct:
            sessions = _unless_changed(sender, sessions, present, lost, source, name, tally)
    if sessions and choices.alias:
        apply_aliases(client, choices.alias, (each.session.organization for each in sessions))
    try:
        with bars() as progress:
            sender.send_sessions(sessions, source.open_source, progress)
            if choices.correct and sessions:
                sender.remove(lost)
            if choices.media:
                sender.send_files(progress)
    except ArenaError as error:
        raise ArenaError(f"{error}. {RESUME}") from error
    lines = tally.lines()
    return {
        "format": source.format,
        "comparisons": sender.comparisons,
        **{thing: {result: tally.total(thing, result) for result in RESULTS} for thing in THINGS},
        "conflicts": sum(line["count"] for line in lines if line["reason"] == CONFLICT),
        "reasons": lines,
        "warnings": source.warnings,
    }


def _sheet_name(path: Path, options: ReadOptions, choices: Choices) -> str:
    """Each sheet of a workbook has a name of its own."""
    tab = f":{options.sheet.strip().lower()}" if options.sheet else ""
    name = clean_text(f"{path.name}{tab}" if choices.name is None else choices.name)
    if choices.name is not None and not (0 < len(name) <= 400 and name.isprintable()):
        raise TableError("--name must be 1 to 400 printable characters.")
    return "".join(filter(str.isprintable, name))[:400] or "table"


def _reason(name: str, choices: Choices) -> str | None:
    reason = clean_text(choices.reason or "")
    if reason and not (choices.correct and len(reason) <= 1000):
        raise TableError("--reason goes with --correct, and may have 1,000 characters.")
    return (reason or f"{name} was corrected") if choices.correct else None


def _unless_changed(
    sender: Sender,
    sessions: list[Checked],
    present: Sequence[Checked],
    lost: Sequence[SheetRow],
    source: Source,
    name: str,
    tally: Tally,
) -> list[Checked]:
    """All the sessions, or none: if rows differ, the file may be another sheet altogether."""
    changed = sender.conflicts(present)
    if not changed and not (lost and len(present) < len(sessions)):
        if lost:
            source.warnings.append(
                f"Trials that {name} had before and has no longer: {len(lost)}. They still count;"
                " --correct voids them."
            )
        return sessions
    for row in lost:
        why = Unusable(CONFLICT, "the arena has it, and the sheet has it no longer")
        tally.leave("sessions", f"{name}, once trial row {row.place + 1}", why)
    for each in sessions:
        if each.session.session_id not in changed:
            tally.add("sessions", "left", "not sent, since other rows differ")
        else:
            leave_whole(each, changed[each.session.session_id], tally)
    return []
