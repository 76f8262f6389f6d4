"""A running GR00T server as a source."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from robot_arena.foreign.errors import DriverError, explained
from robot_arena.serving.fingerprints import fingerprint
from robot_arena.serving.processes import Processes
from robot_arena.serving.source import Policy, Source
from robot_arena.wire import droid
from robot_arena.wire.config import Playback, Resolution
from robot_arena.wire.platforms import BUILT_IN, Platform, observation_key

_PING_SECONDS, _REPLY_SECONDS = 4, 120
# What NVIDIA's own client for DROID does.
_DROID = {
    "action_space": "joint_position",
    "actions": ["joint_position", "gripper_position"],
    "image_resolution": (180, 320),
}
_DROID_ROWS = 15


class Gr00tSource(Source):
    KEY = "gr00t"
    # As tcp://HOST:PORT.
    gr00t: str
    # It is also taken for a platform with DROID's keys.
    preset: Literal["droid"] | None = None
    # The platform's name for each of the server's video keys that differs.
    cameras: dict[str, str] = {}  # noqa: RUF012
    # The same for its state keys. A part of one is written as joint_position[0:5].
    state: dict[str, str] = {}  # noqa: RUF012
    # The action keys to join, if not all of them in the server's order.
    actions: list[str] = []  # noqa: RUF012
    # Images are padded to this size. Without it they keep the camera's.
    image_resolution: Resolution | None = None

    def resolved(self, folder: Path, python: str | Path | None = None) -> Self:
        if not (given := re.fullmatch(r"(?:tcp://)?([\w.-]+)(:\d{1,5})?/?", self.gr00t)):
            raise ValueError("gr00t: give the server's address, as tcp://HOST:PORT")
        address = f"tcp://{given[1]}{given[2] or ':5555'}"
        source = self.model_copy(update={"gr00t": address})
        with contextlib.closing(_Gr00t(source)) as server:
            server.client.call("ping", _PING_SECONDS)
        return source

    def fingerprint(self) -> str:
        """The server tells nothing of its weights, so this covers only how it is reached."""
        return fingerprint([], self.model_dump_json(exclude={*Playback.model_fields}))

    def policy(self, processes: Processes) -> Policy:
        return _Gr00t(self)


class _Gr00t(Policy):
    def __init__(self, source: Gr00tSource) -> None:
        from robot_arena.serving.gr00t_client import Gr00tClient

        self._source, self.client = source, Gr00tClient(source.gr00t)
        self._is_droid = self._flat = False
        self._begun: set[str] = set()

    def load(self) -> None:
        config = self.client.call("get_modality_config", _REPLY_SECONDS)
        with explained("the GR00T server does not describe its inputs"):
            kinds = ("video", "state", "action", "language")
            self._keys = {kind: list(config[kind]["modality_keys"]) for kind in kinds}
            # The steps that it reads, where 0 is the present and -1 the one before.
            self._times = {kind: list(config[kind]["delta_indices"]) for kind in kinds[:2]}

    def fit(self, platform: Platform | None) -> dict[str, Any]:
        source = self._source
        platform = platform or (BUILT_IN[droid.NAME] if source.preset else None)
        if platform is None:
            raise DriverError("a GR00T server names no robot: give --platform")
        self._is_droid = platform.official
        if source.preset and not self._is_droid:
            raise DriverError(f"the preset {source.preset} is not for {platform.name}")
        if self._is_droid:
            usual = {key: value for key, value in _DROID.items() if not getattr(source, key)}
            self._source = source = source.model_copy(update=usual)
        for option, kind in (("cameras", "video"), ("state", "state"), ("actions", "action")):
            if unknown := [key for key in getattr(source, option) if key not in self._keys[kind]]:
                known = ", ".join(self._keys[kind])
                raise DriverError(f"{option}: the server has {known}, not {unknown[0]}")
        cameras = [source.cameras.get(key, key) for key in self._keys["video"]]
        history = 1 - min(0, *self._times["video"], *self._times["state"])
        self._try_out(platform, source.space_on(platform), cameras, history)
        return {
            "action_space": source.space_on(platform),
            "cameras": cameras,
            "image_resolution": source.image_resolution,
            "pad_images": source.image_resolution is not None,
            "native_images": source.image_resolution is None,
            "history": history,
            "platform": platform.name,
        }

    def infer(self, episode: str, request: Mapping[str, Any], playback: Playback) -> NDArray[Any]:
        if episode not in self._begun:
            self.client.call("reset", _REPLY_SECONDS, options=None)
            self._begun.add(episode)
        rows = self._ask([*request["history"], request], request.get("prompt", ""))
        waits = (playback.execution or "wait") == "wait"
        return rows[:_DROID_ROWS] if self._is_droid and waits and not playback.rows else rows

    def end_episode(self, episode: str) -> None:
        self._begun.discard(episode)

    def close(self) -> None:
        self.client.close()

    def _try_out(self, platform: Platform, space: str, cameras: list[str], history: int) -> None:
        """One inference: the server tells neither its widths nor whether its keys are flat."""
        image = np.zeros((*(self._source.image_resolution or (480, 640)), 3), np.uint8)
        step: dict[str, Any] = {observation_key(camera): image for camera in cameras}
        for name, size in platform.state.items():
            step[observation_key(name)] = np.array(platform.rest.get(name, [0.0] * size))
        try:
            rows = self._ask([step] * history, "")
        except DriverError as refusal:
            self._flat = True
            try:
                rows = self._ask([step] * history, "")
            except DriverError:
                raise refusal from None
        if space in platform.actions and rows.shape[1] != platform.actions[space].width:
            raise DriverError(
                f"the server's actions have {rows.shape[1]} values, and {platform.name}'s {space} "
                f"has {platform.actions[space].width}; `actions` names those to join, of "
                + ", ".join(self._keys["action"])
            )

    def _ask(self, steps: Sequence[Mapping[str, Any]], task: str) -> NDArray[Any]:
        observation: dict[str, Any] = {
            kind: {
                key: np.stack([read(steps[time - 1], key) for time in self._times[kind]])[None]
                for key in self._keys[kind]
            }
            for kind, read in (("video", self._image), ("state", self._state))
        }
        if self._flat:  # As its wrapper for simulators takes them.
            flat = {f"{kind}.{k}": v for kind, each in observation.items() for k, v in each.items()}
            observation = flat | {key: [task] for key in self._keys["language"]}
        else:
            observation["language"] = {key: [[task]] for key in self._keys["language"]}
        reply = self.client.call(
            "get_action", _REPLY_SECONDS, observation=observation, options=None
        )
        with explained("the GR00T server's actions cannot be joined"):
            named = {key.removeprefix("action."): rows for key, rows in reply[0].items()}
            keys = self._source.actions or self._keys["action"]
            return np.concatenate([named[key][0] for key in keys], axis=1, dtype=np.float32)

    def _image(self, step: Mapping[str, Any], key: str) -> NDArray[Any]:
        return np.asarray(step[observation_key(self._source.cameras.get(key, key))])

    def _state(self, step: Mapping[str, Any], key: str) -> NDArray[Any]:
        if self._is_droid and key == "eef_9d" and key not in self._source.state:
            return _hand_pose(step[observation_key("cartesian_position")])
        part = re.fullmatch(r"(.+?)(?:\[(\d*):(\d*)\])?", self._source.state.get(key, key))
        if not part or observation_key(part[1]) not in step:
            raise DriverError(
                f"state: say which of the platform's the server's {key} is, as in "
                f"{key}=joint_position[0:5]"
            )
        columns = slice(*(int(end) if end else None for end in part.group(2, 3)))
        return np.asarray(step[observation_key(part[1])], np.float32).ravel()[columns]


def _hand_pose(pose: NDArray[Any]) -> NDArray[np.float32]:
    """DROID's hand pose as GR00T has it: the position, and two rows of a rotation matrix."""
    from scipy.spatial.transform import Rotation

    x, y, z = Rotation.from_euler("XYZ", np.array(pose[3:])).as_matrix().T
    # Its training data names the hand's axes differently.
    matrix = np.column_stack([-y, z, -x])
    return np.concatenate([pose[:3], *matrix[:2]], dtype=np.float32)
