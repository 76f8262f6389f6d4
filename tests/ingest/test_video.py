import io
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from robot_arena.ingest.jobs import FIRST_FRAME, ORIGINAL, STREAMABLE, BrokenVideo, Limits
from robot_arena.ingest.video import prepare
from tests.support.videos import encode, mp4, pictures, repackaged

LIMITS = Limits(frames=1000, pixels=4096 * 2304, cpu_seconds=60, memory_bytes=2**30)


@pytest.fixture
def check(tmp_path):
    def run(data, **limits):
        (tmp_path / ORIGINAL).write_bytes(data)
        return prepare(tmp_path, LIMITS._replace(**limits))

    return run


def decoded(data):
    with av.open(io.BytesIO(data)) as container:
        codec = container.streams.video[0].codec_context
        frames = [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode()]
        return (codec.name, codec.pix_fmt), *zip(*frames, strict=True)


def alike(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean() < 20


def test_an_official_video_gets_its_index_first_and_keeps_every_pixel(check, tmp_path):
    original = mp4(1, 40, 512, 288)
    assert check(original)[:4] == (40, 4.0, 512, 288)
    copy = (tmp_path / STREAMABLE).read_bytes()
    assert original.index(b"mdat") < original.index(b"moov")
    assert copy.index(b"moov") < copy.index(b"mdat")
    (_, times, frames), (_, own_times, own_frames) = decoded(copy), decoded(original)
    assert times == own_times
    assert np.array_equal(frames, own_frames)
    with Image.open(tmp_path / FIRST_FRAME) as still:
        assert still.format == "JPEG"
        assert alike(still, frames[0])
        assert not alike(still, frames[-1])


@pytest.mark.parametrize(
    ("container", "codec", "pixels", "kept_as"),
    [
        ("mov", "libx264", "yuv420p", "h264"),
        ("matroska", "libx264", "yuv420p", "h264"),
        ("webm", "libvpx-vp9", "yuv420p", "vp9"),
        ("mp4", "libsvtav1", "yuv420p", "libdav1d"),
        ("mp4", "libx264", "yuv444p", None),
        ("mp4", "libx264", "yuv420p10le", None),
        ("mp4", "libx265", "yuv420p", None),
        ("mp4", "mpeg4", "yuv420p", None),
        ("webm", "libvpx", "yuv420p", None),
        ("avi", "mjpeg", "yuvj422p", None),
        ("avi", "libx264", "yuv420p", None),
    ],
)
def test_only_what_browsers_cannot_play_is_transcoded(
    check, tmp_path, container, codec, pixels, kept_as
):
    images = pictures(2, 12, 128, 96)
    # As root, SVT-AV1 gives its caller's thread real-time priority, and starves every other test.
    with ThreadPoolExecutor(1) as thread:
        summary = check(thread.submit(encode, images, container, codec, pixels).result())
    assert (summary.frames, summary.transcoded) == (12, kept_as is None)
    assert summary.seconds == pytest.approx(1.2, abs=0.01)
    kind, times, frames = decoded((tmp_path / STREAMABLE).read_bytes())
    assert kind == (kept_as or "h264", "yuv420p")
    assert np.diff(times) == pytest.approx([0.1] * 11, abs=0.002)
    assert alike(frames, images)


def first_frame(path):
    """As a player shows it, by its tags."""
    with av.open(str(path)) as container:
        frame = next(container.decode())
        rgb = frame.to_ndarray(format="rgb24", src_color_range=frame.color_range)
        return rgb, bytes(frame.side_data.get("DISPLAYMATRIX") or b"")


@pytest.mark.parametrize(
    ("container", "codec", "pixels", "tags"),
    [
        ("mp4", "libx264", "yuv420p10le", {"color_range": 2}),
        ("mp4", "libx264", "yuv420p", {"color_range": 2}),
        ("mp4", "libx264", "yuv444p", {"color_range": 1, "colorspace": 1}),
        ("avi", "mjpeg", "yuvj420p", {"color_range": 2}),
        ("mp4", "libx264rgb", "rgb24", {}),
        ("mp4", "mpeg4", "yuv420p", {}),
    ],
)
def test_greys_and_colours_stay_as_they_were(check, tmp_path, container, codec, pixels, tags):
    colours = [[grey] * 3 for grey in (10, 30, 226, 246)] + [[200, 30, 30], [30, 200, 30]]
    image = np.array([colours], np.uint8).repeat(64, axis=0).repeat(32, axis=1)
    check(encode([image] * 3, container, codec, pixels, **tags))
    with Image.open(tmp_path / FIRST_FRAME) as still:
        for shown in (np.asarray(still), first_frame(tmp_path / STREAMABLE)[0]):
            assert shown[32, 16::32] == pytest.approx(np.array(colours), abs=4)


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_turned_video_is_shown_as_its_original(check, tmp_path, codec, degrees, mirrored):
    summary = check(encode(images := pictures(3), codec=codec, turn=(degrees, mirrored)))
    upright = np.rot90(images[0], degrees // 90)[:, :: -1 if mirrored else 1]
    assert (summary.height, summary.width) == upright.shape[:2]
    with Image.open(tmp_path / FIRST_FRAME) as still:
        assert alike(still, upright)
    frame, matrix = first_frame(tmp_path / STREAMABLE)
    assert alike(frame, images[0]) and matrix == first_frame(tmp_path / ORIGINAL)[1]


def test_wide_pixels_keep_the_pictures_shape(check, tmp_path):
    summary = check(encode(pictures(3), codec="mpeg4", sample_aspect_ratio=Fraction(3, 2)))
    with Image.open(tmp_path / FIRST_FRAME) as still:
        assert still.size == (summary.width, summary.height) == (96, 48)
    assert first_frame(tmp_path / STREAMABLE)[0].shape == (48, 96, 3)


def test_odd_sizes_and_single_frames(check, tmp_path):
    assert check(encode(pictures(1, 1, 63, 47), pixels="yuv444p"))[:4] == (1, 0.1, 63, 47)
    assert decoded((tmp_path / STREAMABLE).read_bytes())[2][0].shape == (48, 64, 3)


def test_a_fingerprint_follows_the_pictures_and_not_the_container(check, tmp_path):
    fingerprint = check(mp4(1)).fingerprint
    served = (tmp_path / STREAMABLE).read_bytes()
    copies = [repackaged(mp4(1), container) for container in ("mp4", "mov", "matroska")]
    assert {check(copy).fingerprint for copy in [served, *copies]} == {fingerprint}
    assert len({check(mp4(seed)).fingerprint for seed in range(10)} - {None}) == 10


def test_a_seed_always_gives_the_same_video():
    assert len({encode(pictures(1, 60)) for _ in range(20)}) == 1


def test_only_a_video_of_one_colour_is_blank(check):
    def plain(*colours):
        return check(encode([np.full((48, 64, 3), colour, np.uint8) for colour in colours]))

    assert plain(0, 0, 0).fingerprint is None
    assert plain((0, 130, 0), (0, 131, 0)).fingerprint is None
    assert plain(0, 0, 200).fingerprint is not None


def _sound():
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as output:
        stream = output.add_stream("aac", rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 1024), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        output.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "not a whole MP4"),
        (lambda: b"not a video" * 100, "not a whole MP4"),
        (lambda: mp4(1)[:-900], "not a whole MP4"),
        (lambda: encode(pictures(1), "gif", "gif", "rgb8"), "not a whole MP4"),
        (lambda: encode(pictures(1), "matroska", "ffv1"), "its codec is not"),
        (_sound, "no video track"),
    ],
)
def test_what_is_not_a_video_is_named(check, make, cause):
    with pytest.raises(BrokenVideo, match=cause):
        check(make())


