"""A platform: a robot's rate, cameras, state, action spaces and limits."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import yaml
from numpy.typing import ArrayLike, NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from robot_arena.errors import UserError
from robot_arena.wire import droid
from robot_arena.wire.api.base import Name
from robot_arena.wire.problems import first_problem, unknown_key
from robot_arena.wire.yaml_files import read_mapping

DEFAULT_PLATFORM = droid.NAME
# An episode's file that is not a camera's video.
TRAJECTORY = "trajectory"

MAX_RATE = 1000
MAX_CAMERAS = 16
MAX_ENTRIES = 32
MAX_VALUES = 1024
MAX_MAGNITUDE = 1e9

_NORMALISED = "-100..100"


class PlatformError(UserError, ValueError):
    """A platform cannot be read or is not valid. The text names the key at fault."""


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


# Upper case, so that `droid` does not start a second board.
PlatformName = Annotated[Name, AfterValidator(str.upper)]
# It becomes part of file names and URLs.
Key = Annotated[str, Field(max_length=64, pattern="^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
_Number = Annotated[
    float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE), BeforeValidator(_not_boolean)
]
_Values = Annotated[tuple[_Number, ...], Field(min_length=1, max_length=MAX_VALUES)]
_OneOrEach = Annotated[_Values, BeforeValidator(_as_list)]
_Names = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=200)], ...], Field(max_length=MAX_VALUES)
]
_Size = Annotated[int, Field(ge=1, le=MAX_VALUES), BeforeValidator(_not_boolean)]


class _Description(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        """Before other checks, since a misspelt key would be reported as a missing one."""
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(unknown_key(str(key), cls.model_fields))
        # A key left empty is a key left out.
        return {key: value for key, value in given.items() if value is not None}


class Limits(_Description):
    """The lowest and highest value of each column."""

    low: _Values
    high: _Values

    @property
    def width(self) -> int:
        return len(self.low)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if len(self.high) != self.width:
            raise ValueError(f"low has {self.width} values and high has {len(self.high)}")
        for column, (low, high) in enumerate(zip(self.low, self.high, strict=True)):
            if low > high:
                raise ValueError(f"low ({low:g}) is above high ({high:g}) in column {column}")
        return self


class ActionLimits(Limits):
    """One action space."""

    max_step: _OneOrEach | None = Field(
        default=None,
        description="The most that a target may lie from the state of the same name, or else "
        "from the last target. A longer step is shortened.",
    )
    tolerance: _OneOrEach = Field(
        default=(0.0,), description="A value this far past a limit is clipped, not refused."
    )
    binary: tuple[int, ...] = Field(
        default=(), max_length=MAX_VALUES, description="Columns sent as 1 above 0.5, or else as 0."
    )
    circular: tuple[int, ...] = Field(
        default=(),
        max_length=MAX_VALUES,
        description="Columns in radians where a whole turn makes no difference, as Euler angles.",
    )
    names: _Names = Field(default=(), description="Each column's joint.")
    units: _Names = Field(default=(), description="Each column's unit. A robot's must be the same.")

    @model_validator(mode="after")
    def _fit_the_columns(self) -> Self:
        for key, values in (("max_step", self.max_step), ("tolerance", self.tolerance)):
            if values and len(values) not in (1, self.width):
                raise ValueError(f"{key} has {len(values)} values; give 1 or {self.width}")
        for key, texts in (("names", self.names), ("units", self.units)):
            if texts and len(texts) != self.width:
                raise ValueError(f"{key} has {len(texts)} values; give {self.width}")
        if not all(0 <= column < self.width for column in self.circular):
            raise ValueError(f"circular: the columns are 0 to {self.width - 1}")
        if self.max_step and min(self.max_step) <= 0:
            raise ValueError("max_step must be above 0")
        if min(self.tolerance) < 0:
            raise ValueError("tolerance must not be negative")
        for column in self.binary:
            if not (0 <= column < self.width and self.low[column] <= 0 < 1 <= self.high[column]):
                raise ValueError(f"binary: {column} is not a column whose limits cover 0 and 1")
        return self

    def step_towards(self, target: ArrayLike, origin: ArrayLike) -> NDArray[np.float32]:
        """`target`, brought within `max_step` of `origin`. NaN in `origin` leaves a column free."""
        step, target = np.array(self.max_step or np.inf), np.asarray(target)
        nearest = target.astype(float)
        if columns := list(self.circular):
            turns = np.round((nearest - origin)[columns] / math.tau)
            nearest[columns] -= math.tau * np.nan_to_num(turns)
        reached = np.fmin(np.fmax(nearest, origin - step), origin + step)
        return np.asarray(np.where(reached == nearest, target, reached), np.float32)

    def other_columns(self, robot: Self) -> str | None:
        """How the robot's joints or units differ from these, if they do."""
        if self.names and robot.names and self.names != robot.names:
            return f"joints are {', '.join(robot.names)}, not {', '.join(self.names)}"
        for column, unit in enumerate(robot.units):
            # A description without units still shows LeRobot's normalised ones by its limits.
            normalised = (self.low[column], self.high[column]) == (-100, 100)
            guess = _NORMALISED if normalised else "other units" if unit == _NORMALISED else unit
            if unit != (wanted := self.units[column] if self.units else guess):
                return f"column {column} is in {unit}, not {wanted}"
        return None


