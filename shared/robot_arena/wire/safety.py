"""The checks on what may reach a robot, and on what may reach a policy."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robot_arena.wire.codec import WireError, described
from robot_arena.wire.config import MAX_ROWS, PolicyConfig
from robot_arena.wire.images import Image, padded
from robot_arena.wire.platforms import MAX_MAGNITUDE, ActionLimits, Platform, observation_key

MAX_PROMPT_LENGTH = 4000

_Bounds = tuple[NDArray[Any], NDArray[Any]]


class UnsafeActions(WireError):
    """A policy's reply cannot be given to a robot."""


class UnsafeValues(UnsafeActions):
    """The chunk has the right shape, but a value is out of range or not finite."""


class MalformedObservation(WireError):
    """An observation cannot be given to a policy."""


def accepted_actions(
    reply: object, config: PolicyConfig, platform: Platform, observation: Mapping[str, Any]
) -> NDArray[np.float32]:
    """The chunk in a reply, unchanged. For a station, which limits each row as it plays it."""
    chunk = chunk_in(reply, config, platform)
    _require_acceptable(chunk, config, platform, observation)
    return chunk


def chunk_in(reply: object, config: PolicyConfig, platform: Platform) -> NDArray[np.float32]:
    """The chunk in a reply, as a new N x D array. Its values are not yet checked."""
    if not isinstance(reply, Mapping):
        raise UnsafeActions(f"the reply must be a map with 'actions', not {described(reply)}")
    if "actions" not in reply:
        hint = "; rename 'action' to 'actions'" if "action" in reply else ""
        raise UnsafeActions(f"the reply has no 'actions'{hint}")
    if isinstance(actions := reply["actions"], Mapping):
        raise UnsafeActions("'actions' is a map; join its arrays into one")
    chunk = np.atleast_2d(_numbers(actions, "'actions'", UnsafeActions))
    if chunk.size == 0:
        raise UnsafeActions("'actions' is empty; send at least one row")
    width = platform.actions[config.action_space].width
    if chunk.shape[1:] != (width,):
        raise UnsafeActions(
            f"'actions' has shape {chunk.shape}; {config.action_space} takes (N, {width}) "
            f"on {platform.name}"
        )
    if len(chunk) > MAX_ROWS:
        raise UnsafeActions(f"'actions' has {len(chunk)} rows; the limit is {MAX_ROWS}")
    with np.errstate(over="ignore", invalid="ignore"):
        return chunk.astype(np.float32, order="C")


def limited(
    chunk: NDArray[np.float32],
    config: PolicyConfig,
    platform: Platform,
    observation: Mapping[str, Any],
) -> NDArray[np.float32]:
    """`chunk`, clipped and with its steps shortened. A value beyond the tolerance is refused."""
    _require_acceptable(chunk, config, platform, observation)
    limits = platform.actions[config.action_space]
    (low, high), _ = _bounds(limits)
    position = position_in(observation, config, platform)
    chunk = np.minimum(np.maximum(chunk, low), high)
    if limits.max_step:
        origin: NDArray[Any] = np.clip(position, low, high)
        steps = abs(np.diff(chunk, axis=0, prepend=[origin]))
        if (steps > limits.max_step).any():
            for row, target in enumerate(chunk):
                origin = chunk[row] = limits.step_towards(target, origin)
    return chunk


def _require_acceptable(
    chunk: NDArray[np.float32],
    config: PolicyConfig,
    platform: Platform,
    observation: Mapping[str, Any],
) -> None:
    _, (lowest, highest) = _bounds(platform.actions[config.action_space])
    # An arm can rest a little outside its limits, and a policy may leave it there.
    here = position_in(observation, config, platform).astype(np.float32)
    accepted = np.fmin(lowest, here), np.fmax(highest, here)
    _require_within(chunk, accepted, "'actions'", UnsafeValues)


def position_in(
    observation: Mapping[str, Any], config: PolicyConfig, platform: Platform
) -> NDArray[np.float64]:
    """Where a checked observation puts the robot in the policy's action space, or NaN."""
    keys = {part: observation_key(part) for part in platform.state}
    state = {part: observation[key] for part, key in keys.items() if key in observation}
    return platform.position(config.action_space, state)


def is_outside_limits(
    observation: Mapping[str, Any], config: PolicyConfig, platform: Platform
) -> bool:
    """Whether the robot stands where the policy's action space may not send it."""
    (low, high), _ = _bounds(platform.actions[config.action_space])
    position = position_in(observation, config, platform)
    return bool(((position < low) | (position > high)).any())


