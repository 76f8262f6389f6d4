"""An arena's experiments, boards and sessions, for scripts and notebooks."""

import importlib
from typing import TYPE_CHECKING, Any

from robot_arena.wire.errors import ArenaError

if TYPE_CHECKING:
    from robot_arena.client.arena import Arena
    from robot_arena.client.loop import Rollout, run_experiment

__all__ = ["Arena", "ArenaError", "Rollout", "run_experiment"]

# Loaded on first use: a robot's loop needs no pandas, and a notebook no video encoder.
_MODULES = {"Arena": "arena", "Rollout": "loop", "run_experiment": "loop"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
