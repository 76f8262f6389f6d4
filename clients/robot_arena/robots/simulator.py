"""What the drivers of simulators share."""

from __future__ import annotations

import os
import sys
from typing import Any

from robot_arena.foreign.imports import require
from robot_arena.robots.interface import Abilities, Robot


class Simulator(Robot):
    abilities = Abilities(
        sets_scene=True,
        scores_itself=True,
        ends_episodes=True,
        holds=True,
        selects_cameras=True,
        real_time=False,
    )
    _env: Any = None

    def close(self) -> None:
        if self._env is not None:
            self._env.close()
        self._env = None


def import_simulator(module: str) -> Any:
    """Imports it, set to render without a screen if there is none."""
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "egl")
    # Jobs fill the cores already, and threads only slow a simulator's small matrices.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    return require(module)
