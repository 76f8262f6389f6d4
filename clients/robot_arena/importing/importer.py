"""One import from start to end. Nothing is sent until the whole source has been checked."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rich.progress import Progress

from robot_arena.importing.aliases import apply_aliases
from robot_arena.importing.drafts import check
from robot_arena.importing.formats import read_source
from robot_arena.importing.matching import match_rows
from robot_arena.importing.sending import CONFLICT, Sender
from robot_arena.importing.tally import Tally, Unusable
from robot_arena.sheets import ReadOptions, TableError
from robot_arena.sheets.cells import clean_text
from robot_arena.wire.api.imports import SheetRow
from robot_arena.wire.client import ArenaClient
from robot_arena.wire.errors import ArenaError

RESUME = "What was sent is kept, and the same command carries on from there."


def import_path(
    client: ArenaClient,
    path: Path,
    options: ReadOptions,
    bars: Callable[[], Progress],
    *,
    alias: Sequence[str],
    media: bool,
    name: str | None,
    overlap: str | None,
    correct: bool,
    reason: str | None,
) -> dict[str, Any]:
    """Import a file or a folder, and return the report. The keywords are the command's flags."""
    if name is not None and not (0 < len(name := clean_text(name)) <= 400 and name.isprintable()):
        raise TableError("--name must be 1 to 400 printable characters.")
    if (reason := clean_text(reason or "")) and not (correct and len(reason) <= 1000):
        raise TableError("--reason goes with --correct, and may have 1,000 characters.")
    tab = f":{options.sheet.strip().lower()}" if options.sheet else ""  # a workbook has several
    name = name or "".join(filter(str.isprintable, clean_text(path.name + tab)))[:400] or "table"
    tally = Tally()
    sender = Sender(client, tally, (reason or f"{name} was corrected") if correct else None)
    with bars() as progress:
        source = read_source(path, options, tally, partial(progress.track, description="Reading"))
    sender.check_policy_limit(drafts := check(source, tally))
    rows = [each for each in drafts if each.place is not None]
    known = [SheetRow(**row) for row in client.items("/imports/rows")] if rows else []
    present, lost = match_rows(rows, name, known, overlap, source.places_left)
    # All the sessions, or none: if rows differ, the file may be another sheet altogether.
    changed = 0 if correct else sender.leave_conflicts(present)
    if changed or (lost and len(present) < len(drafts) and not correct):
        for row in lost:
            why = Unusable(CONFLICT, "the arena has it, and the sheet has it no longer")
            tally.leave("sessions", f"{name}, once trial row {row.place + 1}", why)
        tally.add("sessions", "left", "not sent, since other rows differ", len(drafts) - changed)
        drafts = []
    elif lost and not correct:
        tally.warnings.append(
            f"Trials that {name} had before and has no longer: {len(lost)}. They still count;"
            " --correct voids them."
        )
    if drafts and alias:
        apply_aliases(client, alias, (each.session.organization for each in drafts))
    try:
        with bars() as progress:
            sender.send_sessions(drafts, source.open_source, progress)
            sender.remove(lost if correct and rows else [])
            if media:
                sender.send_files(progress)
    except ArenaError as error:
        raise ArenaError(f"{error}. {RESUME}") from error
    conflicts = sum(line["count"] for line in tally.lines() if line["reason"] == CONFLICT)
    facts = {"format": source.format, "comparisons": sender.comparisons, "conflicts": conflicts}
    return facts | tally.report()