class Platform(_Description):
    name: PlatformName
    rate: Annotated[
        float,
        Field(ge=0.1, le=MAX_RATE, description="Actions a second."),
        BeforeValidator(_not_boolean),
    ]
    cameras: tuple[Key, ...] = Field(default=(), max_length=MAX_CAMERAS)
    state: dict[Key, _Size] = Field(default={}, max_length=MAX_ENTRIES)
    state_names: dict[Key, _Names] = Field(
        default={}, description="The name of each value in parts of the state."
    )
    actions: dict[Key, ActionLimits] = Field(min_length=1, max_length=MAX_ENTRIES)
    rest: dict[Key, _Values] = Field(
        default={}, description="A typical state, which the format check sends."
    )
    state_limits: dict[Key, Limits] = Field(
        default={}, description="An observation outside these is refused."
    )
    official_keys: bool = Field(
        default=False,
        description="Policies know the cameras by the official protocol's names.",
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        # Cameras and state share `observation/`, and some file systems ignore case.
        names = [name.lower() for name in (*self.cameras, *self.state)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"cameras and state: {twice[0]} is named twice")
        if TRAJECTORY in names[: len(self.cameras)]:
            raise ValueError(f"cameras: {TRAJECTORY} is the name of an episode's data file")
        if self.official_keys and not {*self.cameras} <= {*droid.CAMERAS}:
            raise ValueError(f"official_keys: the cameras must be of {', '.join(droid.CAMERAS)}")
        sizes = [("rest", name, len(values)) for name, values in self.rest.items()]
        sizes += [("state_limits", name, each.width) for name, each in self.state_limits.items()]
        sizes += [("state_names", name, len(each)) for name, each in self.state_names.items()]
        for key, name, size in sizes:
            if self.state.get(name) != size:
                raise ValueError(f"{key}.{name}: state has no {name} of {size} values")
        for name, bounds in self.state_limits.items():
            rest = self.rest.get(name, bounds.low)
            if not np.array_equal(np.clip(rest, bounds.low, bounds.high), rest):
                raise ValueError(f"rest.{name}: must lie within state_limits.{name}")
        for space, limits in self.actions.items():
            if limits.max_step and self.state.get(space, 0) > limits.width:
                raise ValueError(
                    f"actions.{space}: max_step compares its {limits.width} values with the state "
                    f"of the same name, which has {self.state[space]}"
                )
        return self

    @property
    def official(self) -> bool:
        return self.official_keys

    def position(self, space: str, state: Mapping[str, ArrayLike]) -> NDArray[np.float64]:
        """Where the robot is in each column of an action space. NaN where no state tells."""
        position = np.full(self.actions[space].width, np.nan)
        if space in state and self.state.get(space, np.inf) <= len(position):
            position[: self.state[space]] = np.ravel(state[space])
        elif names := self.actions[space].names:
            measured = {
                name: value
                for part in self.state_names.keys() & state.keys()
                for name, value in zip(self.state_names[part], np.ravel(state[part]), strict=True)
            }
            position[:] = [measured.get(name, np.nan) for name in names]
        return position

    def command(
        self,
        space: str,
        target: ArrayLike,
        state: Mapping[str, ArrayLike],
        last_target: ArrayLike | None = None,
    ) -> NDArray[np.float32]:
        """What to send the robot for one checked row, given its present state."""
        limits, origin = self.actions[space], self.position(space, state)
        target = np.minimum(np.maximum(target, limits.low), limits.high)
        if last_target is not None:
            origin = np.where(np.isnan(origin), last_target, origin)
        command, binary = limits.step_towards(target, origin), list(limits.binary)
        command[binary] = target[binary] > 0.5
        return command

    def mismatch(self, robot: "Platform") -> str | None:
        """Why `robot` cannot run as this platform. Its limits may differ, as calibrations do."""
        if robot.rate != self.rate:
            return f"rate is {robot.rate:g}, where {self.name} has {self.rate:g}"
        if robot.state != self.state:
            return f"state is {robot.state}, where {self.name} has {self.state}"
        own, wanted = ({s: a.width for s, a in each.actions.items()} for each in (robot, self))
        if not wanted.items() <= own.items():
            return f"actions are {own}, where {self.name} has {wanted}"
        for space, limits in self.actions.items():
            if problem := limits.other_columns(robot.actions[space]):
                return f"{problem} as on {self.name}. Such a robot needs a platform of its own"
        if self.cameras and not {*self.cameras} & {*robot.cameras}:
            return f"cameras hold none of {self.name}'s: {', '.join(self.cameras)}"
        return None

    def to_mapping(self) -> dict[str, Any]:
        """The file form, without optional keys at their defaults."""
        given = self.model_dump(mode="json", exclude_defaults=True)
        for limits in given["actions"].values():
            for key in ("max_step", "tolerance"):
                if len(limits.get(key, ())) == 1:
                    limits[key] = limits[key][0]
        rate = int(self.rate) if self.rate.is_integer() else self.rate
        return (
            {"name": self.name, "rate": rate, "cameras": [], "state": {}} | given | {"rate": rate}
        )

    def to_yaml(self) -> str:
        return yaml.safe_dump(
            self.to_mapping(), sort_keys=False, default_flow_style=None, width=100
        )


def observation_key(name: str) -> str:
    """The key of a camera's image, or of a part of the state, in a request."""
    return f"observation/{name}"


def parse_platform(description: Mapping[str, Any]) -> Platform:
    try:
        return Platform.model_validate(dict(description))
    except ValidationError as error:
        raise PlatformError(first_problem(error)) from None


def read_platform(path: Path) -> Platform:
    """The platform in a file. It may take a built-in's name only if it is the same."""
    try:
        platform = parse_platform(read_mapping(path))
        if BUILT_IN.get(platform.name, platform) != platform:
            raise ValueError(f"name: {platform.name} is built in; give yours another name")
    except OSError as error:
        raise PlatformError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise PlatformError(f"{path}: {error}") from None
    return platform


def local_platform(text: str, folder: Path = Path()) -> Platform | None:
    """The built-in platform or the file that `text` names. None if only an arena can know it."""
    if built_in := BUILT_IN.get(text.strip().upper()):
        return built_in
    # os.path, since Path raises on an unknown user's home and on a name too long for a file.
    path = folder / os.path.expanduser(text)  # noqa: PTH111
    is_file = path.suffix.lower() in (".yaml", ".yml", ".json") or os.path.isfile(path)  # noqa: PTH113
    return read_platform(path) if is_file else None


# Two ViperX 300 arms: six joints in radians, then a gripper from 0 (closed) to 1. The ranges and
# the top speed, π rad/s, are those of Interbotix's vx300s.urdf.xacro. A target may lead the arm
# by an eighth of a second at that speed. openpi's client passes on a gripper's overshoot.
_ALOHA_JOINTS = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate")
_ALOHA = {
    "name": "ALOHA",
    "rate": 50,
    "cameras": ["cam_high", "cam_low", "cam_left_wrist", "cam_right_wrist"],
    "state": {"joint_position": 14},
    "actions": {
        "joint_position": {
            "low": [-3.1415, -1.85, -1.7627, -3.1415, -1.8675, -3.1415, -0.5] * 2,
            "high": [3.1415, 1.2566, 1.6057, 3.1415, 2.234, 3.1415, 1.5] * 2,
            "max_step": ([0.4] * 6 + [3]) * 2,
            "tolerance": ([0.5] * 6 + [1.5]) * 2,
            "names": [
                f"{side}_{joint}"
                for side in ("left", "right")
                for joint in (*_ALOHA_JOINTS, "gripper")
            ],
        }
    },
    "rest": {"joint_position": [0, -0.96, 1.16, 0, -0.3, 0, 1] * 2},
}
# The state is the hand's position, its axis and angle, and two fingers. An action of 1
# is a step of 5 cm or 0.5 rad, and the simulator keeps the arm within its ranges.
_LIBERO = {
    "name": "LIBERO",
    "rate": 20,
    "cameras": ["image", "wrist_image"],
    "state": {"state": 8},
    "actions": {"cartesian_velocity": {"low": [-1] * 7, "high": [1] * 7, "tolerance": 9}},
    "rest": {"state": [-0.2, 0, 1.17, 3.14, 0, -0.09, 0.04, -0.04]},
}

BUILT_IN = {each.name: each for each in map(parse_platform, (droid.DESCRIPTION, _ALOHA, _LIBERO))}
