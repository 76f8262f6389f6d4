"""Any robot that LeRobot or its plugins know. It has never been run on hardware."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import json
import pkgutil
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robot_arena.foreign.errors import DriverError
from robot_arena.foreign.imports import require_lerobot
from robot_arena.robots import gliding, lerobot_joints
from robot_arena.robots.interface import Abilities, Observation, Robot

# Shares of a joint's range.
MAX_STEP = 0.1
TOLERANCE = 0.25

# LeKiwi's client repeats its last observation for as long as its host sends none.
_MOST_REPEATS = 60
_REFUSED = {
    "unitree_g1": "it states no joint ranges, and falls if it is moved to a pose or disconnected. "
    "Run it from your own loop, with `station: manual`",
    "sim": "it is a simulator. Use `robot: gymnasium` or `robot: libero`",
}


class LeRobot(Robot):
    """docs/guides/lerobot.md describes the options. `config` is LeRobot's own."""

    abilities = Abilities(describes_platform=True, parks=True, holds=True, limp_on_connect=True)
    _seen: object = None
    _repeats = 0

    def __init__(
        self,
        cameras: Mapping[str, str],
        config: Mapping[str, Any],
        pose_file: str,
        rate: float = 30,
        max_step: float | Sequence[float] | None = None,
        limits: Mapping[str, Sequence[float]] | None = None,
        start_pose: Sequence[float] | None = None,
        units: str | Mapping[str, str] | None = None,
    ) -> None:
        self._robot, self._rate, self._pose_file = _make_robot(config), rate, Path(pose_file)
        # Not `config.type`, which is so100_follower for an SO-101.
        self._type = config["type"]
        self._columns = list(self._robot.action_features)
        self._units = lerobot_joints.action_units(self._robot, units or {})
        self._span = np.array([lerobot_joints.SPANS.get(u, np.nan) for u in self._units.values()])
        self._is_position = np.isfinite(self._span)
        self._target: Any = None
        rest = self._remembered_rest()
        try:
            self._connect(config)
            ranges = lerobot_joints.action_ranges(self._robot, self._units, limits or {})
            self._low, self._high = np.array(list(ranges.values()), float).T
            usual_step = MAX_STEP * (self._high - self._low)
            self._max_step = self._row("max_step", usual_step if max_step is None else max_step)
            self.observe()
            self._rest = self._position if rest is None else rest
            self._start = self._rest if start_pose is None else self._row("start_pose", start_pose)
        except BaseException:
            self.close()
            raise
        limp = lerobot_joints.limp_on_exit(self._robot)
        self.abilities = LeRobot.abilities._replace(limp_on_exit=limp)

    def describe_platform(self) -> dict[str, Any]:
        seen = self.observe()
        limits = {
            "low": self._low,
            "high": self._high,
            "tolerance": TOLERANCE * (self._high - self._low),
            "max_step": np.where(self._is_position, self._max_step, self._high - self._low),
        }
        action = {key: each.round(4).tolist() for key, each in limits.items()}
        action.update(names=self._columns, units=list(self._units.values()))
        space = "joint_position" if self._is_position.all() else "action"
        return {
            "name": self._type,
            "rate": self._rate,
            "cameras": list(seen.images),
            "state": {name: np.size(values) for name, values in seen.state.items()},
            "state_names": self._state_names(),
            "actions": {space: action},
            "rest": {
                name: np.array(values).round(1).tolist() for name, values in seen.state.items()
            },
        }

    def observe(self) -> Observation:
        seen = self._robot.get_observation()
        self._repeats, self._seen = self._repeats + 1 if seen is self._seen else 0, seen
        if self._type == "lekiwi_client" and self._repeats > _MOST_REPEATS:
            raise DriverError("LeKiwi's host has stopped; see its --host.connection_time_s")
        images = {
            name: seen[name]
            for name, kind in self._robot.observation_features.items()
            if isinstance(kind, tuple) and kind[2:] == (3,) and name in seen
        }
        measured = np.array([seen.get(name, np.nan) for name in self._columns], float)
        unknown = np.array(self._columns)[self._is_position & ~np.isfinite(measured)]
        if unknown.size:
            raise DriverError(f"the robot does not report {unknown[0]}, so no step can be limited")
        # A velocity of 0 is part of every pose.
        self._position = np.where(self._is_position, measured, 0)
        state = {part: [seen[n] for n in names] for part, names in self._state_names().items()}
        return Observation(images=images, **state)

    def reset(self) -> None:
        pose = dict(zip(self._columns, self._rest.tolist()))
        self._pose_file.write_text(json.dumps({"pose": pose, "valid_for": self._joint_frame()}))
        self._glide_to(self._start)

    def act(self, action: Any) -> None:
        reach = np.where(self._is_position, self._max_step, np.inf)
        target = np.clip(action, self._low, self._high)
        self._send(np.clip(target, self._position - reach, self._position + reach))

    def hold(self) -> None:
        """A joint stays at its last target, so only velocities need another command."""
        if self._target is not None and self._target[~self._is_position].any():
            self._send(np.where(self._is_position, self._target, 0))

    def stop(self) -> None:
        if getattr(self._robot, "supports_command_hold", False):
            self._robot.hold()
        elif self._target is not None:
            self.hold()
            # A slow arm would go on to its last target. A gripper keeps its grip.
            self.observe()
            gripper = np.array(["gripper" in name for name in self._columns])
            behind = ~gripper & (abs(self._target - self._position) > gliding.NEAR * self._span)
            if behind.any():
                self._send(np.where(behind, self._position, self._target))

    def park(self) -> None:
        """Go to the pose in which the arm lay, and disconnect, which turns its motors off."""
        self._glide_to(self._rest)
        self._robot.disconnect()
        self._target = None
        with contextlib.suppress(FileNotFoundError):
            self._pose_file.unlink()

    def close(self) -> None:
        """Leaves the torque on. LeRobot's destructor would disconnect, and the arm would fall."""
        for _, part in lerobot_joints.parts(self._robot):
            part.disconnect = lambda: None
        for camera in getattr(self._robot, "cameras", {}).values():
            if getattr(camera, "is_connected", False):
                camera.disconnect()

    def _connect(self, config: Mapping[str, Any]) -> None:
        # By default it would ask on standard input. lekiwi_client has no such parameter.
        asks = "calibrate" in inspect.signature(self._robot.connect).parameters
        self._robot.connect(**({"calibrate": False} if asks else {}))
        if not self._robot.is_calibrated:
            raise DriverError(
                "the robot is not calibrated, or its motors hold another calibration. In "
                f"LeRobot's environment, run: {_calibration_command(config)}"
            )

    def _state_names(self) -> dict[str, list[str]]:
        """The features in each part of the state."""
        features = self._robot.observation_features
        numbers = [name for name, kind in features.items() if not isinstance(kind, tuple)]
        names = {"joint_position": self._columns} if self._is_position.all() else {}
        # What LeRobot records as `observation.state`.
        if numbers and (not names or numbers != self._columns):
            names["state"] = numbers
        return names

    def _send(self, target: Any) -> None:
        self._robot.send_action(dict(zip(self._columns, target.tolist())))
        self._target = target

    def _glide_to(self, pose: Any) -> None:
        joints = np.flatnonzero(self._is_position)

        def measure() -> Any:
            self.observe()
            return self._position[joints]

        def send(values: Any) -> None:
            target = np.zeros(len(self._columns))
            target[joints] = np.clip(values, *(self._position + reach)[:, joints])
            self._send(target)

        reach = np.array([-self._max_step, self._max_step])
        if joints.size:
            names = [self._columns[joint] for joint in joints]
            gliding.glide(measure, send, pose[joints], self._span[joints], self._rate, names)

    def _joint_frame(self) -> dict[str, Any]:
        """What a saved pose's numbers depend on."""
        calibration = {
            prefix + motor: vars(values)
            for prefix, part in lerobot_joints.parts(self._robot)
            for motor, values in getattr(part, "calibration", {}).items()
        }
        return {"units": self._units, "calibration": calibration}

    def _remembered_rest(self) -> Any:
        """Where the arm lay before an earlier run left it holding somewhere else, or None."""
        if not self._pose_file.exists():
            return None
        saved = json.loads(self._pose_file.read_text())
        if saved.get("valid_for") != self._joint_frame():
            raise DriverError(
                f"{self._pose_file} may be in other units or from another calibration. Support "
                "the arm, cut its power and lay it at rest. Then delete that file"
            )
        return np.array([saved["pose"][name] for name in self._columns])

    def _row(self, option: str, values: Any) -> Any:
        row = np.array(values, float)
        if row.shape not in ((), self._low.shape) or not np.isfinite(row).all():
            raise DriverError(f"robot_options: {option}: needs {', '.join(self._columns)}")
        if option == "start_pose" and ((row < self._low) | (row > self._high)).any():
            raise DriverError(f"robot_options: {option}: must lie from {self._low} to {self._high}")
        return np.broadcast_to(row, self._low.shape)


