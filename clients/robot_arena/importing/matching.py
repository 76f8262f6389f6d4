"""Which rows of a table the arena has already, where the table gives them no UUIDs.

The arena remembers each such row under its sheet's name. Equal cells alone prove nothing, since
two policies and three verdicts give only six different rows.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence

from robot_arena.importing.drafts import Draft
from robot_arena.importing.overlaps import find_overlaps, paired
from robot_arena.sheets import TableError
from robot_arena.sheets.cells import name_key
from robot_arena.wire.api import imports
from robot_arena.wire.api.imports import SheetRow, SheetRowKey, policy_key

_TRIAL = ("time", "policy_a", "policy_b")


def match_rows(
    drafts: Sequence[Draft],
    name: str,
    known: Sequence[SheetRow],
    overlap: str | None,
    places_left: Collection[int | None],
) -> tuple[list[Draft], list[SheetRow]]:
    """Set each session's `row` and `same_as`. Returns those that the arena has, and lost rows."""
    sheets: defaultdict[str, list[SheetRow]] = defaultdict(list)
    for row in sorted(known, key=lambda row: (row.place, row.number)):
        sheets[row.sheet].append(row)
    stored = sheets.pop(name, [])
    rows = [
        SheetRow(sheet=name, number=number, place=each.place or 0, cells=_cells(each))
        for number, each in enumerate(drafts, max((row.number + 1 for row in stored), default=0))
    ]
    matched = _match_within_sheet(rows, stored)
    for at, row in enumerate(rows):
        row.number, drafts[at].session.row = matched.get(at, row).number, row
    new = [at for at in range(len(rows)) if at not in matched]
    cells = [rows[at].cells for at in new if overlap != "new"]
    for other, pairs, is_certain in find_overlaps(cells, sheets, is_known=bool(stored)):
        if not (is_certain or overlap):
            raise TableError(_ambiguous(name, other, len(pairs), drafts[new[min(pairs)]].where))
        for at, row in pairs.items():
            drafts[new[at]].session.same_as = SheetRowKey(sheet=other, number=row.number)
    # A sheet with ids may be an extract. Without them, a lost row moves the others.
    used = {row.number for row in matched.values()}
    lost = [row for row in stored if row.number not in used and "id" not in row.cells]
    present = [each for at, each in enumerate(drafts) if at in matched or each.session.same_as]
    return present, [row for row in lost if row.place not in places_left]


def _cells(draft: Draft) -> dict[str, str]:
    """What recognises a row, in a form that survives being saved again by a spreadsheet."""
    session = draft.session
    unknown = session.organization == imports.UNKNOWN_ORGANIZATION
    cells = {
        "id": re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", name_key(draft.cells.get("session_id", ""))),
        "policy_a": policy_key(session.policy_a),
        "policy_b": policy_key(session.policy_b),
        "preference": session.preference or "",
        "time": session.closed_at.isoformat(timespec="minutes") if session.closed_at else "",
        "organization": "" if unknown else name_key(session.organization),
        "instruction": name_key(session.instruction or ""),
    }
    for episode in session.episodes:
        if episode.progress is not None:
            cells[f"progress_{episode.label.lower()}"] = f"{episode.progress:.2f}"
    return {field: text[:200] for field, text in cells.items() if text}


def _match_within_sheet(
    rows: Sequence[SheetRow], stored: Sequence[SheetRow]
) -> dict[int, SheetRow]:
    """The stored row that each row is: by its id, or else by its place.

    A row with a time may also have moved, as when new rows go on top. Where several rows have one
    id or place, as those of a count do, the unchanged ones are paired first.
    """

    def content(row: SheetRow) -> Hashable:
        return frozenset(item for item in row.cells.items() if item[0] != "id")

    keys: tuple[Callable[[SheetRow], Hashable], ...] = (
        lambda row: "id" in row.cells and (row.cells["id"], content(row)),
        lambda row: row.cells.get("id"),
        lambda row: (row.place, content(row)),
        lambda row: "time" in row.cells and content(row),
        lambda row: "time" in row.cells and tuple(map(row.cells.get, _TRIAL)),
        lambda row: (row.place,),
    )
    matched: dict[int, SheetRow] = {}
    for step, key in enumerate(keys):
        taken = {row.number for row in matched.values()}
        left = [at for at in range(len(rows)) if at not in matched]
        free = [row for row in stored if row.number not in taken]
        for at, index in paired([key(rows[at]) for at in left], [*map(key, free)]).items():
            if step < 2 or "id" not in rows[left[at]].cells or "id" not in free[index].cells:
                matched[left[at]] = free[index]
    return matched


def _ambiguous(name: str, other: str, count: int, first: str) -> str:
    unnamed = other.startswith(imports.UNNAMED_SHEET)
    source = "a table that was imported before the upgrade" if unnamed else other
    renamed = "" if unnamed else f" (or --name {shlex.quote(other)}, if it is that sheet renamed)"
    return (
        f"Rows of {name} look like rows of {source}: {count} of them, from {first}. Nothing was"
        f" imported. If they are the same trials, add --overlap same{renamed}. If they are other"
        " trials, add --overlap new."
    )
