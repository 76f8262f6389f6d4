"""The station's handle on a robot, whose code usually runs in a child process."""

import contextlib
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from robot_arena.evaluator.config import Config
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.foreign.child import Child, find_python
from robot_arena.foreign.errors import DriverError
from robot_arena.robots.adapter import Adapter
from robot_arena.robots.interface import Abilities, Robot
from robot_arena.wire.images import Image

State = dict[str, NDArray[np.float64]]

# For the calls within a rollout. Connecting and going to a pose take as long as they take.
STEP_SECONDS = 30

_SHIPPED = {
    "droid": "robot_arena.robots.droid:DroidRobot",
    "gymnasium": "robot_arena.robots.gymnasium:GymnasiumRobot",
    "lerobot": "robot_arena.robots.lerobot:LeRobot",
    "libero": "robot_arena.robots.libero:LiberoRobot",
    "simulated": "robot_arena.robots.simulated.robot:SimulatedRobot",
}
_GYM_ALOHA = "robot_arena.robots.gym_aloha:GymAloha"
# The other options are LeRobot's own configuration.
_LEROBOT_OPTIONS = ("rate", "max_step", "limits", "start_pose", "units")


class NotArrived(EvaluationError):
    """The arm stopped short of a pose. It is holding still, and may be asked again."""


class Driver:
    """Until `connect`, the robot has not been touched. Every failure is an EvaluationError."""

    def __init__(self, adapter: Adapter | Child, options: Mapping[str, Any]) -> None:
        self._adapter, self._options = adapter, options
        self.abilities = Abilities(*self._call("abilities"))
        self.episode_steps: int | None = None

    @classmethod
    def load(cls, config: Config, *, still: bool = False) -> Self:
        """With `still`, even connecting must not move the robot."""
        path = _SHIPPED.get(config.robot, config.robot)
        if ":" not in path:
            raise EvaluationError(
                f"robot: must be {', '.join(_SHIPPED)} or MODULE:CLASS, not {path!r}"
            )
        options = dict(config.robot_options)
        if config.robot == "droid" and still:
            options["do_reset"] = False
        if config.robot == "gymnasium" and "gym_aloha" in str(options.get("id")):
            path = _GYM_ALOHA if (config.platform or "").upper() == "ALOHA" else path
        if config.robot == "lerobot":
            ours = {name: options.pop(name) for name in _LEROBOT_OPTIONS if name in options}
            pose_file = str(config.folder.absolute() / "rest-pose.json")
            options = {"config": options, "pose_file": pose_file, **ours}
        folders = [str(config.beside.resolve())]
        with _as_evaluation_error():
            if config.python is None or config.robot == "simulated":
                adapter = Adapter.load(path, folders)
                if config.robot == "simulated" or not adapter.abilities().real_time:
                    return cls(adapter, options)
                # A real robot has a process of its own, which stops it if this one freezes.
                folders = [str(Path(folder).absolute()) for folder in sys.path]
            python = find_python(config.python or sys.executable, config.beside)
            load = "robot_arena.robots.adapter:Adapter.load"
            return cls(Child(python, "the robot's driver", load, path, folders), options)

    @classmethod
    def of(cls, robot: Robot) -> Self:
        """For a robot that is already made."""
        return cls(Adapter(lambda cameras: robot, type(robot).__name__, robot), {})

    def connect(self, cameras: Mapping[str, str]) -> None:
        self._call("connect", cameras, self._options)
        self.abilities = Abilities(*self._call("abilities"))
        self.episode_steps = self._call("episode_steps")

    def describe_platform(self) -> dict[str, Any]:
        return dict(self._call("describe_platform"))

    def observe(self, cameras: Collection[str] | None = None) -> tuple[dict[str, Image], State]:
        wanted = None if cameras is None else list(cameras)
        images, state = self._call("observe", wanted, seconds=STEP_SECONDS)
        return images, state

    def set_scene(self, task: str, seed: int, conditions: Mapping[str, str]) -> None:
        self._call("set_scene", task, seed, dict(conditions))

    def reset(self) -> None:
        self._move("reset")
        # A simulator's limit may depend on the scene.
        self.episode_steps = self._call("episode_steps")

    def start(self, action_space: str) -> None:
        self._call("start", action_space)

    def act(self, action: NDArray[np.float32]) -> bool:
        """Returns whether the robot says that the episode is over."""
        return bool(self._call("act", action.copy(), seconds=STEP_SECONDS))

    def hold(self) -> bool:
        """Returns whether the robot says that the episode is over."""
        return bool(self._call("hold", seconds=STEP_SECONDS))

    def keep_alive(self) -> None:
        self._call("keep_alive", seconds=STEP_SECONDS)

    def stop(self) -> None:
        if not self._ended:
            self._call("stop", seconds=STEP_SECONDS)

    def progress(self) -> float:
        return float(self._call("progress"))

    def park(self) -> None:
        self._move("park")

    def close(self) -> None:
        try:
            if not self._ended:
                self._call("close", seconds=STEP_SECONDS)
        finally:
            if isinstance(self._adapter, Child):
                self._adapter.end()

    @property
    def _ended(self) -> bool:
        """A child stops and closes its robot as it ends."""
        return isinstance(self._adapter, Child) and self._adapter.ended

    def _move(self, method: str) -> None:
        if problem := self._call("move", method):
            raise NotArrived(problem)

    def _call(self, method: str, *arguments: object, seconds: float | None = None) -> Any:
        with _as_evaluation_error():
            if isinstance(self._adapter, Child):
                return self._adapter.call(method, *arguments, seconds=seconds)
            return getattr(self._adapter, method)(*arguments)


@contextlib.contextmanager
def _as_evaluation_error() -> Iterator[None]:
    try:
        yield
    except DriverError as error:
        raise EvaluationError(str(error)) from error