def checked_observation(
    message: object, config: PolicyConfig, platform: Platform
) -> dict[str, Any]:
    """Only what the policy asked for, in the types it expects, and without `endpoint`."""
    if not isinstance(message, Mapping):
        raise MalformedObservation(f"an observation must be a map, not {described(message)}")
    prompt, present = _text(message, "prompt"), _state_and_images(message, config, platform)
    observation = {"prompt": prompt, **present}
    if config.history > 1:
        earlier = message.get("history", [])
        if not (isinstance(earlier, list) and all(isinstance(each, Mapping) for each in earlier)):
            raise MalformedObservation("history must be a list of observations, oldest first")
        steps = [_state_and_images(s, config, platform) for s in earlier[1 - config.history :]]
        # An episode's first observation stands in for those before it.
        missing = config.history - 1 - len(steps)
        observation["history"] = [steps[0] if steps else present] * missing + steps
    if config.needs_session_id:
        observation["session_id"] = _text(message, "session_id")
    if config.takes_seed and message.get("seed") is not None:
        observation["seed"] = _whole_number(message, "seed")
    if config.execution == "rtc" and message.get("unplayed") is not None:
        observation["unplayed"] = _unplayed(message["unplayed"], config, platform)
        observation["delay"] = min(_whole_number(message, "delay"), MAX_ROWS)
    return observation


def _unplayed(rows: object, config: PolicyConfig, platform: Platform) -> NDArray[np.float32]:
    chunk = _numbers(rows, "unplayed", MalformedObservation)
    width = platform.actions[config.action_space].width
    if chunk.shape[1:] != (width,) or len(chunk) > MAX_ROWS:
        raise MalformedObservation(f"unplayed has shape {chunk.shape}, not (N, {width})")
    _require_within(chunk, (-MAX_MAGNITUDE, MAX_MAGNITUDE), "unplayed", MalformedObservation)
    return chunk.astype(np.float32)


def _whole_number(message: Mapping[Any, Any], key: str) -> int:
    number = message.get(key)
    if not isinstance(number, int | np.integer) or number < 0:
        raise MalformedObservation(f"{key} must be a whole number, not {described(number)}")
    return int(number)


def _state_and_images(
    message: Mapping[Any, Any], config: PolicyConfig, platform: Platform
) -> dict[str, Any]:
    checked: dict[str, Any] = {}
    for name, size in platform.state.items():
        key = observation_key(name)
        state = np.array(_numbers(message.get(key), key, MalformedObservation), np.float64, ndmin=1)
        if state.shape != (size,):
            raise MalformedObservation(f"{key} has shape {state.shape}, not {(size,)}")
        limits = platform.state_limits.get(name)
        bounds = (limits.low, limits.high) if limits else (-MAX_MAGNITUDE, MAX_MAGNITUDE)
        _require_within(state, bounds, key, MalformedObservation)
        checked[key] = state
    for camera in config.cameras:
        key = observation_key(camera)
        if message.get(key) is not None or camera not in config.optional_cameras:
            checked[key] = _image(message, key, config)
    return checked


@lru_cache(maxsize=256)
def _bounds(limits: ActionLimits) -> tuple[_Bounds, _Bounds]:
    """The bounds to clip to, and the wider ones past which to refuse. float32, like a chunk."""
    low, high = np.array(limits.low), np.array(limits.high)
    bounds = np.array([low, high, low - limits.tolerance, high + limits.tolerance], np.float32)
    return (bounds[0], bounds[1]), (bounds[2], bounds[3])


def _numbers(value: Any, name: str, fault: type[WireError]) -> NDArray[Any]:
    # Checked first: NumPy would pad every entry of a list to the length of its longest text.
    if not _is_numeric(value):
        raise fault(f"{name} must be an array of numbers, not {described(value)}")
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
    values: NDArray[Any], bounds: tuple[Any, Any], name: str, fault: type[WireError]
) -> None:
    within = (values >= bounds[0]) & (values <= bounds[1])  # NaN is not.
    if np.count_nonzero(within) == within.size:
        return
    if not np.isfinite(values).all():
        raise fault(f"{name} holds a value that is not finite as {values.dtype.name}")
    place = tuple(np.argwhere(~within)[0])
    low, high = (np.broadcast_to(bound, values.shape)[place] for bound in bounds)
    raise fault(
        f"{name} holds {values[place]:.6g} in column {place[-1]}, "
        f"where the limits are {low:.4g} to {high:.4g}"
    )


def _text(message: Mapping[Any, Any], key: str) -> str:
    text = message.get(key)
    if not isinstance(text, str):
        raise MalformedObservation(f"{key} must be text, not {described(text)}")
    if len(text) > MAX_PROMPT_LENGTH:
        raise MalformedObservation(f"{key} is longer than {MAX_PROMPT_LENGTH} characters")
    return str(text)


def _image(message: Mapping[Any, Any], key: str, config: PolicyConfig) -> Image:
    image, shape = message.get(key), config.image_shape
    if image is None:
        raise MalformedObservation(f"{key} is missing, and this policy needs that camera")
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,):
        if image.shape == shape or (config.native_images and image.size):
            return image
        # Scaled to fit but not yet padded, as the official client is asked to send it.
        margins = (shape[0] - image.shape[0], shape[1] - image.shape[1])
        if config.pad_images and image.size and min(margins) == 0:
            return padded(image, config)
    raise MalformedObservation(f"{key} must be uint8 of shape {shape}, not {described(image)}")
