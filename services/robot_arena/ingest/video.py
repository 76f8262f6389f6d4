"""Checking an untrusted video, and making the copy and the picture that a browser shows."""

import errno
import hashlib
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer
from av.video import VideoFrame, VideoStream
from av.video.reformatter import VideoReformatter
from PIL import Image

from robot_arena.ingest.display import Display
from robot_arena.ingest.jobs import (
    FIRST_FRAME,
    ORIGINAL,
    STREAMABLE,
    BrokenVideo,
    Limits,
    Summary,
)

# None of these containers refers to another file, and with no protocol none could be opened.
_FORMATS = "mov,matroska,avi"
_CODECS = ("h264", "hevc", "mpeg4", "mjpeg", "vp8", "vp9", "libdav1d")
_BROWSER_CODECS = ("h264", "vp9", "libdav1d")
_BROWSER_PIXELS = ("yuv420p", "yuvj420p")
# Compression leaves this much ripple, out of 255, on a picture of one colour.
_RIPPLE = 8
_TICK = Fraction(1, 90_000)


def prepare(folder: Path, limits: Limits) -> Summary:
    """Read `ORIGINAL` in `folder`, and write `STREAMABLE` and `FIRST_FRAME` beside it."""
    original, copy = folder / ORIGINAL, folder / STREAMABLE
    with _broken_on_error("it is damaged"):
        with _opened(original, limits) as (container, stream):
            summary = _summarize(container, stream, limits, folder / FIRST_FRAME)
            codec = stream.codec_context
            playable = codec.name in _BROWSER_CODECS and codec.pix_fmt in _BROWSER_PIXELS
        if playable and _remux(original, copy, limits):
            return summary
        _transcode(original, copy, limits, summary)
    return summary._replace(transcoded=True)


