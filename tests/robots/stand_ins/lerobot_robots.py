"""Runs our driver on LeRobot's own robot classes, with imitation hardware. Prints JSON."""

import functools
import inspect
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from lerobot.utils import import_utils

# The buses' packages are not installed.
import_utils.require_package = lambda *_, **__: None

from lerobot import robots  # noqa: E402
from lerobot.motors import MotorCalibration  # noqa: E402
from lerobot.robots.yam_follower import yam_follower  # noqa: E402

from robot_arena.foreign.errors import DriverError  # noqa: E402
from robot_arena.robots.lerobot import LeRobot  # noqa: E402
from robot_arena.robots.lerobot_joints import parts  # noqa: E402

FOLDER = Path(sys.argv[1])
ARM, YAM = {"port": "none"}, {"port": "none", "gravity_compensation": False}
OPEN_ARM = {"port": "none", "side": "left"}
BASE = {"x.vel": [-0.3, 0.3], "y.vel": [-0.3, 0.3], "theta.vel": [-90, 90]}
make_real = robots.make_robot_from_config


def pair(arm):
    return {"left_arm_config": arm, "right_arm_config": {**arm, "port": "other"}}


CONFIGS = {
    "bi_openarm_follower": pair(OPEN_ARM),
    "bi_rebot_b601_follower": pair(ARM),
    "bi_so_follower": pair(ARM),
    "bi_yam_follower": pair(YAM),
    "earthrover_mini_plus": {},
    "hope_jr_hand": {**ARM, "side": "left"},
    "lekiwi": {"cameras": {}},
    "lekiwi_client": {"remote_ip": "127.0.0.1", "cameras": {}},
    "openarm_follower": OPEN_ARM,
    "yam_follower": YAM,
}


def make_unplugged(config):
    """The real class, but for the four calls that reach hardware."""
    robot = make_real(config)
    for _, part in parts(robot):
        for motor in getattr(getattr(part, "bus", None), "motors", ()):
            part.calibration[motor] = MotorCalibration(1, 0, 0, 1024, 3072)
            part.bus.calibration = part.calibration
    kind = type(robot)
    robot.__class__ = type(kind.__name__, (kind,), {"is_calibrated": True})
    robot.sent = [{n: 0.0 for n, kind in robot.observation_features.items() if kind is float}]
    signature = inspect.signature(robot.connect)
    robot.connect = functools.wraps(robot.connect)(lambda **given: signature.bind(**given))
    robot.get_observation = lambda: {**robot.sent[0], **robot.sent[-1]}
    robot.send_action = robot.sent.append
    pictures = [n for n, kind in robot.observation_features.items() if isinstance(kind, tuple)]
    robot.sent[0].update(dict.fromkeys(pictures, np.zeros((2, 2, 3), np.uint8)))
    return robot


def drive(kind, config=None, **options):
    config = {"type": kind, "calibration_dir": str(FOLDER), **(config or CONFIGS.get(kind, ARM))}
    return LeRobot({}, config, str(FOLDER / "rest-pose.json"), **options)


def outcome(*arguments, **options):
    try:
        driver = drive(*arguments, **options)
    except DriverError as error:
        return str(error)
    driver.close()
    return {"platform": driver.describe_platform(), "limp": driver.abilities.limp_on_exit}


def base_velocities():
    """The base's speed after an action, after a wait, and after a stop."""
    driver, speeds = drive("lekiwi", limits=BASE), []
    for step in (lambda: None, driver.hold, driver.stop):
        driver.act(np.array([5, 0, 0, 0, 0, 5, 0.2, 0, 0]))
        step()
        speeds.append([driver._robot.sent[-1][n] for n in ("arm_shoulder_pan.pos", "x.vel")])
    return speeds


class YamBus:
    """Motors that follow LeRobot's own slow controller exactly."""

    motor_names = yam_follower.MOTOR_NAMES
    connect = set_mit_mode = disable_torque = staticmethod(lambda: None)

    def __init__(self, *_):
        self.position, self.enabled = np.zeros(7), False

    def read_states(self):
        still = np.zeros(7)
        return SimpleNamespace(position=self.position.copy(), velocity=still, torque=still)

    def can_timeouts(self):
        return {}

    def enable_torque_at(self, _):
        self.enabled = True

    def send_mit(self, motor, command):
        self.position[self.motor_names.index(motor)] = command.position

    def disconnect(self):
        self.enabled = False


def slow_arm():
    """The elbow's angle after a reset to 45 degrees, and when parking cuts the torque."""
    yam_follower._YamMotorsBus = YamBus
    gripper = {"id": 7, "drive_mode": 0, "homing_offset": 0, "range_min": 0, "range_max": 90}
    (FOLDER / "yam.json").write_text(json.dumps({"gripper": gripper}))
    config = {**YAM, "id": "yam", "feedback_timeout_s": 20}
    driver = drive("yam_follower", config, start_pose=[0, 0, 45, 0, 0, 0, 0])
    bus, angles = driver._robot.bus, []
    for move in (driver.reset, driver.park):
        move()
        angles.append(np.degrees(bus.position[2]))
    return {"angles": angles, "torque": bus.enabled}


found = {"slow arm": slow_arm()}
robots.make_robot_from_config = make_unplugged
found["types"] = {kind: outcome(kind) for kind in robots.RobotConfig.get_known_choices()}
joints = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll")
arm = {f"arm_{joint}.pos": [-90, 90] for joint in joints}
found["stated"] = {
    "lekiwi": outcome("lekiwi", limits=BASE),
    "lekiwi_client": outcome("lekiwi_client", limits={**BASE, **arm}, units="deg"),
    "normalised": outcome("so101_follower", {**ARM, "use_degrees": False}),
    "torques": outcome("openarm_follower", {**OPEN_ARM, "use_velocity_and_torque": True}),
    "contradicted": outcome("so101_follower", units={"wrist_roll.pos": "rad"}),
}
found["base"] = base_velocities()
drive("so101_follower").reset()
found["other units"] = outcome("so101_follower", {**ARM, "use_degrees": False})
print(json.dumps(found, default=list))
