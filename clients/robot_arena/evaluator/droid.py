"""The DROID platform, over `droid.robot_env.RobotEnv`. It has never been run on hardware."""

import gc
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.robot import Observation
from robot_arena.wire.config import ActionSpace

_EYES = {"left": "", "right": "_stereo"}
_RELEASE_SECONDS = 0.2


class DroidRobot:
    def __init__(self, cameras: Mapping[str, str], **options: Any) -> None:
        """`cameras` gives each camera's serial number. `options` go to RobotEnv."""
        if not any(cameras.values()):
            raise EvaluationError("cameras: a DROID station needs each camera's name and id")
        try:
            from droid.robot_env import RobotEnv
        except ImportError as error:
            raise EvaluationError(
                f"the droid package cannot be imported ({error}): install it in this environment, "
                "or set `robot: simulated` to try the client without a robot"
            ) from None
        self._cameras = cameras
        self._open = partial(RobotEnv, gripper_action_space="position", **options)
        self._space: ActionSpace = "joint_position"
        self._env: Any = self._open(action_space=self._space)

    def observe(self) -> Observation:
        seen = self._env.get_observation()
        state, frames = seen["robot_state"], seen.get("image", {})
        return Observation(
            images={
                # The cameras give BGRA.
                name + suffix: frames[f"{serial}_{eye}"][..., 2::-1]
                for name, serial in self._cameras.items()
                for eye, suffix in _EYES.items()
                if f"{serial}_{eye}" in frames
            },
            joint_position=state["joint_positions"],
            cartesian_position=state["cartesian_position"],
            gripper_position=[state["gripper_position"]],
        )

    def reset(self) -> None:
        self._env.reset()

    def start(self, action_space: ActionSpace) -> None:
        # A RobotEnv keeps the action space that it was made with.
        if action_space != self._space:
            self.close()
            # Its cameras may stay taken until it is collected, as in the official client.
            gc.collect()
            time.sleep(_RELEASE_SECONDS)
            self._env, self._space = self._open(action_space=action_space), action_space

    def act(self, action: NDArray[np.float32]) -> None:
        self._env.step(action)

    def stop(self) -> None:
        """DROID turns every action into a position, where the arm then stays."""

    def close(self) -> None:
        if self._env is not None:
            self._env.close()
        self._env = None
