"""What a robot declares, and gliding to a pose."""

import numpy as np
import pytest

from robot_arena.evaluator.config import Config
from robot_arena.evaluator.driver import Driver, NotArrived
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.rig import Rig
from robot_arena.robots import gliding
from robot_arena.robots.interface import Abilities, Observation, Robot
from robot_arena.wire.platforms import BUILT_IN

REST = np.float32(BUILT_IN["ALOHA"].rest["joint_position"])
POSE = np.float32([0, -1.5, 1.5, 0, 0, 0, 0] * 2)


class Arms(Robot):
    """Each joint moves at most `speed` in a step."""

    def __init__(self, speed=0.005):
        self.joints, self.speed, self.targets = REST, speed, [REST]

    def observe(self):
        images = {"cam_high": np.zeros((2, 2, 3), np.uint8)}
        return Observation(images=images, joint_position=self.joints)

    def act(self, action):
        self.targets.append(action)
        self.joints = self.joints + np.clip(action - self.joints, -self.speed, self.speed)


@pytest.fixture
def connect(tmp_path, monkeypatch):
    monkeypatch.setattr(gliding, "time", type("Clock", (), {"sleep": lambda _: None}))

    def connect(robot):
        rig = Rig(Config(folder=tmp_path, platform="aloha"), Driver.of(robot), None)
        rig.connect()
        return rig

    return connect


def test_a_slow_arm_is_moved_gently_until_it_is_there(connect):
    connect(arms := Arms()).move_to("joint_position", POSE)

    assert arms.joints == pytest.approx(POSE, abs=0.02)
    assert abs(np.diff(arms.targets, axis=0))[:, :6].max() < 0.02


def test_a_blocked_joint_is_named_and_not_pushed_but_a_full_gripper_is_no_fault(connect):
    connect(Arms(np.array(([1] * 6 + [0]) * 2))).move_to("joint_position", POSE)

    arms = Arms(np.array([1, 0] + [1] * 12))
    with pytest.raises(NotArrived, match=r"left_shoulder stopped at -0\.96 on its way to -1\.5"):
        connect(arms).move_to("joint_position", POSE)
    assert arms.targets[-1][1] == REST[1] and np.min(arms.targets, axis=0)[1] > -1.2


def test_stop_ends_a_glide(connect):
    arms = Arms()
    connect(arms).move_to("joint_position", POSE, lambda: len(arms.targets) > 3)
    assert len(arms.targets) == 4


def test_abilities_are_declared_or_shown_by_methods(connect):
    class Simulator(Arms):
        real_time, progress, hold = False, lambda _: 1.0, None

        def set_scene(self, task, seed):
            self.scene = task, seed

    rig = connect(simulator := Simulator())
    rig.set_scene("wave", 3, {"object": "cup"})
    assert rig.unattended and not (rig.real_time or rig.hold()) and simulator.scene == ("wave", 3)

    Simulator.abilities = Abilities()
    assert not connect(Simulator()).unattended
    Simulator.abilities = Abilities(parks=True)
    with pytest.raises(EvaluationError, match="has no method park"):
        connect(Simulator())
