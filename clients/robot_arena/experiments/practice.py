"""A toy simulator and two policies for it, on which a new experiment's file runs as it is."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robot_arena.robots.interface import Observation

_PIXELS = 96
_PLACES = {"left": 0.2, "middle": 0.5, "right": 0.8}
_NEAR_ENOUGH = 0.06


class Reacher:
    """A point that has to come to rest on a mark, in a square with sides of 1."""

    real_time = False

    def __init__(self, cameras: object) -> None:
        self._mark = np.zeros(2)
        self.reset()

    def describe_platform(self) -> dict[str, Any]:
        return {
            "name": "PRACTICE",
            "rate": 10,
            "cameras": ["top"],
            "state": {"position": 2, "mark": 2},
            "actions": {"position": {"low": [0, 0], "high": [1, 1], "max_step": 0.1}},
        }

    def set_scene(self, task: str, seed: int, conditions: Mapping[str, str]) -> None:
        across = _PLACES.get(conditions.get("position", ""), 0.5)
        self._mark = np.array([across, 0.25]) + np.random.default_rng(seed).uniform(-0.1, 0.1, 2)

    def reset(self) -> None:
        self._position, self._at_rest = np.array([0.5, 0.9]), False

    def observe(self) -> Observation:
        image = np.full((_PIXELS, _PIXELS, 3), 235, np.uint8)
        rows, columns = np.indices(image.shape[:2]) / _PIXELS
        for (x, y), radius, colour in (
            (self._mark, _NEAR_ENOUGH, (60, 170, 90)),
            (self._position, 0.03, (30, 60, 160)),
        ):
            image[np.hypot(columns - x, rows - y) < radius] = colour
        return Observation(images={"top": image}, position=self._position, mark=self._mark)

    def start(self, action_space: str) -> None:
        """It has one action space."""

    def act(self, action: NDArray[np.float32]) -> None:
        self._at_rest, self._position = np.allclose(action, self._position), action

    def episode_over(self) -> bool:
        return self._at_rest

    def progress(self) -> float:
        return float(np.linalg.norm(self._position - self._mark) < _NEAR_ENOUGH)

    def stop(self) -> None:
        """It moves only in `act`."""

    def close(self) -> None:
        """It holds nothing open."""


def old(observation: Mapping[str, Any]) -> NDArray[np.float64]:
    """Its aim is worse the further right the mark is."""
    return _path(observation, error=0.16 * observation["observation/mark"][0])


def new(observation: Mapping[str, Any]) -> NDArray[np.float64]:
    return _path(observation, error=0.025)


def _path(observation: Mapping[str, Any], error: float) -> NDArray[np.float64]:
    """Rows of actions that go to near the mark, and stay there."""
    miss = np.random.default_rng(observation.get("seed")).normal(0, error, 2)
    goal = np.clip(observation["observation/mark"] + miss, 0, 1)
    return np.vstack([np.linspace(observation["observation/position"], goal, 12)[1:], goal])
