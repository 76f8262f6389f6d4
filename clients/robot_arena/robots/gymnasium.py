"""Any Gymnasium environment, through its public API."""

from __future__ import annotations

import random
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from robot_arena.foreign.errors import DriverError
from robot_arena.robots.interface import Observation
from robot_arena.robots.simulator import Simulator, import_simulator

ACTION_SPACE = "action"
RENDERED = "render"
_SUCCESS_KEYS = ("is_success", "success", "succeed")
# In ranges. Environments clip, so learned policies overshoot freely.
_TOLERANCE = 5


class GymnasiumRobot(Simulator):
    """docs/guides/gymnasium.md describes the options."""

    abilities = Simulator.abilities._replace(describes_platform=True)

    def __init__(
        self,
        cameras: Mapping[str, str],
        id: str,
        options: Mapping[str, Any] | None = None,
        tasks: Mapping[str, Mapping[str, Any]] | None = None,
        rate: float | None = None,
        limits: Sequence[Any] | None = None,
        success_key: str | None = None,
        returns: Sequence[float] | None = None,
        seed_option: str | None = None,
        velocities: Sequence[int] | None = None,
    ) -> None:
        if returns is not None and not (len(returns) == 2 and returns[0] < returns[1]):
            raise DriverError("robot_options: returns: must be [worst, best]")
        self._gymnasium, self._id = import_simulator("gymnasium"), id
        self._options = {"render_mode": "rgb_array", **(options or {})}
        self._tasks, self._rate, self._limits = tasks, rate, limits
        self._success_keys = (success_key,) if success_key else _SUCCESS_KEYS
        self._returns, self._seed_option = returns, seed_option
        self._velocities = velocities
        self._made_with: dict[str, Any] | None = None
        self.set_scene(next(iter(tasks or [""])), 0, {})
        self.reset()

    def describe_platform(self) -> dict[str, Any]:
        seen, (low, high) = self.observe(), self._action_limits()
        rate = self._rate or self._env.metadata.get("render_fps")
        # ManiSkill states its rate only under this name.
        rate = rate or getattr(self._env.unwrapped, "control_freq", None)
        if not rate:
            raise DriverError("robot_options: rate: the environment states no render_fps")
        limits = {"low": low, "high": high, "tolerance": _TOLERANCE * (high - low)}
        return {
            "name": self._id.rpartition(":")[2].replace("/", "-"),
            "rate": rate,
            "cameras": list(seen.images),
            "state": {name: np.size(values) for name, values in seen.state.items()},
            "actions": {ACTION_SPACE: {key: each.tolist() for key, each in limits.items()}},
        }

    def set_scene(self, task: str, seed: int, conditions: Mapping[str, str]) -> None:
        if self._tasks and task not in self._tasks:
            raise DriverError(f"robot_options: tasks: has {', '.join(self._tasks)}, not {task!r}")
        self._making = {"id": self._id, **self._options, **(self._tasks or {}).get(task, {})}
        if self._seed_option:
            self._making[self._seed_option] = seed
        self._seed, self._conditions = seed, conditions
        self._first_state: dict[str, Any] | None = None

    def reset(self) -> None:
        # Some environments draw from the global generators.
        random.seed(self._seed)
        np.random.seed(self._seed % 2**32)
        if self._seed_option or self._making != self._made_with:
            self.close()
            self._env, self._made_with = self._make(), self._making
        given = {"options": dict(self._conditions)} if self._conditions else {}
        self._seen, _ = self._env.reset(seed=self._seed, **given)
        self.episode_steps = self._env.spec.max_episode_steps
        self._last_action: Any = None
        self._return, self._over = 0.0, False
        self._succeeded: bool | None = None
        self._check_same_scene()

    def observe(self, cameras: Collection[str] | None = None) -> Observation:
        images, state = self._images_and_state()
        renders = "rgb_array" in self._env.metadata.get("render_modes", ())
        wanted = not images and (cameras is None or RENDERED in cameras)
        if wanted and renders and self._env.render_mode == "rgb_array":
            images[RENDERED] = _array(self._env.render())
        return Observation(images=images, **state)

    def act(self, action: Any) -> None:
        self._seen, reward, terminated, truncated, info = self._env.step(self._native(action))
        self._last_action = action
        self._return += float(reward)
        self._over = bool(terminated or truncated)
        for key in self._success_keys:
            if key in info:
                self._succeeded = self._succeeded or bool(info[key])

    def hold(self) -> None:
        """One step with the last targets and no velocity. If neither is known, nothing moves."""
        if self._velocities is not None and self._last_action is not None:
            still = self._last_action.copy()
            still[list(self._velocities)] = 0
            self.act(still)

    def episode_over(self) -> bool:
        return self._over or bool(self._succeeded and not self._returns)

    def progress(self) -> float:
        if self._returns:
            return float(np.interp(self._return, self._returns, [0, 1]))
        if self._succeeded is None:
            raise DriverError(
                f"the environment's info has no {' or '.join(self._success_keys)}: under "
                "robot_options give `success_key`, or `returns: [worst, best]` to score by reward"
            )
        return float(self._succeeded)

    def _make(self) -> Any:
        try:
            return self._gymnasium.make(**self._making)
        except TypeError as error:
            if not re.search("keyword argument 'render_mode'|takes no arguments", str(error)):
                raise
        # An environment that draws nothing need not take the keyword.
        return self._gymnasium.make(**{k: v for k, v in self._making.items() if k != "render_mode"})

    def _images_and_state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        images, state = {}, {}
        for path, values in _leaves(self._seen, ()):
            if values.dtype == np.uint8 and values.shape[2:] == (3,):
                images[path] = values
            elif values.dtype.kind in "biuf" and values.ndim < 3:
                state[_key(path, "state")] = values.ravel()
        return {_camera_name(path, images): image for path, image in images.items()}, state

    def _check_same_scene(self) -> None:
        state = self._images_and_state()[1]
        if self._first_state is None:
            self._first_state = {name: values.copy() for name, values in state.items()}
        for name, values in self._first_state.items():
            if not np.allclose(values, state[name], atol=1e-4):
                raise DriverError(
                    f"the same seed gave another {name}, so the policies would not meet the same "
                    "scene; if the environment takes its seed when it is made, set `seed_option`"
                )

    def _action_limits(self) -> tuple[Any, Any]:
        spaces, space = self._gymnasium.spaces, self._env.action_space
        if isinstance(space, spaces.Discrete):
            low, high = np.array([[space.start], [space.start + space.n - 1]])
        else:
            box = spaces.flatten_space(space)
            low, high = box.low, box.high
        if self._limits:
            low, high = (np.broadcast_to(each, np.shape(low)) for each in self._limits)
        elif type(self._env.unwrapped).__module__ == "gym_aloha.env":
            # It declares ±1, and takes joint angles.
            low, high = np.pi * low, np.pi * high
        if not np.isfinite([low, high]).all():
            raise DriverError("robot_options: limits: the actions have none, so give [low, high]")
        return np.array(low, float), np.array(high, float)

    def _native(self, action: Any) -> Any:
        spaces, space = self._gymnasium.spaces, self._env.action_space
        if isinstance(space, spaces.Discrete):
            return round(float(action[0]))
        return spaces.unflatten(space, action)


def _leaves(seen: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(seen, (Mapping, tuple)):
        for name, part in seen.items() if isinstance(seen, Mapping) else enumerate(seen):
            yield from _leaves(part, (*path, str(name)))
    else:
        yield path, _array(seen)


def _array(values: Any) -> Any:
    """ManiSkill gives torch tensors, each with a batch of one."""
    array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    return array[0] if array.ndim == 4 and len(array) == 1 else array


def _camera_name(path: tuple[str, ...], paths: Collection[tuple[str, ...]]) -> str:
    """Its last key or, where others end in that too, the keys that tell it from them."""
    alike = [other for other in paths if other[-1:] == path[-1:]]
    if len(alike) == 1:
        return _key(path[-1:], "image")
    own = [key for at, key in enumerate(path) if any(o[at : at + 1] != (key,) for o in alike)]
    name = _key(tuple(own), "image")
    return _key(path, "image") if any(other[-1] == name for other in paths) else name


def _key(path: tuple[str, ...], default: str) -> str:
    return re.sub(r"[^\w.-]", "_", ".".join(path)) or default
