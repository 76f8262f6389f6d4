"""Writes a data set with LeRobot's own code. It runs under LeRobot's Python."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from robot_arena.foreign.errors import DriverError, explained


class Writer:
    def __init__(self, root: str, name: str, robot: str, rate: int) -> None:
        try:
            from lerobot.datasets.lerobot_dataset import LeRobotDataset
        except ImportError as error:
            raise DriverError(
                f"{sys.executable} cannot write LeRobot data sets ({error}): give --python an "
                "environment with `lerobot[dataset]`"
            ) from None
        self._create = LeRobotDataset.create
        self._settings = {
            "repo_id": f"arena/{name}",
            "root": root,
            "robot_type": robot,
            "fps": rate,
        }
        self._data_set: Any = None

    def add(
        self,
        task: str,
        arrays: Mapping[str, Any],
        names: Mapping[str, Sequence[str]],
        texts: Mapping[str, str],
        videos: Mapping[str, str],
        frames: Sequence[int],
        turned: bool,
    ) -> None:
        """One episode. `arrays` have a row for each step, and `frames` its place in the videos."""
        with explained("LeRobot failed to write an episode"):
            films = {key: _images(path, frames) for key, path in videos.items()}
            for step in range(len(arrays["action"])):
                images = {key: next(film) for key, film in films.items()}
                if turned:
                    images = {key: image[::-1, ::-1].copy() for key, image in images.items()}
                values = {key: rows[step] for key, rows in arrays.items()}
                if self._data_set is None:
                    features = _features(values, names, texts, images)
                    self._data_set = self._create(features=features, **self._settings)
                self._data_set.add_frame({**values, **texts, **images, "task": task})
            self._data_set.save_episode(parallel_encoding=False)

    def close(self) -> None:
        data_set, self._data_set = self._data_set, None
        if data_set is not None:
            with explained("LeRobot failed to finish the data set"):
                data_set.finalize()


def _features(
    values: Mapping[str, Any],
    names: Mapping[str, Sequence[str]],
    texts: Mapping[str, str],
    images: Mapping[str, Any],
) -> dict[str, Any]:
    features: dict[str, Any] = {
        key: {"dtype": "string", "shape": (1,), "names": None} for key in texts
    }
    for key, row in values.items():
        features[key] = {"dtype": row.dtype.name, "shape": row.shape, "names": names.get(key)}
    for key, image in images.items():
        axes = ["height", "width", "channels"]
        features[key] = {"dtype": "video", "shape": image.shape, "names": axes}
    return features


def _images(path: str, frames: Sequence[int]) -> Iterator[Any]:
    """These frames of a video. One repeats where the station had to leave a frame out."""
    import av

    with av.open(f"file:{path}", format="mp4") as video:
        counts = np.bincount(frames)
        for number, frame in enumerate(video.decode(video=0)):
            if number < len(counts):
                yield from [frame.to_ndarray(format="rgb24")] * counts[number]
    raise DriverError("a video has fewer frames than its rollout has steps")
