"""What may reach a robot, and what may reach a policy."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from robot_arena.wire.codec import WireError
from robot_arena.wire.config import PolicyConfig

__all__ = [
    "MAX_CHUNK_LENGTH",
    "MAX_PROMPT_LENGTH",
    "MalformedConfig",
    "MalformedObservation",
    "UnsafeActions",
    "UnsafeValues",
    "checked_actions",
    "checked_config",
    "checked_observation",
]

MAX_CHUNK_LENGTH = 400
MAX_PROMPT_LENGTH = 4000

_TURN = 2 * math.pi
_GRIPPER = 10.0
# The largest magnitude of each column. They catch garbage and wrong units, not collisions.
_DROID_ACTIONS = {
    "joint_position": [_TURN] * 7 + [_GRIPPER],
    "joint_velocity": [10.0] * 7 + [_GRIPPER],
    "cartesian_position": [3.0] * 3 + [2 * _TURN] * 3 + [_GRIPPER],
    "cartesian_velocity": [10.0] * 6 + [_GRIPPER],
}
# Narrower than the actions', so that no accepted state pushes a policy that moves from where the
# arm stands out of range.
_DROID_STATE = {
    "observation/joint_position": [4.75] * 7,
    "observation/cartesian_position": [2.0] * 3 + [_TURN] * 3,
    "observation/gripper_position": [2.0],
}
# Shapes are the protocol's on every platform, but other robots' units are unknown here.
_ANY_MAGNITUDE = 10_000.0


class UnsafeActions(WireError):
    """The policy's fault."""


class UnsafeValues(UnsafeActions):
    """The chunk has the right shape, but a value is out of range or not finite."""


class MalformedConfig(WireError):
    """The policy's fault."""


class MalformedObservation(WireError):
    """The sender's fault."""


def checked_config(greeting: object) -> PolicyConfig:
    """The configuration in a server's first message. Other keys could name the policy."""
    if not isinstance(greeting, Mapping):
        raise MalformedConfig(f"the configuration must be a map, not {_described(greeting)}")
    stated = {name: greeting[name] for name in PolicyConfig.model_fields if name in greeting}
    if "action_space" not in stated:
        raise MalformedConfig(
            "the configuration has no action_space, which is never guessed: declare it, or for "
            "a plain openpi server state the configuration with --openpi-config"
        )
    try:
        return PolicyConfig.model_validate(stated)
    except ValidationError as error:
        causes = (": ".join([*map(str, e["loc"][:1]), e["msg"]]) for e in error.errors())
        raise MalformedConfig(f"the configuration is not valid: {'; '.join(causes)}") from error


def checked_actions(
    reply: object, config: PolicyConfig, platform: str = "DROID"
) -> NDArray[np.float32]:
    """The chunk in a policy's reply, as a new N x D array that a robot may be given."""
    if not isinstance(reply, Mapping):
        raise UnsafeActions(f"the reply must be a map with 'actions', not {_described(reply)}")
    if "actions" not in reply:
        hint = "; rename 'action' to 'actions'" if "action" in reply else ""
        raise UnsafeActions(f"the reply has no 'actions'{hint}")
    if isinstance(reply["actions"], Mapping):
        raise UnsafeActions("'actions' is a map; join its arrays into one, with the gripper last")
    chunk = np.atleast_2d(_numbers(reply["actions"], "'actions'", UnsafeActions))
    if chunk.size == 0:
        raise UnsafeActions("'actions' is empty; send at least one row")
    limits = _limits(config.action_space, platform.upper() == "DROID")
    if chunk.shape[1:] != limits.shape:
        raise UnsafeActions(
            f"'actions' has shape {chunk.shape}; {config.action_space} takes (N, {len(limits)})"
        )
    if len(chunk) > MAX_CHUNK_LENGTH:
        raise UnsafeActions(f"'actions' has {len(chunk)} rows; the limit is {MAX_CHUNK_LENGTH}")
    with np.errstate(over="ignore", invalid="ignore"):
        actions = chunk.astype(np.float32, order="C")
    _require_within(actions, limits, "'actions'", UnsafeValues)
    return actions


def checked_observation(
    message: object, config: PolicyConfig, platform: str = "DROID"
) -> dict[str, Any]:
    """Only what the policy asked for, in the types it expects, and without `endpoint`."""
    if not isinstance(message, Mapping):
        raise MalformedObservation(f"an observation must be a map, not {_described(message)}")
    observation: dict[str, Any] = {"prompt": _text(message, "prompt")}
    for key in _DROID_STATE:
        state = np.array(_numbers(message.get(key), key, MalformedObservation), np.float64, ndmin=1)
        limits = _limits(key, platform.upper() == "DROID")
        if state.shape != limits.shape:
            raise MalformedObservation(f"{key} has shape {state.shape}, not {limits.shape}")
        _require_within(state, limits, key, MalformedObservation)
        observation[key] = state
    for key in config.image_keys:
        observation[key] = _image(message, key, config.image_shape)
    if config.needs_session_id:
        observation["session_id"] = _text(message, "session_id")
    return observation


@cache
def _limits(name: str, droid: bool) -> NDArray[np.float64]:
    known = (_DROID_ACTIONS | _DROID_STATE)[name]
    return np.array(known) if droid else np.full(len(known), _ANY_MAGNITUDE)


def _numbers(value: Any, name: str, fault: type[WireError]) -> NDArray[Any]:
    # Checked first: NumPy would pad every entry of a list to the length of its longest text.
    if not _is_numeric(value):
        raise fault(f"{name} must be an array of numbers, not {_described(value)}")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise fault(f"{name} has rows of different lengths") from error


def _is_numeric(value: object, depth: int = 0) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "iuf"
    if isinstance(value, list | tuple):
        return depth < 3 and all(_is_numeric(entry, depth + 1) for entry in value)
    return isinstance(value, int | float) and not isinstance(value, bool)


def _require_within(
    values: NDArray[Any], limits: NDArray[np.float64], name: str, fault: type[WireError]
) -> None:
    within = abs(values) <= limits  # NaN is not.
    if np.count_nonzero(within) == within.size:
        return
    if not np.isfinite(values).all():
        raise fault(f"{name} holds a value that is not finite as {values.dtype.name}")
    place = tuple(np.argwhere(~within)[0])
    raise fault(
        f"{name} holds {values[place]:.4g} in column {place[-1]}, "
        f"where the limit is ±{limits[place[-1]]:.3g}"
    )


def _text(message: Mapping[Any, Any], key: str) -> str:
    text = message.get(key)
    if not isinstance(text, str):
        raise MalformedObservation(f"{key} must be text, not {_described(text)}")
    if len(text) > MAX_PROMPT_LENGTH:
        raise MalformedObservation(f"{key} is longer than {MAX_PROMPT_LENGTH} characters")
    return str(text)


def _image(message: Mapping[Any, Any], key: str, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    image = message.get(key)
    if image is None:
        raise MalformedObservation(f"{key} is missing, and this policy needs that camera")
    if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape == shape):
        raise MalformedObservation(f"{key} must be uint8 of shape {shape}, not {_described(image)}")
    return image


def _described(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name} of shape {value.shape}"
    return "nothing" if value is None else f"a {type(value).__name__}"
