"""The control loop."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from robot_arena.evaluator.cameras import Cameras
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.policy import Policy
from robot_arena.evaluator.recording import CONTROL_HZ, recording
from robot_arena.evaluator.robot import Robot
from robot_arena.wire.api.policies import DEFAULT_PLATFORM
from robot_arena.wire.config import ActionSpace


@dataclass(frozen=True)
class Driver:
    config: Config
    robot: Robot
    cameras: Cameras
    # Off, a simulated robot runs as fast as it can.
    real_time: bool = True

    def roll_out(self, policy: Policy, task: str, folder: Path, stopped: Callable[[], bool]) -> int:
        """Record an episode in `folder`, and return its number of steps.

        `stopped` is asked just before each action. With no step taken, there is no episode.
        """
        space, steps = policy.config.action_space, 0
        chunk: deque[NDArray[np.float32]] = deque()
        with recording(folder) as episode:
            try:
                self.robot.start(space)
                began = due = time.monotonic()
                while steps < self.config.max_steps:
                    seen = self.robot.observe()
                    views = self.cameras.views(seen)
                    state = {
                        "joint_position": seen.joint_position,
                        "cartesian_position": seen.cartesian_position,
                        "gripper_position": np.atleast_1d(seen.gripper_position),
                    }
                    if not chunk:
                        request = {f"observation/{name}": value for name, value in state.items()}
                        images = self.cameras.for_policy(seen, policy.config)
                        chunk.extend(policy.infer({"prompt": task, **request, **images}))
                        due = time.monotonic()
                    if stopped():
                        break
                    action = self._shaped(chunk.popleft(), space)
                    self.robot.act(action.copy())
                    episode.add(views, action=action, seconds=time.monotonic() - began, **state)
                    steps += 1
                    # After a slow step the loop does not hurry to catch up.
                    due = max(due + 1 / CONTROL_HZ, time.monotonic())
                    if self.real_time:
                        time.sleep(max(due - time.monotonic(), 0))
            finally:
                self.robot.stop()
        return steps

    def _shaped(self, action: NDArray[np.float32], space: ActionSpace) -> NDArray[np.float32]:
        """DROID takes velocities within ±1, and its policies expect a gripper that is on or off."""
        if self.config.platform != DEFAULT_PLATFORM:
            return action
        shaped = np.clip(action, -1, 1) if space.endswith("velocity") else action.copy()
        shaped[-1] = action[-1] > 0.5
        return shaped
