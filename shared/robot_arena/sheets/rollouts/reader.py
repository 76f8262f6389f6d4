"""From files in any layout to `Rollouts`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from robot_arena.sheets.files import grid_of, read_content, read_grid
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.headers import listed, quoted
from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.rollouts.exports import is_export, read_export, settings_of
from robot_arena.sheets.rollouts.fields import FIELDS, SIDE_FIELDS, name_beside
from robot_arena.sheets.rollouts.joining import joined
from robot_arena.sheets.rollouts.layout import Kind, Layout, detect, with_fields
from robot_arena.sheets.rollouts.logs import Log, read_log
from robot_arena.sheets.rollouts.parts import read_part
from robot_arena.sheets.rollouts.rows import counted_rows
from robot_arena.sheets.rollouts.sources import (
    PLACE,
    Part,
    Sources,
    files_of,
    label_by_path,
    path_parts,
)
from robot_arena.sheets.rollouts.table import Rollouts
from robot_arena.sheets.tables import SeveralSheetsError, TableError

_FIELDS = {**SIDE_FIELDS, **FIELDS}
_FLAG_NAMES = {"success": "score", "progress": "score", "scene": "round", "trial": "episode"}


def read_rollouts(table: Sources, options: ReadOptions = DEFAULTS) -> Rollouts:
    given = {_FLAG_NAMES.get(k.lower(), k.lower()): v for k, v in options.column.items()}
    options = replace(options, column=given)
    files, parts, warnings, scorers = files_of(table), [], [], set()
    places: dict[str, str] = {}
    for name, file in files:
        try:
            for title, grid, log in _grids(file, options):
                if is_export(grid):
                    if len(files) > 1:
                        raise TableError(
                            "An experiment's export cannot be joined with other files."
                        )
                    return read_export(grid, options)
                own = {f: h for f, h in given.items() if PLACE.fullmatch(h) and not grid.find(h)}
                places |= {field: header for field, header in own.items() if header != "sheet"}
                labels = {field: title for field, header in own.items() if header == "sheet"}
                labels |= {"policy": name} if name else {}
                column = given | dict.fromkeys(own, "")
                if log and log.score and "score" not in given:
                    column["score"] = log.score
                    scorers.add(log.score)
                count = 0 if log or "policy" in labels else len(files)
                if part := _read(grid, replace(options, column=column), labels, count):
                    part.path = path_parts(file, log.usual_name if log else "") if title else ("",)
                    part.tool = log.tool if log else None
                    parts.append(part)
                warnings += grid.warnings
        except TableError as error:
            raise TableError(f"{file}: {error}" if len(files) > 1 else str(error)) from None
    if not parts:
        raise TableError(warnings[-1])
    if "operator" in scorers and len(scorers) > 1:
        raise TableError(
            f"The logs are scored in different ways: {listed(sorted(scorers))}. Judge them all, or"
            " name one scorer that they share with --column score=NAME."
        )
    label_by_path(parts, places)
    rollouts = joined(parts, options, warnings)
    return replace(rollouts, settings=settings_of(parts[0].grid)) if len(parts) == 1 else rollouts


def _grids(file: Any, options: ReadOptions) -> Iterator[tuple[str, Grid, Log | None]]:
    """A file's tables, each with its title. Only a workbook may have several."""
    if not isinstance(file, Path):
        yield "", read_grid(file, {}, replace(options, column={})), None
        return
    content = read_content(file, options)
    is_document = isinstance(content, list) and len(content) == 1
    log = read_log(content[0][1], file.name) if is_document else None  # type: ignore[index]
    options, headers = replace(options, column={}), options.column.values()
    try:
        yield file.stem, log.grid if log else grid_of(content, file.name, _FIELDS, options), log
    except SeveralSheetsError as several:
        if "sheet" not in headers:
            raise TableError(
                f"{several} If each is one policy's, add --column policy=sheet; if one task's,"
                " --column task=sheet."
            ) from None
        for title in several.titles:
            name = f"{file.name}, sheet {quoted(title)}"
            yield title, grid_of(content, name, _FIELDS, replace(options, sheet=title)), None


def _read(grid: Grid, options: ReadOptions, labels: dict[str, str], files: int) -> Part | None:
    """None if --where leaves no row."""
    measure = options.column.get("score")
    if (
        measure
        and not grid.find(measure)
        and any(name_beside(c.name, measure) for c in grid.columns)
    ):
        options = replace(options, column={**options.column, "score": ""})
    else:
        measure = None
    if not len(grid := counted_rows(with_fields(grid, options), options)):
        return None
    grid, layout = detect(grid, options, measure, files)
    frame = read_part(grid, layout, options)
    if "policy" in labels and "policy" in frame and frame["policy"].nunique() > 1:
        raise TableError(f"{grid.name} has several policies, so it cannot be given one name.")
    for field, name in labels.items():
        frame["suite" if field == "task" and field in frame else field] = name
    return Part(grid, frame, _read_as(layout), (), is_named="policy" in labels)


def _read_as(layout: Layout) -> dict[str, Any]:
    columns = {"score": list(dict.fromkeys(layout.scores.values())), **layout.columns}
    totals = "totals" if layout.kind is Kind.ROLLOUTS else f"totals, {layout.kind}"
    return {
        "layout": str(layout.kind) if layout.cells == "scores" else totals,
        "columns": {field: [column.name for column in each] for field, each in columns.items()},
    }
