"""A table written back with a category beside each instruction."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from robot_arena.sheets.cells import CellError, Column
from robot_arena.sheets.fields import COMPARISON_FIELDS
from robot_arena.sheets.files import Table, read_grid
from robot_arena.sheets.options import ReadOptions


def with_categories(
    table: Table, category_of: Callable[[str], str], options: ReadOptions
) -> tuple[list[str], list[tuple[Any, ...]], list[str]]:
    """The headers, the rows and any warnings. Every other cell stays as it was."""
    grid = read_grid(table, {f: COMPARISON_FIELDS[f] for f in ("instruction", "category")}, options)
    instructions, warnings = grid["instruction"].texts(), []
    columns = {column: _cells(column) for column in grid.columns}
    categories = grid.get("category") or Column("category", (), grid.rows)
    columns[categories] = [text and category_of(text) for text in instructions]
    if "category" in grid:
        warnings.append("The table has a category column already; the output replaces its values.")
    if empty := instructions.count(""):
        warnings.append(f"Rows with no instruction, and so no category: {empty}.")
    return [column.header for column in columns], [*zip(*columns.values(), strict=True)], warnings


def _cells(column: Column) -> list[Any]:
    """Parquet's typed columns have nulls where other formats have empty text."""
    cells = column.cells
    cells = cells.astype(object).fillna("") if isinstance(cells, pd.Series) else cells
    return ["" if isinstance(cell, CellError) else cell for cell in cells]
