"""The official server's tables: `sessions`, `episodes` and `policies`."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from robot_arena.importing import cells
from robot_arena.importing.checking import SESSION_LEFT
from robot_arena.importing.drafts import Draft, Source, inside
from robot_arena.importing.tally import Tally, Unusable
from robot_arena.sheets import ReadOptions, TableError
from robot_arena.sheets.cells import is_missing
from robot_arena.sheets.files import read_grid
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.headers import Fields
from robot_arena.sheets.numbers import number
from robot_arena.wire.official import read_notes

_TABLE = re.compile(
    r"(sessions|episodes|policies)\.(xlsx|parquet|(csv|tsv|jsonl?)(\.gz)?)", re.IGNORECASE
)
# Early clients put the evaluator's remarks here, among them a lone "n", "y" or "d".
_LABEL = re.compile(r"[A-Z](?= ?;|$)|[a-z](?= ?; ?avg_latency)")
_REQUIRED = {
    "sessions": ("id", "session_uuid", "evaluation_notes", "policyA_name", "policyB_name"),
    "episodes": ("session_id", "policy_name", "command", "partial_success", "feedback"),
    "policies": ("unique_policy_name",),
}
_SESSION = cells.SESSION | {
    "session_id": "session_uuid",
    "platform": "robot_name",
    "policy_a": "policyA_name",
    "policy_b": "policyB_name",
}
# Nothing else is read: least of all the policies' addresses.
_OPTIONAL: Fields = {
    **dict.fromkeys((*cells.SESSION.values(), *cells.EPISODE.values()), ()),
    **dict.fromkeys(("id", "evaluation_type", "robot_name", "open_source"), ()),
    "evaluation_location": ("organization", "institution", "university", "lab"),
    "evaluator_name": ("evaluator",),
}

Row = dict[str, Any]


def table_name(path: Path) -> str | None:
    found = _TABLE.fullmatch(path.name)
    return found[1].lower() if found else None


def read_dump(folder: Path, options: ReadOptions, tally: Tally) -> Source:
    sessions, _ = _rows(folder, "sessions", options)
    episodes, grid = _rows(folder, "episodes", options)
    by_session = defaultdict(list)
    for row in episodes:
        by_session[_key(row["session_id"])].append(row)
    uuids = defaultdict(set)
    for row in sessions:
        uuids[_key(row["id"])].add(_key(row["session_uuid"]))
    drafts = []
    for row in sessions:
        own = by_session.pop(_key(row["id"]), [])
        try:
            if len(uuids[_key(row["id"])]) > 1:
                raise Unusable("rows with the same id disagree")
            drafts.append(_draft(row, own, tally))
        except Unusable as why:
            tally.leave("sessions", row["where"], why)
            tally.add("episodes", "left", SESSION_LEFT, len(own))
    for orphans in by_session.values():
        for row in orphans:
            tally.leave("episodes", row["where"], Unusable("no such session"))
    cells.read_times_and_scores(drafts, grid["partial_success"].header, options)
    return Source(format="table dump", drafts=drafts, open_source=_open_source(folder, options))


def _draft(row: Row, episodes: list[Row], tally: Tally) -> Draft:
    if cells.word(row.get("evaluation_type")).upper() not in ("", "A/B"):
        raise Unusable("not an A/B evaluation")
    text = cells.prose(row["evaluation_notes"])
    notes = read_notes(text)
    if notes.valid:
        state = "completed"
    elif text.upper().startswith("TIMED_OUT"):
        state = "expired"
    else:
        state = "abandoned" if is_missing(text) else "invalid"
    labelled = _labelled(episodes, tally)
    commands = [labelled[label]["command"] for label in sorted(labelled)]
    commands += [episode["command"] for episode in episodes]
    session = cells.official(row, _SESSION) | {"state": state, "feedback": notes.feedback}
    session |= {"instruction": next(filter(_key, commands), None), "preference": notes.preference}
    own = [
        Draft(each["where"], cells.official(each, cells.EPISODE) | {"label": label})
        for label, each in labelled.items()
    ]
    return Draft(row["where"], session, own)


def _labelled(episodes: list[Row], tally: Tally) -> dict[str, Row]:
    """Of two uploads with one label the later stands, as in a live session."""
    labelled: dict[str, Row] = {}
    for row in sorted(episodes, key=lambda row: number(_key(row.get("id"))) or 0):
        if not (found := _LABEL.match(_key(row["feedback"]))):
            tally.leave("episodes", row["where"], Unusable("no label"))
            continue
        if earlier := labelled.get(label := found[0].upper()):
            tally.leave("episodes", earlier["where"], Unusable("a later one has the same label"))
        labelled[label] = row
    return labelled


def _open_source(folder: Path, options: ReadOptions) -> dict[str, bool]:
    if not any(table_name(path) == "policies" for path in folder.iterdir()):
        return {}
    return {
        _key(row["unique_policy_name"]): said
        for row in _rows(folder, "policies", options)[0]
        if (said := cells.flag(_key(row.get("open_source")))) is not None
    }


def _key(cell: object) -> str:
    return cells.word(cell).removesuffix(".0")


def _rows(folder: Path, table: str, options: ReadOptions) -> tuple[list[Row], Grid]:
    paths = sorted(path for path in folder.iterdir() if table_name(path) == table)
    if not paths:
        raise TableError(f"{folder} has no {table}.csv or {table}.csv.gz.")
    # Unpacking with `gunzip -k` leaves both, and only the unpacked one can have been edited.
    paths = [path for path in paths if path.with_suffix("") not in paths]
    if len(paths) > 1:
        raise TableError(f"{folder} has both {paths[0].name} and {paths[1].name}. Remove one.")
    name = paths[0].name
    try:
        inside(folder, paths[0])
        grid = read_grid(paths[0], {**dict.fromkeys(_REQUIRED[table], ()), **_OPTIONAL}, options)
        if absent := [field for field in _REQUIRED[table] if field not in grid]:
            raise grid.lacks(absent)
        columns = {field: grid[field].texts(str) for field in grid.fields}
    except Unusable as why:
        raise TableError(f"{name} is {why.reason}.") from None
    except TableError as error:
        raise TableError(str(error) if name in str(error) else f"{name}: {error}") from None
    rows = zip(grid.rows, *columns.values(), strict=True)
    return [dict(zip(columns, row, strict=True), where=f"{name} row {n}") for n, *row in rows], grid
