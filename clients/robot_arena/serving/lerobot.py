"""A LeRobot checkpoint as a source."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from robot_arena.foreign.errors import DriverError
from robot_arena.serving import lerobot_files as files
from robot_arena.serving.lerobot_inputs import (
    FROM_SCRATCH,
    LIBERO,
    STATE,
    looks_like_libero,
    match_inputs,
    trained_shapes,
    uncertain_cameras,
)
from robot_arena.serving.processes import Processes
from robot_arena.serving.source import Policy, Source, ask_once, python_of
from robot_arena.wire.config import Playback
from robot_arena.wire.platforms import Platform

_HOSTED = "lerobot:Checkpoints"
# What LeRobot's arms take.
_USUAL_SPACE = "joint_position"


class LeRobotSource(Source):
    KEY = "lerobot"
    # A folder, or a name on the hub.
    lerobot: str
    python: str | None = None
    device: str | None = None
    # The platform's name for each of the checkpoint's cameras that differs.
    cameras: dict[str, str] = {}  # noqa: RUF012
    # The parts of the platform's state that `observation.state` joins.
    state: list[str] = []  # noqa: RUF012
    # An adapter's base model, if it is not where the adapter says.
    base: str | None = None
    # Lets it run code from the hub, as pi0_fast's tokenizer must.
    trust_remote_code: bool = False
    # Fields of LeRobot's RTCConfig.
    rtc: dict[str, str | int | float] = {}  # noqa: RUF012

    @property
    def step(self) -> int | None:
        return files.training_step(Path(self.lerobot))

    def resolved(self, folder: Path, python: str | Path | None = None) -> Self:
        python = python_of(self.python, folder, python)
        path = _found(self.lerobot, [folder], python)
        steps = files.run_checkpoints(path)
        if steps:
            raise ValueError(f"{path} is a training run: name one step, such as {steps / 'last'}")
        path = files.model_folder(path)
        files.require_whole(path)
        kind = files.settings(path / files.CONFIG)["type"]
        if self.execution == "rtc" and kind in FROM_SCRATCH:
            raise ValueError(_not_offered("rtc", kind))
        base = self._base(path, folder, python)
        return self.model_copy(update={"lerobot": str(path), "python": python, "base": base})

    def fingerprint(self) -> str:
        folder, base = Path(self.lerobot), Path(self.base) if self.base else None
        files.require_whole(folder)
        return files.fingerprint(folder, base)

    def policy(self, processes: Processes) -> Policy:
        return _Checkpoint(self, processes)

    def _base(self, adapter: Path, folder: Path, python: str | None) -> str | None:
        if not (adapter / files.ADAPTER).exists():
            if self.base:
                raise ValueError(f"base: {adapter} is not an adapter")
            return None
        stated = files.settings(adapter / files.ADAPTER)
        try:
            if self.base:
                base = _found(self.base, [folder], python)
            else:
                # A relative path starts where training did, which is usually above its outputs.
                name, places = str(stated.get("base_model_name_or_path")), adapter.parents
                base = _found(name, [*places, folder], python, stated.get("revision"))
            base = files.model_folder(base)
            files.require_weights(base)
        except ValueError as error:
            raise ValueError(f"the adapter's base: {error}; `base` says where it is") from None
        return str(base)


class _Checkpoint(Policy):
    def __init__(self, source: LeRobotSource, processes: Processes) -> None:
        self._source, self._process = source, processes.get(source.python, _HOSTED)
        self._fingerprint = source.fingerprint()
        self.weights_key = f"{source.python} {source.device} {self._fingerprint}"
        base = Path(source.base) if source.base else None
        self.weights = sum(f.stat().st_size for f in files.weight_files(Path(source.lerobot), base))
        # For each of the checkpoint's joints, its column on the platform.
        self._columns: list[int] = []

    def load(self) -> None:
        source = self._source
        where = (source.lerobot, source.base, source.device, source.trust_remote_code)
        self._about = self._process.call("load", self.weights_key, *where)
        if source.fingerprint() != self._fingerprint:
            raise DriverError(f"{source.lerobot} has been overwritten")
        self.check(source)
        # A model that loads and cannot act is refused now, and not at the robot.
        shapes = trained_shapes(self._about)
        try:
            self._about["action_width"] = self._try_out(shapes).shape[1]
        except DriverError as error:
            raise DriverError(f"this {self._about['type']} cannot be served: {error}") from None
        # Some models mask a camera that they are not given, and others fail without it.
        self._about["optional"] = uncertain = uncertain_cameras(self._about)
        if uncertain and sum(len(shape) == 3 for shape in shapes.values()) > 1:
            try:
                self._try_out({name: shapes[name] for name in shapes if name != uncertain[-1]})
            except DriverError:
                self._about["optional"] = []

    def check(self, playback: Playback) -> None:
        kind, most = self._about["type"], self._about["rows"]
        if (playback.execution or "wait") not in self._about["executions"]:
            raise DriverError(_not_offered(str(playback.execution), kind))
        if playback.rows and playback.rows > most:
            raise DriverError(f"rows: this {kind} gives at most {most} at a time")

    def fit(self, platform: Platform | None) -> dict[str, Any]:
        source, about = self._source, self._about
        space = source.space_on(platform) if platform else source.action_space or _USUAL_SPACE
        if platform is None and space in LIBERO.actions and looks_like_libero(about):
            platform = LIBERO
        self._inputs = inputs = match_inputs(about, platform, source.cameras, source.state)
        names = about["action_names"]
        if platform and space in platform.actions:
            limits = platform.actions[space]
            if limits.width != about["action_width"]:
                raise DriverError(
                    f"the checkpoint's actions have {about['action_width']} values, and "
                    f"{platform.name}'s {space} has {limits.width}"
                )
            if names and sorted(names) == sorted(limits.names):
                self._columns, names = [limits.names.index(name) for name in names], limits.names
        return {
            "action_space": space,
            "action_names": names,
            "cameras": list(inputs.cameras.values()),
            "optional_cameras": [inputs.cameras[name] for name in inputs.optional],
            "image_resolution": inputs.resolution,
            "native_images": not inputs.resized,
            "history": about["history"],
            "takes_seed": True,
        }

    def infer(self, episode: str, request: Mapping[str, Any], playback: Playback) -> NDArray[Any]:
        steps = [self._inputs.taken_from(step) for step in (*request["history"], request)]
        for step in steps if self._columns else ():
            if len(step.get(STATE, ())) == len(self._columns):
                step[STATE] = step[STATE][self._columns]
        rows = self._ask(
            episode,
            playback,
            request.get("seed"),
            task=request.get("prompt", ""),
            steps=steps,
            unplayed=len(request.get("unplayed", ())),
            delay=request.get("delay", 0),
        )
        return rows[:, np.argsort(self._columns)] if self._columns else rows

    def end_episode(self, episode: str) -> None:
        self._process.call("end_episode", episode)

    def free_gpu_bytes(self) -> int | None:
        free: int | None = self._process.call("free_gpu_bytes", self._source.device)
        return free

    def unload(self) -> None:
        self._process.call("unload", self.weights_key)

    def _try_out(self, shapes: Mapping[str, Sequence[int]]) -> NDArray[Any]:
        blank = {
            name: np.zeros((*shape[1:], 3), "u1") if len(shape) == 3 else np.zeros(shape, "f4")
            for name, shape in shapes.items()
        }
        try:
            steps = [blank] * self._about["history"]
            return self._ask("trial", self._source, 0, task="hold still", steps=steps)
        finally:
            self.end_episode("trial")

    def _ask(self, episode: str, how: Playback, seed: int | None, **request: Any) -> NDArray[Any]:
        execution, rtc = how.execution or "wait", self._source.rtc
        settings = {"execution": execution, "rows": how.rows, "rtc": rtc, "seed": seed}
        return np.asarray(self._process.call("infer", self.weights_key, episode, settings, request))


def _found(name: str, places: list[Path], python: str | None, revision: str | None = None) -> Path:
    """The real folder that `name` is from one of `places`, or its download from the hub."""
    paths = [place / Path(name).expanduser() for place in places]
    for path in paths:
        if path.is_dir():
            return path.resolve()
    if not paths[-1].parent.exists() and re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        return _download(name, revision, python)
    raise ValueError(f"there is no folder {paths[-1].absolute()}")


@cache  # A run's adapters share their base.
def _download(name: str, revision: str | None, python: str | None) -> Path:
    return Path(ask_once(python, (_HOSTED,), "download", name, revision))


def _not_offered(execution: str, kind: str) -> str:
    if execution == "overlap":
        return f"execution: this {kind} must see every step, so it cannot overlap"
    return f"execution: {kind} has no rtc, which needs a model such as pi05 and LeRobot 0.7"
