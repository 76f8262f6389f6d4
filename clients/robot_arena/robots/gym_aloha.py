"""gym-aloha as the ALOHA platform."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from robot_arena.robots.gymnasium import GymnasiumRobot
from robot_arena.robots.interface import Observation


class GymAloha(GymnasiumRobot):
    """Its one camera, `top`, is ALOHA's `cam_high`, as in openpi."""

    abilities = GymnasiumRobot.abilities._replace(describes_platform=False, platform="ALOHA")

    def __init__(self, cameras: Mapping[str, str], **options: Any) -> None:
        options["options"] = {**options.get("options", {}), "obs_type": "pixels_agent_pos"}
        super().__init__(cameras, velocities=[], **options)

    def observe(self, cameras: Collection[str] | None = None) -> Observation:
        wanted = cameras is None or "cam_high" in cameras
        images = {"cam_high": self._env.render()} if wanted else {}
        return Observation(images=images, joint_position=self._seen["agent_pos"])

    def _make(self) -> Any:
        env = super()._make()
        # It would render three cameras at every step, and pass on one.
        task, blank = env.unwrapped._env.task, np.zeros((480, 640, 3), np.uint8)
        task.get_observation = lambda physics: {
            "qpos": task.get_qpos(physics),
            "images": {"top": blank},
        }
        return env
