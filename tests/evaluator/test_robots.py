import sys

import numpy as np
import pytest

from robot_arena.evaluator import Observation
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.driver import Driver
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.robots.simulated.robot import SimulatedRobot
from tests.evaluator.stand_ins import Robot


def load(folder, **values):
    config = Config(folder=folder, beside=folder, **values)
    driver = Driver.load(config)
    driver.connect(config.cameras)
    return driver


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"cameras": {"left": 1}}, "the droid package cannot be imported"),
        ({}, "needs each camera's name and id"),
        ({"robot": "franka"}, "libero, simulated or MODULE:CLASS"),
        ({"python": "nowhere/python"}, "python: nowhere/python is not a program"),
        ({"robot": "no_such_module:Arm"}, "No module named 'no_such_module'"),
        ({"robot": "types:SimpleNamespace"}, "has no method observe, reset, start"),
        ({"robot": "simulated", "robot_options": {"colour": 1}}, "argument 'colour'"),
    ],
)
def test_a_robot_that_cannot_be_loaded_is_explained(tmp_path, monkeypatch, values, message):
    monkeypatch.setitem(sys.modules, "droid.robot_env", None)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(EvaluationError, match=message):
        load(tmp_path, **values)


def test_images_of_another_type_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(Robot, "observe", lambda _: Observation(images={"left": np.ones((2, 2))}))
    with pytest.raises(EvaluationError, match=r"left image is float64 of shape \(2, 2\)"):
        load(tmp_path, robot="tests.evaluator.stand_ins:Robot").observe()


@pytest.mark.parametrize(
    "space", ["joint_position", "joint_velocity", "cartesian_position", "cartesian_velocity"]
)
def test_the_simulated_robot_follows_each_action_space(space):
    robot = SimulatedRobot({"left": ""}, seed=0)
    robot.start(space)
    state = space.partition("_")[0] + "_position"
    before = np.array(robot.observe().state[state])
    step = np.zeros(len(before))
    step[1 if "joint" in space else 0] = 0.03
    robot.act(np.append(step + before * ("position" in space), 1).astype(np.float32))

    moved = robot.observe().state[state] - before
    assert np.sign(moved.round(5)).tolist() == np.sign(step).tolist()
    assert robot.observe().state["gripper_position"] == [1]