@contextmanager
def _broken_on_error(cause: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise BrokenVideo("checking it takes too much memory") from None
    except av.FFmpegError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise BrokenVideo(cause) from None


@contextmanager
def _opened(path: Path, limits: Limits) -> Iterator[tuple[InputContainer, VideoStream]]:
    guards = {
        "format_whitelist": _FORMATS,
        "protocol_whitelist": "none",
        "codec_whitelist": ",".join(_CODECS),
        "max_streams": "16",
    }
    with path.open("rb") as file:
        with _broken_on_error("it is not a whole MP4, MOV, MKV, WebM or AVI file"):
            container = av.open(file, "r", container_options=guards, metadata_errors="ignore")
        with container:
            if not container.streams.video:
                raise BrokenVideo("it has no video track")
            stream = container.streams.video[0]
            codec = stream.codec_context
            if codec is None or codec.name not in _CODECS:
                raise BrokenVideo("its codec is not H.264, HEVC, MPEG-4, MJPEG, VP8, VP9 or AV1")
            _check_size(codec.width, codec.height, limits)
            codec.thread_count = 1
            yield container, stream


def _check_size(width: int, height: int, limits: Limits) -> None:
    if width * height > limits.pixels:
        raise BrokenVideo(f"its frames are {width}x{height}, over {limits.pixels} pixels")


def _frames(container: InputContainer, stream: VideoStream, limits: Limits) -> Iterator[VideoFrame]:
    for number, packet in enumerate(container.demux(stream)):
        # The last packet is empty, and only flushes the decoder.
        if number > limits.frames:
            raise BrokenVideo(f"it has over {limits.frames} frames")
        if packet.is_corrupt:
            raise BrokenVideo("it is cut short")
        for frame in stream.decode(packet):
            _check_size(frame.width, frame.height, limits)
            if frame.is_corrupt:
                raise BrokenVideo("it is damaged")
            yield frame


def _summarize(
    container: InputContainer, stream: VideoStream, limits: Limits, still: Path
) -> Summary:
    fingerprint, size = _Fingerprint(), (0, 0)
    times: list[float] = []
    for frame in _frames(container, stream, limits):
        if not times:
            size = (display := Display(stream, frame)).size
            display.picture(frame).save(still, quality=85)
        fingerprint.add(frame)
        times.append(frame.time or 0.0)
    if not times:
        raise BrokenVideo("it has no frames")
    span = max(times) - min(times)
    step = span / (len(times) - 1) if span else 1 / float(stream.guessed_rate or 10)
    seconds = step * len(times)
    # A file cut between two frames shows it only by ending before its header says.
    stated = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
    if max(max(times) + step, seconds) + 1 < stated:
        raise BrokenVideo("it is cut short")
    return Summary(len(times), round(seconds, 3), *size, fingerprint.value())


class _Fingerprint:
    """A digest of decoded pixels, which neither a container nor its metadata can change."""

    def __init__(self) -> None:
        self._digest = hashlib.sha256()
        self._reformatter = VideoReformatter()
        self._levels: list[set[int]] = [set(), set(), set()]
        self._blank = True

    def add(self, frame: VideoFrame) -> None:
        if frame.format.name not in _BROWSER_PIXELS:
            frame = self._reformatter.reformat(frame, format="yuv420p")
        for plane, levels in zip(frame.planes, self._levels, strict=True):
            # Rows are padded in memory, by an amount that depends on the machine.
            size = plane.width, plane.height
            pixels = Image.frombytes("L", size, bytes(plane), "raw", "L", plane.line_size)
            self._digest.update(pixels.tobytes())
            if self._blank:
                levels.update(level for level, count in enumerate(pixels.histogram()) if count)
                self._blank = max(levels) - min(levels) <= _RIPPLE

    def value(self) -> str | None:
        """Returns None for a video of one colour, which many honest uploads would share."""
        return None if self._blank else self._digest.hexdigest()


def _streamable(path: Path) -> OutputContainer:
    return av.open(str(path), "w", format="mp4", container_options={"movflags": "+faststart"})


def _remux(original: Path, copy: Path, limits: Limits) -> bool:
    """False if MP4 cannot hold the packets as they are. Sound and metadata are left out."""
    with _opened(original, limits) as (container, stream):
        if container.format.name == "avi":
            # It does not record the order in which frames are shown.
            return False
        try:
            with _streamable(copy) as output:
                track = output.add_stream_from_template(stream, opaque=True)
                for packet in container.demux(stream):
                    if packet.is_discard:
                        # A trimmed file hides frames, which a copy might show.
                        return False
                    if packet.size:
                        packet.stream = track
                        output.mux(packet)
        except (av.FFmpegError, ValueError):
            return False
    return True


def _transcode(original: Path, copy: Path, limits: Limits, summary: Summary) -> None:
    rate = Fraction(summary.frames / max(summary.seconds, 0.001)).limit_denominator(1001)
    rate = min(max(rate, Fraction(1, 10)), Fraction(240))
    with _opened(original, limits) as (container, stream), _streamable(copy) as output:
        track = output.add_stream("libx264", rate, {"preset": "veryfast"})
        assert isinstance(track, VideoStream)
        frames = _frames(container, stream, limits)
        display = Display(stream, first := next(frames))
        model = display.playable(first)
        track.pix_fmt, track.codec_context.thread_count = "yuv420p", 1
        for name in ("width", "height", "colorspace", "color_primaries", "color_trc"):
            setattr(track, name, getattr(model, name))
        track.set_display_matrix(display.matrix)
        track.codec_context.time_base = track.time_base = _TICK
        start, last = first.time or 0.0, -1
        for number, shown in enumerate(itertools.chain([first], frames)):
            # Pauses are kept. AVI has no times of its own, and a damaged file's may go back.
            timed = shown.time is not None and container.format.name != "avi"
            seconds = (shown.time or 0.0) - start if timed else float(number / rate)
            frame, last = display.playable(shown), max(round(seconds / _TICK), last + 1)
            frame.pts, frame.time_base = last, _TICK
            frame.pict_type = av.video.frame.PictureType.NONE
            output.mux(track.encode(frame))
        output.mux(track.encode())
