import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from robot_arena.evaluator.adapters import load_robot
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.simulated.robot import SimulatedRobot
from tests.evaluator.stand_ins import Robot


def load(folder, **values):
    return load_robot(Config(arena="127.0.0.1", folder=folder, **values), folder)


class FakeRobotEnv:
    """Keeps to what `droid.robot_env.RobotEnv` takes, asserts and returns."""

    def __init__(self, made, action_space, gripper_action_space):
        assert not any(alive() for alive, _ in made), "the cameras are taken"
        assert gripper_action_space == "position"
        self.space, self.steps, self.closed = action_space, [], False
        made.append((weakref.ref(self), vars(self)))

    def get_observation(self):
        blue = np.full((72, 128, 4), (200, 10, 20, 255), np.uint8)
        state = {"joint_positions": [0.1] * 7, "cartesian_position": [0.2] * 6}
        return {
            "image": {f"{serial}_{eye}": blue for serial in (11, 33) for eye in ("left", "right")},
            "robot_state": state | {"gripper_position": 0.0},
        }

    def step(self, action):
        assert not self.closed and len(action) == (7 if "cartesian" in self.space else 8)
        assert "velocity" not in self.space or np.abs(action).max() <= 1
        self.steps.append(action)

    def reset(self):
        assert not self.closed

    def close(self):
        self.closed = True


def test_the_droid_adapter_runs_a_session_on_a_fake_environment(
    open_arena, station, monkeypatch, tmp_path
):
    made = []
    module = SimpleNamespace(RobotEnv=lambda **options: FakeRobotEnv(made, **options))
    monkeypatch.setitem(sys.modules, "droid.robot_env", module)
    arena = open_arena()
    arena.admit("joints", action_space="joint_velocity", needs_stereo_camera=True)
    arena.admit("hand", action_space="cartesian_velocity", reply={"actions": np.full((5, 7), 4.0)})
    cameras = {"left": 11, "right": 1, "wrist": 33}
    station.robot = load(tmp_path, cameras=cameras)
    station.run(arena, cameras=cameras, third_person_camera="right")

    assert arena.sessions()[0].status == "counted"
    assert "the right camera gives no image" in station.person.heard
    steps = {env["space"]: len(env["steps"]) for _, env in made}
    assert steps == {"joint_position": 0, "joint_velocity": 12, "cartesian_velocity": 12}
    assert all(env["closed"] for _, env in made)
    image = arena.policies["joints"].observations[0]["observation/exterior_image_1_right"]
    assert list(image[0, 0]) == [20, 10, 200]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"cameras": {"left": 1}}, "the droid package cannot be imported"),
        ({}, "needs each camera's name and id"),
        ({"robot": "franka"}, "droid, simulated or MODULE:CLASS"),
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
    monkeypatch.setattr(
        Robot, "observe", lambda _: SimpleNamespace(images={"left": np.ones((2, 2))})
    )
    with pytest.raises(EvaluationError, match=r"left image is float64 of shape \(2, 2\)"):
        load(tmp_path, robot="tests.evaluator.stand_ins:Robot").observe()


@pytest.mark.parametrize(
    "space", ["joint_position", "joint_velocity", "cartesian_position", "cartesian_velocity"]
)
def test_the_simulated_robot_follows_each_action_space(space):
    robot = SimulatedRobot({"left": ""}, seed=0)
    robot.start(space)
    state = space.partition("_")[0] + "_position"
    before = np.array(getattr(robot.observe(), state))
    step = np.zeros(len(before))
    step[1 if "joint" in space else 0] = 0.03
    robot.act(np.append(step + before * ("position" in space), 1).astype(np.float32))

    moved = getattr(robot.observe(), state) - before
    assert np.sign(moved.round(5)).tolist() == np.sign(step).tolist()
    assert robot.observe().gripper_position == [1]
