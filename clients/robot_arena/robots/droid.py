"""The DROID platform, over `droid.robot_env.RobotEnv`. It has never been run on hardware."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_arena.foreign.errors import DriverError
from robot_arena.robots.gliding import PoseNotReached
from robot_arena.robots.interface import Abilities, Observation

_EYES = {"left": "", "right": "_stereo"}
# DROID's reset ignores a failed movement, and takes at most 4 s for a long one.
_RESETS = 3
_ARRIVED_RADIANS = 0.1


class DroidRobot:
    abilities = Abilities(platform="DROID")

    def __init__(self, cameras: Mapping[str, str], **options: Any) -> None:
        """`cameras` gives each camera's serial number. `options` go to RobotEnv."""
        if not any(cameras.values()):
            raise DriverError("cameras: a DROID station needs each camera's name and id")
        try:
            from droid.robot_env import RobotEnv
        except ImportError as error:
            raise DriverError(
                f"the droid package cannot be imported by {sys.executable} ({error}): set `python` "
                "to your DROID environment's, or `robot: simulated` to try without a robot"
            ) from None
        self._cameras, self._space = cameras, "joint_position"
        # One for every action space. Making another pauses and resets the arm, which would tell
        # the evaluator that this policy is of another kind.
        self._env = RobotEnv(action_space=self._space, gripper_action_space="position", **options)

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
        for _ in range(_RESETS):
            self._env.reset()
            joints = self._env.get_observation()["robot_state"]["joint_positions"]
            error = abs(np.subtract(joints, self._env.reset_joints))
            if error.max() <= _ARRIVED_RADIANS:
                return
        raise PoseNotReached(
            f"the arm did not arrive: joint {error.argmax() + 1} is {error.max():.2f} rad from "
            "the starting pose"
        )

    def start(self, action_space: str) -> None:
        self._space = action_space

    def act(self, action: Any) -> None:
        self._env.update_robot(action, action_space=self._space, gripper_action_space="position")

    def stop(self) -> None:
        """DROID turns every action into a position, where the arm then stays."""

    def close(self) -> None:
        self._env.close()
