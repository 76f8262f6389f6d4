"""Reads tables as people keep them. Whatever cannot be read raises `TableError`."""

from robot_arena.stats.comparisons import TableError
from robot_arena.stats.tables.cells import clean_text
from robot_arena.stats.tables.dates import parse_dates
from robot_arena.stats.tables.files import read_frame, with_original_headers
from robot_arena.stats.tables.options import ReadOptions
from robot_arena.stats.tables.progress import parse_progress
from robot_arena.stats.tables.reader import Table, read_comparisons, read_sessions

__all__ = [
    "ReadOptions",
    "Table",
    "TableError",
    "clean_text",
    "parse_dates",
    "parse_progress",
    "read_comparisons",
    "read_frame",
    "read_sessions",
    "with_original_headers",
]
