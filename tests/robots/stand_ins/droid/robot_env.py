"""Takes, asserts and returns what DROID's RobotEnv does, and logs what would move the arm."""

import json
import os
import sys
from pathlib import Path

import numpy as np

SPACES = ("cartesian_position", "joint_position", "cartesian_velocity", "joint_velocity")


def log(*event):
    with Path(os.environ["DROID_LOG"]).open("a") as file:
        print(json.dumps(event), file=file)


class RobotEnv:
    def __init__(self, action_space="cartesian_velocity", gripper_action_space=None, do_reset=True):
        assert action_space in SPACES and gripper_action_space == "position"
        self.reset_joints = np.full(7, float(os.environ.get("DROID_RESET_JOINTS", "0.1")))
        log("made", "{}.{}".format(*sys.version_info))
        if do_reset:
            self.reset()

    def get_observation(self):
        blue = np.full((72, 128, 4), (200, 10, 20, 255), np.uint8)
        state = {"joint_positions": [0.1] * 7, "cartesian_position": [0.2] * 6}
        return {
            "image": {f"{serial}_{eye}": blue for serial in (11, 33) for eye in ("left", "right")},
            "robot_state": dict(state, gripper_position=0.0),
        }

    def update_robot(self, action, action_space="cartesian_velocity", gripper_action_space=None):
        assert action_space in SPACES and gripper_action_space == "position"
        assert len(action) == (7 if "cartesian" in action_space else 8)
        assert "velocity" not in action_space or (action.max() <= 1 and action.min() >= -1)
        log(action_space, action.tolist())

    def reset(self):
        log("reset")

    def close(self):
        log("close")
