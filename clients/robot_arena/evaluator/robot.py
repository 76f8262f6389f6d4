"""What the client asks of a robot."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robot_arena.wire.config import ActionSpace

Image = NDArray[np.uint8]


@dataclass(frozen=True, kw_only=True)
class Observation:
    images: Mapping[str, Image]
    """RGB, H x W x 3, of any size, under `left`, `right` and `wrist`. A stereo camera's second eye
    is `left_stereo` and so on."""
    joint_position: ArrayLike
    """7 values."""
    cartesian_position: ArrayLike
    """x, y, z, roll, pitch, yaw."""
    gripper_position: ArrayLike
    """1 value: 0 is open and 1 is closed."""


@runtime_checkable
class Robot(Protocol):
    """Made as `Adapter(cameras={name: id}, **robot_options)`, and called from one thread."""

    def observe(self) -> Observation: ...

    def reset(self) -> None:
        """Go to the starting pose, and return once there."""

    def start(self, action_space: ActionSpace) -> None:
        """A rollout begins, with actions in this space."""

    def act(self, action: NDArray[np.float32]) -> None:
        """Command one step of 1/15 s and return at once. The next one may be seconds away."""

    def stop(self) -> None:
        """Hold still. Called whenever a rollout ends, also by an error or Ctrl-C."""

    def close(self) -> None: ...
