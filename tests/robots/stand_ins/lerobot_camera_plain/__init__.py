"""A LeRobot plugin: a camera that sees one colour."""

from dataclasses import dataclass

import numpy as np
from lerobot.cameras import CameraConfig
from lerobot.motors.motors_bus import SerialMotorsBus

# In milliseconds. On a busy computer, imitation servos answer far later than real ones.
SerialMotorsBus.default_timeout = 5000


@CameraConfig.register_subclass("plain")
@dataclass
class PlainCameraConfig(CameraConfig):
    pass


class PlainCamera:
    def __init__(self, config):
        self.height, self.width, self.is_connected = config.height, config.width, False

    def connect(self):
        self.is_connected = True

    def read_latest(self):
        return np.full((self.height, self.width, 3), (200, 30, 10), np.uint8)

    # As LeRobot 0.4.4 calls it.
    async_read = read_latest

    def disconnect(self):
        self.is_connected = False
