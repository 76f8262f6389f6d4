"""The official server's tables: `sessions`, `episodes` and `policies`."""

import re
from collections import defaultdict
from pathlib import Path

from robot_arena.importing import official
from robot_arena.importing.drafts import Draft, Source
from robot_arena.importing.official import prose, word
from robot_arena.importing.tally import Tally, Unusable
from robot_arena.sheets import ReadOptions, TableError
from robot_arena.sheets.cells import cell_key, is_missing, number
from robot_arena.sheets.files import read_grid
from robot_arena.sheets.numbers import yes_or_no
from robot_arena.wire.official import read_notes

_TABLE = re.compile(r"(sessions|episodes|policies)\.(xlsx|parquet|(csv|tsv|jsonl?)(\.gz)?)", re.I)
# Early clients put the evaluator's remarks here, among them a lone "n", "y" or "d".
_LABEL = re.compile(r"[A-Z](?= ?;|$)|[a-z](?= ?; ?avg_latency)")
_REQUIRED = {
    "sessions": ("id", "session_uuid", "evaluation_notes", "policyA_name", "policyB_name"),
    "episodes": ("session_id", "policy_name", "command", "partial_success", "feedback"),
    "policies": ("unique_policy_name",),
}
# Nothing else is read: least of all the policies' addresses.
_OPTIONAL = {
    **dict.fromkeys(("session_creation_timestamp", "session_completion_timestamp"), ()),
    **dict.fromkeys(("binary_success", "duration", "third_person_camera_type"), ()),
    **dict.fromkeys(("id", "evaluation_type", "robot_name", "open_source"), ()),
    "evaluation_location": ("organization", "institution", "university", "lab"),
    "evaluator_name": ("evaluator",),
}

Row = dict[str, str]


def tables_in(folder: Path) -> dict[Path, str]:
    """Each file of a dump, with its table's name."""
    found = {path: _TABLE.fullmatch(path.name) for path in sorted(folder.iterdir())}
    return {path: match[1].lower() for path, match in found.items() if match}


def read_dump(folder: Path, options: ReadOptions, tally: Tally) -> Source:
    sessions, _ = _rows(folder, "sessions", options)
    episodes, headers = _rows(folder, "episodes", options)
    source, by_session, uuids = Source("table dump", []), defaultdict(list), defaultdict(set)
    for row in episodes:
        by_session[cell_key(row["session_id"])].append(row)
    for row in sessions:
        uuids[cell_key(row["id"])].add(word(row["session_uuid"]))
    for row in sessions:
        own = by_session.pop(cell_key(row["id"]), [])
        with tally.leaving("sessions", row["where"], episodes=len(own)):
            if len(uuids[cell_key(row["id"])]) > 1:
                raise Unusable("rows with the same id disagree")
            source.drafts.append(_draft(row, own, tally))
    for row in (row for orphans in by_session.values() for row in orphans):
        tally.leave("episodes", row["where"], Unusable("no such session"))
    official.read_together(source.drafts, headers["partial_success"], options)
    if "policies" in tables_in(folder).values():
        for row in _rows(folder, "policies", options)[0]:
            source.open_source[word(row["unique_policy_name"])] = yes_or_no(row.get("open_source"))
    return source


def _draft(row: Row, episodes: list[Row], tally: Tally) -> Draft:
    if word(row.get("evaluation_type")).upper() not in ("", "A/B"):
        raise Unusable("not an A/B evaluation")
    notes = read_notes(text := prose(row["evaluation_notes"]))
    state = "abandoned" if is_missing(text) else "invalid"
    state = "expired" if text.upper().startswith("TIMED_OUT") else state
    labelled: dict[str, Row] = {}
    # Of two uploads with one label the later stands, as in a live session.
    for each in sorted(episodes, key=lambda each: number(each.get("id")) or 0):
        if not (found := _LABEL.match(word(each["feedback"]))):
            tally.leave("episodes", each["where"], Unusable("no label"))
            continue
        if earlier := labelled.get(label := found[0].upper()):
            tally.leave("episodes", earlier["where"], Unusable("a later one has the same label"))
        labelled[label] = each
    in_order = [*(labelled[label] for label in sorted(labelled)), *episodes]
    cells = official.session_cells(row) | {
        "session_id": word(row["session_uuid"]),
        "platform": word(row.get("robot_name")),
        "policy_a": word(row["policyA_name"]),
        "policy_b": word(row["policyB_name"]),
        "state": "completed" if notes.valid else state,
        "preference": notes.preference,
        "feedback": prose(notes.feedback),
        "instruction": next(filter(None, (prose(each["command"]) for each in in_order)), None),
    }
    own = [official.episode_draft(each["where"], label, each) for label, each in labelled.items()]
    return Draft(row["where"], cells, own)


def _rows(folder: Path, table: str, options: ReadOptions) -> tuple[list[Row], Row]:
    """A table's rows, and the header of each of their fields."""
    paths = [path for path, name in tables_in(folder).items() if name == table]
    # Unpacking with `gunzip -k` leaves both, and only the unpacked one can have been edited.
    if not (paths := [path for path in paths if path.with_suffix("") not in paths]):
        raise TableError(f"{folder} has no {table}.csv or {table}.csv.gz.")
    if len(paths) > 1:
        raise TableError(f"{folder} has both {paths[0].name} and {paths[1].name}. Remove one.")
    name = paths[0].name
    try:
        official.inside(folder, paths[0])
        grid = read_grid(paths[0], dict.fromkeys(_REQUIRED[table], ()) | _OPTIONAL, options)
        if absent := [field for field in _REQUIRED[table] if field not in grid]:
            raise grid.lacks(absent)
        columns = {field: grid[field].texts(str) for field in grid.fields}
    except (TableError, Unusable) as error:
        raise TableError(str(error) if name in str(error) else f"{name}: {error}") from None
    columns["where"] = [f"{name} row {row}" for row in grid.rows]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return rows, {field: grid[field].header for field in grid.fields}
