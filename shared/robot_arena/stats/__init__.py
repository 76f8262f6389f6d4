"""Ranking and auditing: arrays in, results out."""

from robot_arena.stats.audit import Audit, Finding, audit
from robot_arena.stats.comparisons import TableError
from robot_arena.stats.engine import DEFAULT_METHOD, METHODS, rank
from robot_arena.stats.methods.task_options import TaskOptions
from robot_arena.stats.ranking import Ranking, Standing
from robot_arena.stats.tables import ReadOptions

__all__ = [
    "DEFAULT_METHOD",
    "METHODS",
    "Audit",
    "Finding",
    "Ranking",
    "ReadOptions",
    "Standing",
    "TableError",
    "TaskOptions",
    "audit",
    "rank",
]
