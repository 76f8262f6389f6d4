"""An episode's files, written as it runs: a video for each camera, and the trajectory."""

import contextlib
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import ArrayLike

from robot_arena.wire.config import DEFAULT_RESOLUTION
from robot_arena.wire.images import Image
from robot_arena.wire.platforms import TRAJECTORY

Video = Literal["none", "small", "full"]
"""`full` keeps the cameras' own size, for a data set."""

# Steps whose images may wait for the encoder. This bounds the memory.
MAX_BACKLOG = 32
# The trajectory's own arrays, and the arguments of `numpy.savez`.
_TAKEN = ("action", "seconds", "frame", "action_space", "file", "allow_pickle")
_TIME_BASE = Fraction(1, 90_000)
# Reordered frames (bf) would give a video with pauses the wrong length. With a short look ahead
# (mbtree), this preset's files are about as small as `veryfast`'s, for a quarter less time.
_ENCODING = {"preset": "superfast", "bf": "0", "x264-params": "mbtree=1:rc-lookahead=5"}
_QUALITY = {"small": {"crf": "23"}, "full": {"crf": "18"}}


def episode_files(folder: Path) -> dict[str, Path]:
    """A rollout's files, under the names that the arena takes them by."""
    paths = [*sorted(folder.glob("*.mp4")), *folder.glob(f"{TRAJECTORY}.npz")]
    return {path.stem: path for path in paths}


class Recording:
    """Another thread encodes. If it falls behind a real robot, frames are left out of the videos.

    A frame has the time at which it was seen, so a video plays in real time, pauses included.
    The trajectory has a row for each step, and its `frame` is that step's place in the videos.
    """

    def __init__(
        self, folder: Path, rate: float, video: Video, real_time: bool, files: contextlib.ExitStack
    ) -> None:
        self._folder, self._video, self._real_time, self._files = folder, video, real_time, files
        self._rate = Fraction(rate).limit_denominator(1000)
        self._period = round(1 / self._rate / _TIME_BASE)
        self._videos: dict[str, tuple[OutputContainer, VideoStream]] = {}
        self._columns: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._scalers: defaultdict[str, VideoReformatter] = defaultdict(VideoReformatter)
        self._encoder = ThreadPoolExecutor(1)
        self._backlog: deque[Future[None]] = deque()
        self._latest: tuple[Mapping[str, Image], float] = {}, 0.0
        self._frame_of_step: list[int] = []
        self._frames, self._pts = 0, -1
        self.steps = 0
        # Given by the control loop. `seconds` is the rollout's length, once it has ended.
        self.action_space, self.seconds = "", 0.0

    @property
    def frames_left_out(self) -> int:
        return len(self._frame_of_step) - self._frames

    def add(
        self,
        views: Mapping[str, Image],
        seen_at: float,
        state: Mapping[str, ArrayLike],
        action: ArrayLike,
        acted_at: float,
    ) -> None:
        values = {f"state_{name}" if name in _TAKEN else name: state[name] for name in state}
        for name, value in (values | {"action": action, "seconds": acted_at}).items():
            self._columns[name] += np.asarray(value, np.float64).tobytes()
        if views and self._video != "none":
            self._latest = views, seen_at if self.steps else 0.0
            if self._has_room():
                self._backlog.append(self._encoder.submit(self._encode, *self._latest))
                self._frames += 1
            self._frame_of_step.append(self._frames - 1)
        self.steps += 1

    def finish(self) -> None:
        self._encoder.shutdown()
        for encoding in self._backlog:
            encoding.result()
        arrays: dict[str, Any] = {"action_space": np.array(self.action_space)}
        for name, values in self._columns.items():
            column = np.frombuffer(values)
            arrays[name] = column if name == "seconds" else column.reshape(self.steps, -1)
        if self._frames:
            self._end_videos()
            arrays["frame"] = np.array(self._frame_of_step)
        np.savez_compressed(self._folder / f"{TRAJECTORY}.npz", allow_pickle=False, **arrays)

    def _has_room(self) -> bool:
        """Whether the encoder can take a frame. A simulator waits until it can."""
        while self._backlog and self._backlog[0].done():
            self._backlog.popleft().result()
        if len(self._backlog) >= MAX_BACKLOG and not self._real_time:
            self._backlog.popleft().result()
        return len(self._backlog) < MAX_BACKLOG

    def _end_videos(self) -> None:
        """The last frame shows how the episode ended, and stays until it did."""
        views, seen_at = self._latest
        if self.steps > 1 and self._frame_of_step[-1] == self._frame_of_step[-2]:
            self._encode(views, seen_at)
            self._frame_of_step[-1], self._frames = self._frames, self._frames + 1
        if (self.seconds - seen_at) * self._rate > 1.5:
            self._encode(views, self.seconds - 1 / self._rate)
        for container, stream in self._videos.values():
            self._write(container, stream.encode())

    def _encode(self, views: Mapping[str, Image], seconds: float) -> None:
        self._pts = max(round(seconds * _TIME_BASE.denominator), self._pts + 1)
        for name, image in views.items():
            container, stream = self._videos.get(name) or self._open(name, image)
            frame = av.VideoFrame.from_numpy_buffer(image, format="rgb24")
            # By default scaling takes every core, and the control loop needs one.
            frame = self._scalers[name].reformat(
                frame, stream.width, stream.height, "yuv420p", threads=1
            )
            frame.pts, frame.time_base = self._pts, _TIME_BASE
            self._write(container, stream.encode(frame))

    def _write(self, container: OutputContainer, packets: Iterable[Any]) -> None:
        for packet in packets:
            # Only the last frame's is used. The others last until the next.
            packet.duration = self._period
            container.mux(packet)

    def _open(self, name: str, first: Image) -> tuple[OutputContainer, VideoStream]:
        # Or FFmpeg would take a colon in the path for a protocol.
        path = f"file:{self._folder / name}.mp4"
        container = self._files.enter_context(av.open(path, "w", format="mp4"))
        stream = container.add_stream("libx264", self._rate, _ENCODING | _QUALITY[self._video])
        assert isinstance(stream, VideoStream)
        stream.codec_context.time_base = _TIME_BASE
        sides = first.shape[:2]
        scale = min(1, *(most / side for most, side in zip(DEFAULT_RESOLUTION, sides, strict=True)))
        if self._video == "full":
            scale = 1
        # H.264 takes only even sides.
        stream.height, stream.width = (max(2, round(side * scale / 2) * 2) for side in sides)
        stream.pix_fmt, stream.thread_count = "yuv420p", 1
        self._videos[name] = container, stream
        return container, stream


@contextlib.contextmanager
def recording(folder: Path, rate: float, video: Video, *, real_time: bool) -> Iterator[Recording]:
    """The files are complete afterwards, also if the rollout was broken off."""
    with contextlib.ExitStack() as files:
        episode = Recording(folder, rate, video, real_time, files)
        try:
            yield episode
        finally:
            episode.finish()