def _make_robot(config: Mapping[str, Any]) -> Any:
    if config.get("type") in _REFUSED:
        raise DriverError(f"robot: {config['type']} cannot be driven: {_REFUSED[config['type']]}")
    require_lerobot()
    import draccus
    from lerobot import cameras, robots
    from lerobot.utils.import_utils import register_third_party_plugins

    # A type is known once its module is imported. Some need packages that are not installed.
    for package in (cameras, robots):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            with contextlib.suppress(ImportError):
                importlib.import_module(module.name)
    register_third_party_plugins()
    types = sorted(robots.RobotConfig.get_known_choices())
    if config.get("type") not in types:
        raise DriverError(f"robot: type: LeRobot has {', '.join(types)}, not {config.get('type')}")
    try:
        decoded = draccus.decode(robots.RobotConfig, dict(config))
    except draccus.utils.DraccusException as error:
        why = f"{error} {error.__cause__ or ''}".strip()
        raise DriverError(f"robot: LeRobot refuses the configuration: {why}") from None
    try:
        return robots.make_robot_from_config(decoded)
    except ImportError as error:
        raise DriverError(f"robot: {config['type']} needs another package: {error}") from None


def _calibration_command(config: Mapping[str, Any]) -> str:
    def flags(values: Mapping[str, Any], prefix: str) -> Iterator[str]:
        for key, value in values.items():
            if not isinstance(value, Mapping):
                yield shlex.quote(f"--{prefix}.{key}={value}")
            elif key != "cameras":
                yield from flags(value, f"{prefix}.{key}")

    return " ".join(["lerobot-calibrate", *flags(config, "robot")])
