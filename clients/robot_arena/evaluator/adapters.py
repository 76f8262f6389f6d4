"""Loading the robot that a configuration names, and reporting its faults as its own."""

import contextlib
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from robot_arena.evaluator.config import Config
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.robot import Observation, Robot
from robot_arena.wire.config import ActionSpace

_SHIPPED = {
    "droid": "robot_arena.evaluator.droid:DroidRobot",
    "simulated": "robot_arena.evaluator.simulated.robot:SimulatedRobot",
}


def load_robot(config: Config, beside: Path) -> Robot:
    """An adapter's module may be installed, or lie in the folder `beside`."""
    path = _SHIPPED.get(config.robot.lower(), config.robot)
    if ":" not in path:
        raise EvaluationError(f"robot: must be droid, simulated or MODULE:CLASS, not {path!r}")
    if path not in _SHIPPED.values():
        sys.path.append(str(beside.resolve()))
    with _blamed(f"load from {config.robot}"):
        robot = pkgutil.resolve_name(path)(cameras=config.cameras, **config.robot_options)
    if not isinstance(robot, Robot):
        missing = [name for name in vars(Robot) if name[0] != "_" and not hasattr(robot, name)]
        raise EvaluationError(f"robot: {config.robot} has no method {', '.join(missing)}")
    return _Reporting(robot)


class _Reporting:
    def __init__(self, robot: Robot) -> None:
        self._robot = robot

    def observe(self) -> Observation:
        with _blamed("observe"):
            seen = self._robot.observe()
            for name, image in seen.images.items():
                if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
                    raise EvaluationError(
                        f"the robot's {name} image is {image.dtype} of shape {image.shape}, "
                        "not uint8 of shape (H, W, 3)"
                    )
            return seen

    def reset(self) -> None:
        with _blamed("reset"):
            self._robot.reset()

    def start(self, action_space: ActionSpace) -> None:
        with _blamed("start"):
            self._robot.start(action_space)

    def act(self, action: NDArray[np.float32]) -> None:
        with _blamed("act"):
            self._robot.act(action)

    def stop(self) -> None:
        with _blamed("stop"):
            self._robot.stop()

    def close(self) -> None:
        with _blamed("close"):
            self._robot.close()


@contextlib.contextmanager
def _blamed(verb: str) -> Iterator[None]:
    try:
        yield
    except EvaluationError:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise EvaluationError(
            f"the robot failed to {verb}: {type(error).__name__}: {error} "
            f"({Path(place.filename).name}, line {place.lineno})"
        ) from error
