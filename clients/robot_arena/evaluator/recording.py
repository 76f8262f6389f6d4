"""An episode's files, written as it runs: a video for each camera, and the trajectory."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.video.stream import VideoStream
from numpy.typing import ArrayLike

from robot_arena.evaluator.robot import Image
from robot_arena.wire.api.sessions import FileKind
from robot_arena.wire.config import DEFAULT_RESOLUTION

CONTROL_HZ = 15


def file_name(kind: FileKind) -> str:
    return f"{kind}.npz" if kind == FileKind.TRAJECTORY else f"{kind}.mp4"


class Recording:
    def __init__(self, folder: Path, files: contextlib.ExitStack) -> None:
        self._folder, self._files = folder, files
        self._videos: dict[str, tuple[OutputContainer, VideoStream]] = {}
        self._trajectory: defaultdict[str, list[Any]] = defaultdict(list)

    def add(self, views: Mapping[str, Image], **values: ArrayLike) -> None:
        for name, value in values.items():
            self._trajectory[name].append(np.array(value, dtype=np.float64))
        for name, image in views.items():
            container, stream = self._videos.get(name) or self._open(name, image)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            container.mux(stream.encode(frame))

    def finish(self) -> None:
        for container, stream in self._videos.values():
            container.mux(stream.encode())
        arrays: dict[str, Any] = {name: np.stack(rows) for name, rows in self._trajectory.items()}
        path = self._folder / file_name(FileKind.TRAJECTORY)
        np.savez_compressed(path, allow_pickle=False, **arrays)

    def _open(self, name: str, first: Image) -> tuple[OutputContainer, VideoStream]:
        path = self._folder / file_name(FileKind(name))
        # Or FFmpeg would take a colon in the path for a protocol.
        container = self._files.enter_context(av.open(f"file:{path}", "w", format="mp4"))
        options = {"preset": "veryfast", "crf": "23"}
        stream = container.add_stream("libx264", CONTROL_HZ, options)
        assert isinstance(stream, VideoStream)
        sides = first.shape[:2]
        scale = min(1, *(most / side for most, side in zip(DEFAULT_RESOLUTION, sides, strict=True)))
        # H.264 takes only even sides.
        stream.height, stream.width = (max(2, round(side * scale / 2) * 2) for side in sides)
        stream.pix_fmt, stream.thread_count = "yuv420p", 1
        self._videos[name] = container, stream
        return container, stream


@contextlib.contextmanager
def recording(folder: Path) -> Iterator[Recording]:
    with contextlib.ExitStack() as files:
        episode = Recording(folder, files)
        yield episode
        episode.finish()
