"""A lab's own robot class, which writes its calls to a file."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from robot_arena.evaluator import Abilities, Observation


class Arm:
    def __init__(self, cameras, log, fault=None, shapes=None, observing=0):
        self.log, self.fault = Path(log).open("a", buffering=1), fault  # noqa: SIM115
        self.cameras, self.observing, self.rollouts = cameras or ["left", "wrist"], observing, 0
        droid = {"joint_position": 7, "cartesian_position": 6, "gripper_position": 1}
        self.state = {name: np.zeros(size) for name, size in (shapes or droid).items()}
        print("a driver's chatter")

    def observe(self):
        time.sleep(self.observing)
        images = {name: np.full((48, 64, 3), 200, np.uint8) for name in self.cameras}
        return Observation(images=images, **self.state)

    def reset(self):
        self.log.write("reset\n")
        if self.fault == "slow reset":
            time.sleep(60)

    def start(self, action_space):
        self.rollouts += 1

    def act(self, action):
        self.log.write("act\n")
        if self.fault == "crashes" and self.rollouts == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "hangs":
            time.sleep(60)

    def stop(self):
        self.log.write("stop\n")

    def close(self):
        self.log.write("close\n")


class FallingArm(Arm):
    abilities = Abilities(limp_on_connect=True)
