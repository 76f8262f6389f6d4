"""Choosing an experiment's rollouts, and handing their files to LeRobot."""

import contextlib
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from robot_arena.errors import UserError
from robot_arena.foreign.child import Child, find_python
from robot_arena.foreign.errors import DriverError
from robot_arena.wire.api.experiments import Experiment
from robot_arena.wire.api.platforms import StoredPlatform
from robot_arena.wire.api.rounds import Round
from robot_arena.wire.api.sessions import Episode
from robot_arena.wire.client import ArenaClient, segment
from robot_arena.wire.platforms import Platform

MAX_TRAJECTORY_BYTES = 2**30
_ENVIRONMENT = "environment_state"


class DataSetError(UserError):
    """No data set was written. The text says why."""


@dataclass(frozen=True)
class Selection:
    """The rollouts to keep. By default, all that count."""

    policies: Collection[str] = ()
    min_score: float = 0
    # Each is NAME=VALUE.
    conditions: Collection[str] = ()
    videos: bool = True


def write_data_set(
    client: ArenaClient,
    experiment: Experiment,
    folder: Path,
    python: str | None = None,
    selection: Selection = Selection(),
) -> str:
    """Writes a new data set, whole or not at all. Returns what to tell the user."""
    if folder.exists():
        raise DataSetError(f"{folder} exists; give another name")
    if experiment.manual or experiment.imported:
        raise DataSetError("the arena did not drive this experiment's robot, so it has no actions")
    reply = client.get(f"/platforms/{segment(experiment.platform)}")
    platform = StoredPlatform.model_validate(reply).description
    if platform is None or not platform.rate.is_integer():
        raise DataSetError("LeRobot needs a platform with a whole number of steps a second")
    rollouts, left_out = _complete(
        list(_selected(client, experiment, selection)), selection, platform
    )
    reasons = "".join(f" Left out: {count} {reason}." for reason, count in left_out.items())
    if not rollouts:
        raise DataSetError(f"there is no rollout to write.{reasons}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        root = Path(scratch).absolute() / "data-set"
        settings = str(root), experiment.name, platform.name.lower(), int(platform.rate)
        with _writer(python, *settings) as writer:
            spaces: set[str] = set()
            for round_, episode in rollouts:
                trajectory = _trajectory(client, episode, root.parent)
                spaces.add(_action_space(platform, trajectory, episode))
                if len(spaces) > 1:
                    raise DataSetError("the policies' actions may differ in kind: use --policy")
                arrays, names = _columns(platform, next(iter(spaces)), trajectory)
                steps = len(arrays["action"])
                arrays["score"] = np.full((steps, 1), episode.progress, np.float32)
                arrays["round"] = np.full((steps, 1), round_.number, np.int64)
                texts = {"policy": episode.policy} | {
                    f"condition.{name}".replace("/", "_"): round_.conditions.get(name, "")
                    for name in experiment.conditions
                }
                videos = {
                    f"observation.images.{video.camera}": str(_fetch(client, video.id, root.parent))
                    for video in episode.videos
                    if selection.videos
                }
                frames = trajectory.get("frame", np.arange(steps))
                # LIBERO renders upside down, and LeRobot's policies see it turned.
                turned = platform.name == "LIBERO"
                task = round_.instruction or round_.task
                writer.call("add", task, arrays, names, texts, videos, frames, turned)
                for path in videos.values():
                    Path(path).unlink()
        root.rename(folder)
    return f"Wrote {len(rollouts)} rollout{'s' * (len(rollouts) > 1)} to {folder}.{reasons}"


def _selected(
    client: ArenaClient, experiment: Experiment, selection: Selection
) -> Iterator[tuple[Round, Episode]]:
    if unknown := [name for name in selection.policies if name not in experiment.policies]:
        raise DataSetError(f"the policies are {', '.join(experiment.policies)}, not {unknown[0]}")
    path = f"/experiments/{segment(experiment.experiment_id)}/rounds"
    for item in client.items(path, condition=list(selection.conditions)):
        round_ = Round.model_validate(item)
        for episode in round_.episodes if round_.status == "scored" else ():
            wanted = not selection.policies or episode.policy in selection.policies
            if wanted and episode.progress is not None and episode.progress >= selection.min_score:
                yield round_, episode


def _complete(
    rollouts: list[tuple[Round, Episode]], selection: Selection, platform: Platform
) -> tuple[list[tuple[Round, Episode]], Counter[str]]:
    """Those with every file, since all of a data set's episodes have the same features."""
    cameras = {video.camera for _, episode in rollouts for video in episode.videos}
    cameras = cameras or set(platform.cameras)
    kept, left_out = [], Counter[str]()
    for round_, episode in rollouts:
        usable = {video.camera for video in episode.videos if video.state in ("ready", "pending")}
        if not episode.trajectory_url:
            left_out["without recorded actions"] += 1
        elif selection.videos and usable != cameras:
            left_out["whose videos were not kept or were taken down (see --no-videos)"] += 1
        else:
            kept.append((round_, episode))
    return kept, left_out


@contextlib.contextmanager
def _writer(python: str | None, *settings: object) -> Iterator[Child]:
    try:
        program = find_python(python or sys.executable)
        writer = Child(program, "LeRobot", "robot_arena.datasets.writer:Writer", *settings)
        try:
            yield writer
            writer.call("close")
        finally:
            writer.end()
    except DriverError as error:
        raise DataSetError(str(error)) from None


def _fetch(client: ArenaClient, upload: int, folder: Path) -> Path:
    """A file as the station recorded it."""
    path = folder / str(upload)
    path.write_bytes(client.send("GET", f"/media/{upload}/original").content)
    return path


def _trajectory(client: ArenaClient, episode: Episode, folder: Path) -> dict[str, Any]:
    assert episode.trajectory_url
    path = _fetch(client, int(episode.trajectory_url.split("/")[-2]), folder)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_TRAJECTORY_BYTES:
                raise ValueError("it is larger than 1 GiB")
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except (ValueError, zipfile.BadZipFile) as error:
        raise DataSetError(f"a trajectory of {episode.policy} cannot be read: {error}") from None
    finally:
        path.unlink()


def _action_space(platform: Platform, trajectory: Mapping[str, Any], episode: Episode) -> str:
    """The space's name. Where it was not recorded, text that differs from policy to policy."""
    if len(platform.actions) == 1:
        return next(iter(platform.actions))
    return str(trajectory.get("action_space", f"that of {episode.policy}"))


def _columns(
    platform: Platform, space: str, trajectory: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """LeRobot's features and their columns' names, as `arena policy serve` would feed them."""
    parts = ["state"] if "state" in platform.state else list(platform.state)
    joined = {
        "observation.state": [part for part in parts if part != _ENVIRONMENT],
        f"observation.{_ENVIRONMENT}": [part for part in platform.state if part == _ENVIRONMENT],
        "action": ["action"],
    }
    known = dict(platform.state_names)
    if space in platform.actions:
        known["action"] = platform.actions[space].names
    arrays, names = {}, {}
    for feature, sources in joined.items():
        if missing := [part for part in sources if part not in trajectory]:
            raise DataSetError(f"a trajectory has no {missing[0]}")
        if sources:
            arrays[feature] = np.hstack([trajectory[part] for part in sources], dtype=np.float32)
            names[feature] = [
                name
                for part in sources
                for name in known.get(part)
                or [f"{part}.{column}" for column in range(trajectory[part].shape[1])]
            ]
    return arrays, names
