"""Reads tables as people keep them. Whatever cannot be read raises `TableError`.

The readers need pandas, which is slow to import, so they are loaded when first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.tables import TableError

if TYPE_CHECKING:
    from robot_arena.sheets.cells import clean_text
    from robot_arena.sheets.comparisons import read_comparisons, read_sessions
    from robot_arena.sheets.files import Table, read_grid

__all__ = [
    "ReadOptions", "Table", "TableError", "clean_text", "read_comparisons", "read_grid",
    "read_sessions",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    module = {"clean_text": "cells", "Table": "files", "read_grid": "files"}.get(
        name, "comparisons"
    )
    return getattr(import_module(f"{__name__}.{module}"), name)