def test_a_cut_file_is_broken_even_when_its_index_comes_first(check, tmp_path):
    check(mp4(1, 60))
    streamable = (tmp_path / STREAMABLE).read_bytes()
    with av.open(io.BytesIO(streamable)) as container:
        between = [packet.pos for packet in container.demux()][20]
    matroska = repackaged(mp4(1, 60), "matroska")
    for cut in (streamable[:between], streamable[: between + 5], matroska[:-700]):
        with pytest.raises(BrokenVideo, match=r"cut short|damaged"):
            check(cut)


def test_limits(check):
    assert check(mp4(1), frames=6, pixels=64 * 48).frames == 6
    with pytest.raises(BrokenVideo, match="over 5 frames"):
        check(mp4(1), frames=5)
    with pytest.raises(BrokenVideo, match="64x48, over 3071 pixels"):
        check(mp4(1), pixels=64 * 48 - 1)


@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile '{}'\n",
    ],
)
def test_a_playlist_opens_no_other_file_or_address(check, tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp4").write_bytes(mp4(1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/other.mp4"
        for target in ("other.mp4", tmp_path / "other.mp4", address):
            with pytest.raises(BrokenVideo, match="not a whole MP4"):
                check(playlist.format(target).encode())
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("container", ["mp4", "matroska"])
def test_a_file_with_any_bytes_changed_is_flagged_or_plays(check, tmp_path, container):
    dice, whole, outcomes = random.Random(0), repackaged(mp4(1), container), set()
    for _ in range(150):
        data = bytearray(whole)
        for _ in range(dice.randint(1, 4)):
            data[dice.randrange(len(data))] = dice.randrange(256)
        try:
            summary = check(bytes(data))
        except BrokenVideo:
            outcomes.add("flagged")
        else:
            outcomes.add("plays")
            assert len(decoded((tmp_path / STREAMABLE).read_bytes())[2]) == summary.frames
    assert outcomes == {"flagged", "plays"}


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_a_pause_in_a_video_is_kept(check, tmp_path, codec):
    file, milliseconds = io.BytesIO(), (0, 100, 200, 900, 1000, 1100)
    with av.open(file, "w", format="matroska") as output:
        stream = output.add_stream(codec, 10)
        stream.width, stream.height = 64, 48
        for image, moment in zip(pictures(0), milliseconds, strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts, frame.time_base = moment // 100, Fraction(1, 10)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    assert check(file.getvalue()).transcoded == (codec == "mpeg4")
    _, times, _ = decoded((tmp_path / STREAMABLE).read_bytes())
    assert [round(1000 * (each - times[0])) for each in times] == list(milliseconds)
