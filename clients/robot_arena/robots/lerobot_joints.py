"""The unit and range of each of a LeRobot robot's actions, read before it is connected."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from robot_arena.foreign.errors import DriverError

# A joint's usual travel in each unit of position. Speeds and tolerances are shares of it.
SPANS = {"deg": 180, "rad": math.pi, "-100..100": 200, "0..100": 100, "0..1": 1, "m": 1, "mm": 1000}
VELOCITY_UNITS = ("m/s", "deg/s", "rad/s", "throttle")

_BUS_UNITS = {"DEGREES": "deg", "RANGE_M100_100": "-100..100", "RANGE_0_100": "0..100"}
_FULL_RANGES = {"-100..100": (-100, 100), "0..100": (0, 100), "0..1": (0, 1), "throttle": (-1, 1)}
_LEKIWI_BASE = {"x.vel": "m/s", "y.vel": "m/s", "theta.vel": "deg/s"}
# What the robots' own code says, by `Robot.name`, where no motor bus does.
_STATED_UNITS = {
    "lekiwi": _LEKIWI_BASE,
    "lekiwi_client": {"arm_gripper.pos": "0..100", **_LEKIWI_BASE},
    "earthrover_mini_plus": {"linear_velocity": "throttle", "angular_velocity": "throttle"},
}


def parts(robot: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A robot and those inside it, such as `left_arm`, with their features' prefixes."""
    yield prefix, robot
    for name, part in vars(robot).items():
        if hasattr(type(part), "action_features"):
            yield from parts(part, f"{prefix}{name.partition('_')[0]}_")


def action_units(robot: Any, given: str | Mapping[str, str]) -> dict[str, str]:
    """Each action's unit. One `given` unit is for every `.pos` whose unit is not known."""
    names = list(robot.action_features)
    known = {prefix + name: unit for prefix, part in parts(robot) for name, unit in _units(part)}
    if isinstance(given, str):
        given = {name: given for name in names if name.endswith(".pos") and name not in known}
    for name, unit in given.items():
        if unit not in (*SPANS, *VELOCITY_UNITS) or known.get(name, unit) != unit:
            allowed = known.get(name) or f"one of {', '.join([*SPANS, *VELOCITY_UNITS])}"
            raise DriverError(f"robot_options: units: {name} is in {allowed}, not {unit}")
    if any(name.endswith(".torque") for name in names):
        raise DriverError(
            f"robot: {robot.name} lists torques among its actions, and no limits are known for "
            "them; set `use_velocity_and_torque: false`"
        )
    return _for_each(robot, "units", known, given, "UNIT")


def action_ranges(robot: Any, units: Mapping[str, str], given: Mapping[str, Any]) -> dict[str, Any]:
    """Each action's lowest and highest value."""
    known: dict[str, Any] = {n: _FULL_RANGES[u] for n, u in units.items() if u in _FULL_RANGES}
    for prefix, part in parts(robot):
        known.update((f"{prefix}{motor}.pos", bounds) for motor, bounds in _ranges(part))
    return _for_each(robot, "limits", known, given, "[low, high]")


def limp_on_exit(robot: Any) -> bool | None:
    """Serial servos hold their last goal by themselves. A YAM is held by a thread."""
    arms = [part for _, part in parts(robot) if getattr(part, "bus", None) is not None]
    if any(arm.name == "yam_follower" for arm in arms):
        return True
    return False if arms and all(_is_serial(arm.bus) for arm in arms) else None


def _for_each(
    robot: Any, option: str, known: Mapping[str, Any], given: Mapping[str, Any], form: str
) -> dict[str, Any]:
    names, found = list(robot.action_features), {**known, **given}
    stray = [name for name in given if name not in names]
    missing = [name for name in names if name not in found]
    if stray:
        raise DriverError(f"robot_options: {option}: {stray[0]} is not in {names}")
    if missing:
        raise DriverError(
            f"robot_options: {option}: {robot.name} states none for {', '.join(missing)}; "
            f"add `NAME: {form}` for each"
        )
    return {name: found[name] for name in names}


def _units(robot: Any) -> Iterator[tuple[str, str]]:
    yield from _STATED_UNITS.get(robot.name, {}).items()
    if robot.name == "yam_follower":
        joint, gripper = ("deg", "0..100") if robot.config.use_degrees else ("rad", "0..1")
        for name in robot.action_features:
            yield name, gripper if "gripper" in name else joint
    elif robot.name == "rebot_b601_follower":
        yield from dict.fromkeys(robot.action_features, "deg").items()
    for name, motor in _motors(robot).items():
        if hasattr(motor, "norm_mode"):
            yield f"{name}.pos", _BUS_UNITS[motor.norm_mode.name]


def _ranges(robot: Any) -> Iterator[tuple[str, Sequence[float]]]:
    """Motors' ranges in the units of their actions. A later entry overrides an earlier one."""
    if robot.name == "yam_follower":
        from lerobot.robots.yam_follower import config_yam_follower as yam

        limits = yam.JOINT_LIMITS_DEG if robot.config.use_degrees else yam.JOINT_LIMITS_RAD
        yield from ((name, limits[joint]) for joint, name in enumerate(yam.JOINT_NAMES))
    bus: Any = getattr(robot, "bus", None)
    for name, motor in _motors(robot).items():
        if _is_serial(bus) and motor.norm_mode.name == "DEGREES" and name in bus.calibration:
            # Up to LeRobot 0.6.1 there is only the table.
            resolution = getattr(bus, "resolution", None) or bus.model_resolution_table.get
            ticks = bus.calibration[name].range_max - bus.calibration[name].range_min
            half = 180 * ticks / (resolution(motor.model) - 1)
            yield name, (-half, half)
    yield from (getattr(getattr(robot, "config", None), "joint_limits", None) or {}).items()


def _motors(robot: Any) -> Mapping[str, Any]:
    return getattr(getattr(robot, "bus", None), "motors", {})


def _is_serial(bus: object) -> bool:
    """Feetech and Dynamixel buses, whose calibration is in encoder ticks."""
    return any(kind.__name__ == "SerialMotorsBus" for kind in type(bus).__mro__)
