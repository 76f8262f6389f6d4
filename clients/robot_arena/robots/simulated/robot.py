"""The simulated robot."""

import copy
from collections.abc import Mapping
from random import Random

import numpy as np
from numpy.typing import NDArray

from robot_arena.robots.interface import Observation
from robot_arena.robots.simulated.arm import joints_for, tip_at
from robot_arena.robots.simulated.drawing import Room
from robot_arena.robots.simulated.scene import Scene, Shape, Thing

HOME = 0.5 + 0.2j
TOP_SPEED = 0.06
"""Metres a step."""
_JOINT_SPEED = 0.2
# The two of DROID's seven joints that move the hand in the picture's plane.
_JOINTS = [1, 3]
_UPRIGHT = np.array([0, np.pi / 2, 0, 0, 0, np.pi / 2, 0])
# A Franka's shoulder is measured from the vertical.
_SIGNS = np.array([-1, 1])


class SimulatedRobot:
    """`reset` also puts the things back as in `layout`, about as well as a person would."""

    def __init__(self, cameras: Mapping[str, str], room: int = 0, seed: int | None = None) -> None:
        self.layout = [
            Thing(Shape.BLOCK, "red", 0.33),
            Thing(Shape.BLOCK, "yellow", 0.46),
            Thing(Shape.BOWL, "blue", 0.62),
            Thing(Shape.BOTTLE, "green", 0.78),
        ]
        self._cameras = list(cameras) or ["left", "right", "wrist"]
        self._room, self._random = Room(room), Random(seed)
        self._space, self.steps, self.real_time = "cartesian_position", 0, True
        self.reset()

    def observe(self) -> Observation:
        joints = _UPRIGHT.copy()
        joints[_JOINTS] += _SIGNS * joints_for(self.tip)
        return Observation(
            images=self._room.views(self.scene, self.tip, self.closed, self._cameras),
            joint_position=joints,
            cartesian_position=[self.tip.real, 0, self.tip.imag, np.pi, 0, 0],
            gripper_position=[float(self.closed)],
        )

    def reset(self) -> None:
        self.scene = Scene(copy.deepcopy(self.layout))
        for thing in self.scene.things:
            if thing.shape != Shape.DRAWER:
                thing.x += self._random.uniform(-0.005, 0.005)
        x, z = self._random.uniform(-0.002, 0.002), self._random.uniform(0, 0.002)
        self.tip = HOME + complex(x, z)
        self.closed = False

    def start(self, action_space: str) -> None:
        self._space = action_space

    def act(self, action: NDArray[np.float32]) -> None:
        self.steps += 1
        goal = self._goal(action.astype(float))
        # The walls, the table and the arm's length.
        move = complex(min(max(goal.real, 0.2), 0.85), min(max(goal.imag, 0.005), 0.26)) - self.tip
        move *= min(1, TOP_SPEED / (abs(move) or 1))
        self.tip += move
        closing = bool(action[-1] > 0.5)
        if closing and not self.closed:
            self.scene.grasp(self.tip.real, self.tip.imag)
        elif not closing:
            self.scene.release()
        self.closed = closing
        self.scene.follow(self.tip.real, self.tip.imag, move.real)

    def stop(self) -> None:
        """It moves only in `act`."""

    def close(self) -> None:
        """It holds nothing open."""

    def _goal(self, action: NDArray[np.float64]) -> complex:
        match self._space:
            case "cartesian_position":
                return complex(action[0], action[2])
            case "cartesian_velocity":
                return self.tip + TOP_SPEED * complex(action[0], action[2])
            case "joint_position":
                return tip_at(*(_SIGNS * (action[_JOINTS] - _UPRIGHT[_JOINTS])))
            case _:
                turn = _JOINT_SPEED * _SIGNS * action[_JOINTS]
                return tip_at(*(joints_for(self.tip) + turn))
