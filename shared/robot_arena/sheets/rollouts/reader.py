"""From files in any layout to `Rollouts`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from robot_arena.sheets import limits
from robot_arena.sheets.fields import SIDE_FIELDS
from robot_arena.sheets.files import grids_of, read_content, read_grid
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.headers import listed, quoted
from robot_arena.sheets.layout import detect_rollouts, with_fields
from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.rollouts import sources
from robot_arena.sheets.rollouts.experiment import counted
from robot_arena.sheets.rollouts.exports import is_export, read_export
from robot_arena.sheets.rollouts.joining import joined
from robot_arena.sheets.rollouts.logs import Log, read_log
from robot_arena.sheets.rollouts.parts import Part, read_frame
from robot_arena.sheets.rollouts.rows import counted_rows
from robot_arena.sheets.rollouts.table import Rollouts
from robot_arena.sheets.tables import TableError

_FLAG_NAMES = {"success": "score", "progress": "score", "scene": "round", "trial": "episode"}


def read_rollouts(table: sources.Sources, options: ReadOptions = DEFAULTS) -> Rollouts:
    """A DataFrame, a dict of columns, or files. Raises `TableError` with what would settle it."""
    return counted(read_every_rollout(table, options))


def read_every_rollout(table: sources.Sources, options: ReadOptions) -> Rollouts:
    """With those that have no score, crashed or are replays."""
    given = {_FLAG_NAMES.get(k.lower(), k.lower()): v for k, v in options.column.items()}
    options, files = replace(options, column=given), sources.files_of(table)
    parts, warnings = [], []
    for name, file in files:
        try:
            grids, log = _grids(file, options)
            for title, grid in grids.items():
                if is_export(grid) and len(files) > 1:
                    raise TableError("An experiment's export cannot be joined with other files.")
                if is_export(grid):
                    return read_export(grid, options)
                labels = {f: title for f in given if given[f] == "sheet" and len(grids) > 1}
                told = {f: "" for f in given if f in labels or sources.PLACE.fullmatch(given[f])}
                scorer = {"score": log.score} if log and log.score else {}
                own = replace(options, column=scorer | given | told)
                labels |= {"policy": name} if name else {}
                is_named = "policy" in labels
                if len(grid := counted_rows(with_fields(grid, own), own)):
                    grid, layout = detect_rollouts(grid, own, 0 if log or is_named else len(files))
                    frame = read_frame(grid, layout, own)
                    if is_named and "policy" in frame and frame["policy"].nunique() > 1:
                        raise TableError(f"{grid.name} has several policies, and so no one name.")
                    path = sources.path_parts(file, log.usual_name if log else "")
                    parts.append(Part(grid, layout, frame, labels, path, is_named, bool(log)))
                warnings += grid.warnings
        except TableError as error:
            raise TableError(f"{file}: {error}" if len(files) > 1 else str(error)) from None
    if not (parts := [part for part in parts if len(part.frame)]):
        raise TableError(warnings[-1] if warnings else "The table has no rollouts.")
    limits.check("The table", rows=sum(len(part.frame) for part in parts))
    for header in options.by:
        if not any(part.grid.find(header) for part in parts):
            raise parts[0].grid.lacks([f"{quoted(header)} (--by)"])
    scorers = sorted({part.layout.columns["score"][0].name for part in parts if part.is_log})
    if "operator" in scorers and len(scorers) > 1:
        raise TableError(
            f"The logs are scored in different ways: {listed(scorers)}. Judge them all, or name"
            " one scorer that they share with --column score=NAME."
        )
    sources.label_by_path(parts, given)
    return joined(sources.without_shards(parts, warnings), options, warnings)


def _grids(file: Any, options: ReadOptions) -> tuple[dict[str, Grid], Log | None]:
    """A file's tables. Only a workbook may have several, and then each has its sheet's title."""
    if not isinstance(file, Path):
        return {"": read_grid(file, {})}, None
    content = read_content(file, options)
    if isinstance(content, list) and (log := read_log(content, file.name)):
        return {"": log.grid}, log
    grids = grids_of(content, file.name, SIDE_FIELDS, replace(options, column={}))
    if len(grids) > 1 and "sheet" not in options.column.values():
        raise TableError(
            f"Several sheets have a table. Choose one of {listed(grids)} with --sheet. If each is"
            " one policy's, add --column policy=sheet; if one task's, --column task=sheet."
        )
    return grids, None
