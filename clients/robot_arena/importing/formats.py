"""Telling which format a path holds."""

from pathlib import Path

from robot_arena.importing.data_set import INDEX, SESSIONS, Track, read_data_set
from robot_arena.importing.drafts import Source
from robot_arena.importing.dump import read_dump, tables_in
from robot_arena.importing.table import read_table
from robot_arena.importing.tally import Tally
from robot_arena.sheets import ReadOptions, TableError


def read_source(path: Path, options: ReadOptions, tally: Tally, track: Track = iter) -> Source:
    if not path.exists():
        raise TableError(f"{path} does not exist.")
    beside = tables_in(path.parent) if path.is_file() else {}
    is_dump = path in beside and {"sessions", "episodes"} <= set(beside.values())
    if is_dump or path.name in (INDEX, SESSIONS):
        path = path.parent
    elif not path.is_dir():
        return read_table(path, options, tally)
    if options.column or options.preference_codes:
        raise TableError("--column and --preference-codes are for a table, not for a folder.")
    # In Hugging Face's cache, a data set's folder holds a snapshot for each revision.
    if (path / "blobs").is_dir() and (snapshots := sorted(path.glob("snapshots/*/"))):
        if len(snapshots) > 1:
            raise TableError(f"{path} holds several revisions. Name one, such as {snapshots[0]}.")
        if snapshots[0].resolve().parent != path.resolve() / "snapshots":
            raise TableError(f"{snapshots[0]} is a link that leads out of the folder.")
        path = snapshots[0]
    if (path / SESSIONS).exists() and not is_dump:
        return read_data_set(path, options, tally, track)
    if tables_in(path):
        return read_dump(path, options, tally)
    raise TableError(
        f"{path} holds neither a table dump (sessions.csv and episodes.csv) nor the public data"
        f" set ({SESSIONS}/). For a saved reply or a comparisons table, name the file itself."
    )
