"""LeRobot's real `lekiwi_client`, against a host on loopback that speaks as LeRobot's does."""

import contextlib
import io
import json
import threading

import numpy as np
import PIL.Image
import pytest
import zmq

from robot_arena.evaluator.config import Config
from robot_arena.evaluator.driver import Driver
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.rig import Rig
from tests.robots.servos import JOINTS
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

LIMITS = {f"arm_{joint}.pos": [-90, 90] for joint in JOINTS[:5]}
LIMITS |= {"x.vel": [-0.3, 0.3], "y.vel": [-0.3, 0.3], "theta.vel": [-90, 90]}


class Host(contextlib.ExitStack):
    """Its robot is at each target at once."""

    def __init__(self):
        super().__init__()
        self.state, self.sending = dict.fromkeys([*LIMITS, "arm_gripper.pos"], 0.0), True
        context = zmq.Context()
        self.callback(context.destroy, 0)
        self._commands, self._observations = context.socket(zmq.PULL), context.socket(zmq.PUSH)
        self.ports = {
            "port_zmq_cmd": self._commands.bind_to_random_port("tcp://127.0.0.1"),
            "port_zmq_observations": self._observations.bind_to_random_port("tcp://127.0.0.1"),
        }
        self._ended, thread = threading.Event(), threading.Thread(target=self._run)
        thread.start()
        self.callback(thread.join)
        self.callback(self._ended.set)

    def _run(self):
        PIL.Image.new("RGB", (64, 48), "grey").save(picture := io.BytesIO(), "jpeg")
        while not self._ended.wait(0.01):
            while self._commands.poll(0):
                self.state = self._commands.recv_json()
            header = json.dumps({"_cams": ["front"], **self.state}).encode()
            if self.sending and self._observations.poll(0, zmq.POLLOUT):
                self._observations.send_multipart([header, picture.getvalue()])


def test_the_client_drives_and_stops_the_base_and_notices_a_silent_host(tmp_path, lerobot_python):
    with Host() as host:
        robot = {"type": "lekiwi_client", "remote_ip": "127.0.0.1", **host.ports}
        config = Config(
            folder=tmp_path,
            robot=robot | {"calibration_dir": str(tmp_path)},
            robot_options={"limits": LIMITS, "units": "deg"},
            python=lerobot_python,
        )
        with contextlib.closing(Driver.load(config)) as driver:
            rig = Rig(config, driver, lambda name, own: own)
            rig.connect()
            rig.reset()
            assert rig.frames["front"].shape == (48, 64, 3)

            driver.start("action")
            driver.act(np.float32([80, 0, 0, 0, 0, 0, 0.25, 0, 0]))
            wait_for(lambda: rig.observe()[1]["state"][[0, 6]].tolist() == [18, 0.25])
            rig.hold()
            wait_for(lambda: rig.observe()[1]["state"][[0, 6]].tolist() == [18, 0])
            driver.stop()
            rig.reset()
            assert host.state["arm_shoulder_pan.pos"] == pytest.approx(0, abs=1)

            host.sending = False
            with pytest.raises(EvaluationError, match="LeKiwi's host has stopped"):
                wait_for(lambda: not rig.observe())
