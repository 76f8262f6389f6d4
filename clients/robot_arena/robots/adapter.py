"""A robot behind methods that take and return plain data, in the station's process or a child."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from robot_arena.foreign.errors import DriverError, explained
from robot_arena.foreign.imports import resolve
from robot_arena.robots.gliding import PoseNotReached
from robot_arena.robots.interface import ABILITY_METHODS, REQUIRED_METHODS, Abilities

SILENCE_SECONDS = 2


class Adapter:
    def __init__(self, make: Callable[..., Any], name: str, kind: object) -> None:
        """`kind` shows what the robot will be able to do: usually it is the class `make`."""
        self._make, self._name, self._can = make, name, Abilities.of(kind)
        self._robot: Any = None
        self._moving = self._abandoned = False

    @classmethod
    def load(cls, path: str, folders: list[str]) -> Adapter:
        """Imports `MODULE:CLASS`, which may lie in `folders`. It does not touch the robot."""
        sys.path += [folder for folder in folders if folder not in sys.path]
        with explained(f"the robot failed to load from {path}"):
            make = resolve(path)
        return cls(make, path, make)

    @property
    def silence_seconds(self) -> float | None:
        """How long the station may be silent before it counts as hung."""
        return SILENCE_SECONDS if self._moving and self._can.real_time else None

    def on_silence(self) -> None:
        self._abandoned = True
        self.stop()

    def abilities(self) -> Abilities:
        return self._can

    def episode_steps(self) -> int | None:
        steps = getattr(self._robot, "episode_steps", None)
        return int(steps) if steps else None

    def connect(self, cameras: dict[str, str], options: dict[str, Any]) -> None:
        """Makes the robot."""
        with explained(f"the robot failed to load from {self._name}"):
            robot = self._make(cameras=cameras, **options)
        can = Abilities.of(robot)
        declared = [method for name, method in ABILITY_METHODS.items() if getattr(can, name)]
        missing = [name for name in (*REQUIRED_METHODS, *declared) if not hasattr(robot, name)]
        if missing:
            raise DriverError(f"robot: {self._name} has no method {', '.join(missing)}")
        self._robot, self._can = robot, can

    def observe(self, cameras: Collection[str] | None) -> tuple[dict[str, Any], dict[str, Any]]:
        """Copies of these cameras' images, or of all, and of the state."""
        with explained("the robot failed to observe"):
            seen = self._robot.observe(*([cameras] if self._can.selects_cameras else []))
            images = {
                name: _copied_image(name, image)
                for name, image in seen.images.items()
                if cameras is None or name in cameras
            }
            return images, {
                name: np.array(values, np.float64, ndmin=1) for name, values in seen.state.items()
            }

    def move(self, method: str) -> str | None:
        """Runs `reset` or `park`. Returns why the arm did not arrive, if it did not."""
        # Left set if the movement is broken off, so that `close` stops the robot.
        self._moving, problem = True, None
        try:
            with explained(f"the robot failed to {method}"):
                getattr(self._robot, method)()
        except PoseNotReached as error:
            problem = str(error)
        self._moving = False
        return problem

    def start(self, action_space: str) -> None:
        self._moving, self._abandoned = True, False
        with explained("the robot failed to start"):
            self._robot.start(action_space)

    def act(self, action: Any) -> bool:
        """Returns whether the robot says that the episode is over."""
        if self._abandoned:
            raise DriverError(
                f"the driver stopped the robot, as the client was silent for {SILENCE_SECONDS} s"
            )
        with explained("the robot failed to act"):
            self._robot.act(action)
            return self._episode_over()

    def hold(self) -> bool:
        """Returns whether the robot says that the episode is over."""
        if self._abandoned or not self._can.holds:
            return False
        with explained("the robot failed to hold still"):
            self._robot.hold()
            return self._episode_over()

    def keep_alive(self) -> None:
        """Any call shows that the station has not hung."""

    def stop(self) -> None:
        self._moving = False
        with explained("the robot failed to stop"):
            self._robot.stop()

    def set_scene(self, task: str, seed: int, conditions: dict[str, str]) -> None:
        with explained("the robot failed to set the scene"):
            takes_them = "conditions" in inspect.signature(self._robot.set_scene).parameters
            self._robot.set_scene(task, seed, **({"conditions": conditions} if takes_them else {}))

    def progress(self) -> float:
        with explained("the robot failed to give its progress"):
            progress = float(self._robot.progress())
        if not 0 <= progress <= 1:
            raise DriverError(f"the robot's progress is {progress:g}, not a number from 0 to 1")
        return progress

    def describe_platform(self) -> Any:
        with explained("the robot failed to describe its platform"):
            return self._robot.describe_platform()

    def close(self) -> None:
        if self._robot is None:
            return
        try:
            if self._moving:
                self.stop()
        finally:
            robot, self._robot = self._robot, None
            with explained("the robot failed to close"):
                robot.close()

    def _episode_over(self) -> bool:
        return self._can.ends_episodes and bool(self._robot.episode_over())


def _copied_image(name: str, image: Any) -> Any:
    """A driver may fill the same buffer again while the video's encoder still needs it."""
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise DriverError(
            f"the robot's {name} image is {image.dtype} of shape {image.shape}, "
            "not uint8 of shape (H, W, 3)"
        )
    if image.strides[1:] == (3, 1):
        return image.copy()
    # Several times faster than copy() on a view such as `bgra[..., 2::-1]`.
    return np.stack([image[..., colour] for colour in range(3)], axis=-1)
