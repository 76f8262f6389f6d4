"""Reads tables as people keep them. Whatever cannot be read raises `TableError`."""

from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.tables import TableError

__all__ = ["ReadOptions", "TableError"]
