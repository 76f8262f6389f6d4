"""A simulator that costs almost nothing, so that what is timed is the arena."""

import numpy as np

from robot_arena.evaluator import Observation

STEPS = 40
GREETING = {"action_space": "position", "image_resolution": [64, 64]}
REPLY = {"actions": [[0.5, 0.0]] * 10}


class Toy:
    real_time = False

    def __init__(self, cameras=()):
        self.position, self.steps, self.seed = np.zeros(2), 0, 0
        self.picture = np.zeros((64, 64, 3), np.uint8)

    def describe_platform(self):
        limits = {"low": [-1, -1], "high": [1, 1], "max_step": 1}
        parts = {"state": {"position": 2}, "actions": {"position": limits}}
        return {"name": "toy", "rate": 20, "cameras": ["front"], **parts}

    def set_scene(self, task, seed):
        blocks = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
        self.picture, self.seed, self.steps = blocks.repeat(8, 0).repeat(8, 1), seed, 0

    def observe(self):
        picture = np.roll(self.picture, self.steps, axis=1)
        return Observation(images={"front": picture}, position=self.position)

    def act(self, action):
        self.position, self.steps = action, self.steps + 1

    def progress(self):
        """The same for every policy, so that none is dropped."""
        return self.seed % 10 / 10

    def reset(self):
        self.position, self.steps = np.zeros(2), 0

    def start(self, action_space):
        pass

    def stop(self):
        pass

    def close(self):
        pass
