"""The ingest worker."""

import atexit
import tempfile
from pathlib import Path

from prometheus_client import Counter, Histogram

from robot_arena.core.database.tables.ingest import Media
from robot_arena.core.database.tables.sessions import Upload
from robot_arena.core.database.transactions import lock
from robot_arena.core.events.delivery import Consumer, Delivery
from robot_arena.core.events.kinds import EpisodeUploaded, MediaReady, MediaRejected
from robot_arena.core.events.outbox import announce
from robot_arena.core.runtime import Runtime
from robot_arena.ingest.decoder import Decoder
from robot_arena.ingest.jobs import FIRST_FRAME, ORIGINAL, STREAMABLE, BrokenVideo, Limits, Summary
from robot_arena.ingest.scenes import differences_from
from robot_arena.wire.platforms import TRAJECTORY

VIDEOS = Counter("arena_videos_total", "Videos checked.", ["outcome"])
SECONDS = Histogram(
    "arena_video_check_seconds",
    "Time to check a video and make it streamable.",
    buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300),
)
for _outcome in ("remuxed", "transcoded", "broken"):
    VIDEOS.labels(_outcome)

_decoder = Decoder()
atexit.register(_decoder.close)


def on_upload(event: EpisodeUploaded, delivery: Delivery) -> None:
    runtime = delivery.runtime
    with runtime.database.read() as db:
        upload = db.get_one(Upload, event.upload_id)
        # A trajectory may be a pickle, so it is never opened.
        if upload.kind == TRAJECTORY or db.get(Media, upload.id) is not None:
            return
    media, outcome = _check(runtime, upload)
    with delivery.effect() as db:
        lock(db, f"media {upload.id}")
        if db.get(Media, upload.id):
            return
        db.add(media)
        # Unrung, so that each consumer takes a second's videos together.
        kind = MediaRejected if media.error else MediaReady
        announce(db, kind(event.session_id, upload.id), ring=False)
    VIDEOS.labels(outcome).inc()


def on_media_ready(event: MediaReady, delivery: Delivery) -> None:
    """An event of its own, so that two videos which were checked at once still meet."""
    events = [event, *delivery.absorb(MediaReady, limit=50)]
    differences = differences_from(delivery.runtime, [each.upload_id for each in events])
    with delivery.effect() as db:
        for session_id in sorted({each.session_id for each in events}):
            lock(db, f"scenes {session_id}")
        for difference in differences:
            db.merge(difference)


def _check(runtime: Runtime, upload: Upload) -> tuple[Media, str]:
    # The same on every attempt, so that a second one leaves no stray object.
    stem = upload.key.removesuffix(".mp4")
    video_key, frame_key = f"{stem}.{STREAMABLE}", f"{stem}.{FIRST_FRAME}"
    with tempfile.TemporaryDirectory(prefix="arena-video-") as scratch:
        try:
            facts = _prepare(runtime, upload, Path(scratch))._asdict()
        except BrokenVideo as error:
            return Media(upload_id=upload.id, error=str(error)), "broken"
        for key, name in ((video_key, STREAMABLE), (frame_key, FIRST_FRAME)):
            with Path(scratch, name).open("rb") as file:
                runtime.objects.put(key, file)
    outcome = "transcoded" if facts.pop("transcoded") else "remuxed"
    return Media(upload_id=upload.id, video_key=video_key, frame_key=frame_key, **facts), outcome


def _prepare(runtime: Runtime, upload: Upload, folder: Path) -> Summary:
    settings = runtime.settings
    if upload.size > settings.video_max_bytes:
        raise BrokenVideo(f"it holds over {settings.video_max_bytes} bytes")
    with (folder / ORIGINAL).open("wb") as file:
        file.writelines(runtime.objects.read(upload.key))
    limits = Limits(
        frames=settings.video_max_frames,
        pixels=settings.video_max_pixels,
        cpu_seconds=settings.video_cpu_seconds,
        memory_bytes=settings.video_memory_bytes,
    )
    with SECONDS.time():
        return _decoder.prepare(folder, limits)


CONSUMER = Consumer("ingest", {EpisodeUploaded: on_upload, MediaReady: on_media_ready})
