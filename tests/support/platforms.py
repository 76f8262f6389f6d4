"""A made-up arm of three joints, for tests of platforms that are not built in."""

import numpy as np

from robot_arena.wire.platforms import parse_platform
from robot_arena.wire.safety import chunk_in, limited

ARM_FILE = {
    "name": "arm",
    "rate": 30,
    "cameras": ["front", "hand"],
    "state": {"joint_position": 3},
    "actions": {"joint_position": {"low": [-90, -90, 0], "high": [90, 90, 100], "max_step": 20}},
}
ARM = parse_platform(ARM_FILE)
ARM_GREETING = {"action_space": "joint_position", "image_resolution": [6, 8]}


def arm_file(**limits):
    """The arm's description with other keys in its action space."""
    return ARM_FILE | {
        "actions": {"joint_position": ARM_FILE["actions"]["joint_position"] | limits}
    }


def arm_observation(position=(10, 20, 30), prompt="put the cup in the bowl"):
    images = {f"observation/{name}": np.zeros((6, 8, 3), np.uint8) for name in ARM.cameras}
    return {"prompt": prompt, "observation/joint_position": np.array(position, float), **images}


def hold_still(observation):
    return {"actions": np.tile(observation["observation/joint_position"], (4, 1))}


def checked_actions(reply, config, platform, observation=None):
    """What the relay gives the official client for this reply."""
    return limited(chunk_in(reply, config, platform), config, platform, observation or {})
