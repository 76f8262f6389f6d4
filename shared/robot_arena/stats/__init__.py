"""Comparing, ranking and auditing: arrays in, results out.

Each name is loaded when it is first used, so that a broker which only assigns rounds, or a command
which only prints a result, does not wait for pandas and SciPy.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from robot_arena.sheets import ReadOptions, TableError

if TYPE_CHECKING:
    from robot_arena.stats.audit import Audit, Finding, audit
    from robot_arena.stats.comparing.answer import CompareResult
    from robot_arena.stats.comparing.planning import Plan, plan
    from robot_arena.stats.comparing.sheet import compare
    from robot_arena.stats.ranking.engine import DEFAULT_METHOD, METHODS, rank
    from robot_arena.stats.ranking.methods.task_options import TaskOptions
    from robot_arena.stats.ranking.result import Ranking, Standing

__all__ = [
    "DEFAULT_METHOD", "METHODS", "Audit", "CompareResult", "Finding", "Plan", "Ranking",
    "ReadOptions", "Standing", "TableError", "TaskOptions", "audit", "compare", "plan", "rank",
]  # fmt: skip

_MODULES = {
    "audit": ("Audit", "Finding", "audit"),
    "comparing.answer": ("CompareResult",),
    "comparing.planning": ("Plan", "plan"),
    "comparing.sheet": ("compare",),
    "ranking.engine": ("DEFAULT_METHOD", "METHODS", "rank"),
    "ranking.methods.task_options": ("TaskOptions",),
    "ranking.result": ("Ranking", "Standing"),
}


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the subpackage `audit` must not hide the function of that name.
        if not (name == "audit" and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
