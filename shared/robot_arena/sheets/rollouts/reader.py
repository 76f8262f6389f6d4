"""From files in any layout to `Rollouts`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from robot_arena.sheets import limits
from robot_arena.sheets.files import grid_of, read_content, read_grid
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.headers import listed, quoted
from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.rollouts.exports import is_export, read_export, settings_of
from robot_arena.sheets.rollouts.fields import FIELDS, SIDE_FIELDS
from robot_arena.sheets.rollouts.joining import joined
from robot_arena.sheets.rollouts.layout import detect, with_fields
from robot_arena.sheets.rollouts.logs import Log, read_log
from robot_arena.sheets.rollouts.parts import Part, read_frame
from robot_arena.sheets.rollouts.rows import counted_rows
from robot_arena.sheets.rollouts.sources import (
    PLACE,
    Sources,
    files_of,
    label_by_path,
    path_parts,
    without_shards,
)
from robot_arena.sheets.rollouts.table import Rollouts
from robot_arena.sheets.tables import SeveralSheetsError, TableError

__all__ = ["Sources", "read_rollouts"]

_FIELDS = {**SIDE_FIELDS, **FIELDS}
_FLAG_NAMES = {"success": "score", "progress": "score", "scene": "round", "trial": "episode"}


def read_rollouts(table: Sources, options: ReadOptions = DEFAULTS) -> Rollouts:
    """A DataFrame, a dict of columns, or files. Raises `TableError` with what would settle it."""
    given = {_FLAG_NAMES.get(k.lower(), k.lower()): v for k, v in options.column.items()}
    options, files = replace(options, column=given), files_of(table)
    parts, warnings = [], []
    for name, file in files:
        try:
            for title, grid, log in _grids(file, options):
                if is_export(grid) and len(files) > 1:
                    raise TableError("An experiment's export cannot be joined with other files.")
                if is_export(grid):
                    return read_export(grid, options)
                labels = {field: title for field in given if given[field] == "sheet" and title}
                labels |= {"policy": name} if name else {}
                if part := _read(grid, log, options, labels, len(files)):
                    if isinstance(file, Path):
                        part.path = path_parts(file, log.usual_name if log else "")
                    parts.append(part)
                warnings += grid.warnings
        except TableError as error:
            raise TableError(f"{file}: {error}" if len(files) > 1 else str(error)) from None
    if not parts:
        raise TableError(warnings[-1] if warnings else "The table has no rollouts.")
    limits.check_rows(sum(len(part.frame) for part in parts), "The table")
    for header in options.by:
        if not any(part.grid.find(header) for part in parts):
            raise parts[0].grid.lacks([f"{quoted(header)} (--by)"])
    scorers = sorted({part.layout.columns["score"][0].name for part in parts if part.tool})
    if "operator" in scorers and len(scorers) > 1:
        raise TableError(
            f"The logs are scored in different ways: {listed(scorers)}. Judge them all, or name"
            " one scorer that they share with --column score=NAME."
        )
    label_by_path(parts, given)
    for part in parts:
        if "task" in part.labels and "task" in part.frame:
            part.labels["suite"] = part.labels.pop("task")
    rollouts = joined(without_shards(parts, warnings), options, warnings)
    return replace(rollouts, settings=settings_of(parts[0].grid) if len(parts) == 1 else {})


def _grids(file: Any, options: ReadOptions) -> Iterator[tuple[str, Grid, Log | None]]:
    """A file's tables. Only a workbook may have several, and then each has its sheet's title."""
    headers, options = options.column.values(), replace(options, column={})
    if not isinstance(file, Path):
        yield "", read_grid(file, {}, options), None
        return
    content = read_content(file, options)
    log = read_log(content, file.name) if isinstance(content, list) else None
    try:
        yield "", log.grid if log else grid_of(content, file.name, _FIELDS, options), log
    except SeveralSheetsError as several:
        if "sheet" not in headers:
            raise TableError(
                f"{several} If each is one policy's, add --column policy=sheet; if one task's,"
                " --column task=sheet."
            ) from None
        for title in several.titles:
            name = f"{file.name}, sheet {quoted(title)}"
            yield title, grid_of(content, name, _FIELDS, replace(options, sheet=title)), None


def _read(
    grid: Grid, log: Log | None, options: ReadOptions, labels: dict[str, str], files: int
) -> Part | None:
    """None if --where leaves no row."""
    column = {"score": log.score} if log and log.score else {}
    for field, header in options.column.items():
        is_place = PLACE.fullmatch(header) or (header == "sheet" and field in labels)
        column[field] = "" if is_place else header
    options = replace(options, column=column)
    if not len(grid := counted_rows(with_fields(grid, options), options)):
        return None
    is_named = "policy" in labels
    grid, layout = detect(grid, options, 0 if log or is_named else files)
    frame = read_frame(grid, layout, options)
    if is_named and "policy" in frame and frame["policy"].nunique() > 1:
        raise TableError(f"{grid.name} has several policies, so it cannot be given one name.")
    part = Part(grid, layout, frame, labels, is_named, tool=log.tool if log else None)
    return part if len(frame) else None
