"""Whether a session's episodes started from the same scene. It is advice, and uncounts nothing."""

import statistics
from collections.abc import Sequence

from sqlalchemy import func, select

from robot_arena.core.database.tables.ingest import SceneDifference
from robot_arena.core.database.tables.sessions import Episode, Session, Upload
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api.sessions import StartDifference
from robot_arena.wire.scenes import scene_cameras

# What is usual comes from this many of the station's other sessions, the nearest in time.
FEWEST_SESSIONS, MOST_SESSIONS = 5, 50
# Of the picture: a small object in its two places. Or a very exact station would mark each edge.
_LEAST_SHARE = 0.004


def start_differences(db: Transaction, session: Session) -> list[StartDifference]:
    """For each camera that shows the scene, each later episode against the first."""
    videos = {
        upload.id: (episode.label, upload.kind)
        for episode in session.episodes
        for upload in episode.uploads
        if not (upload.replaced or upload.taken_down_at)
    }
    measured = select(SceneDifference).where(
        SceneDifference.upload_id.in_(videos), SceneDifference.other_upload_id.in_(videos)
    )
    pairs = sorted(
        (*videos[each.upload_id], videos[each.other_upload_id][0], each.share)
        for each in db.scalars(measured)
    )
    found = []
    for camera in scene_cameras(sorted({camera for _, camera, _, _ in pairs})):
        own = [(first, label, share) for first, kind, label, share in pairs if kind == camera]
        usual = _usual_shares(db, session, camera)
        found += [
            StartDifference(
                camera=camera,
                first=first,
                label=label,
                share=share,
                usual_share=statistics.median(usual) if usual else None,
                unusual=bool(usual) and share > _limit(usual),
            )
            for first, label, share in own
            if first == own[0][0]
        ]
    return found


def _usual_shares(db: Transaction, session: Session, camera: str) -> Sequence[float]:
    """Each other session's mean at this station, which is an account's robot. Empty if too few."""
    means = (
        select(func.avg(SceneDifference.share))
        .join_from(Session, Episode, Episode.session_id == Session.id)
        .join(Upload)
        .join(SceneDifference, SceneDifference.upload_id == Upload.id)
        .where(
            Session.evaluator_id == session.evaluator_id,
            Session.platform == session.platform,
            Session.id != session.id,
            Upload.kind == camera,
        )
        .group_by(Session.id)
        .order_by(func.abs(Session.id - session.id), Session.id)
    )
    shares = db.scalars(means.limit(MOST_SESSIONS)).all()
    return shares if len(shares) >= FEWEST_SESSIONS else []


def _limit(usual: Sequence[float]) -> float:
    """Tukey's fence for values that are far out, and at least three times the median."""
    low, median, high = statistics.quantiles(usual, method="inclusive")
    return max(high + 3 * (high - low), 3 * median, _LEAST_SHARE)
