"""Following the settings, and forgetting what is no longer needed."""

from datetime import timedelta

from sqlalchemy import delete, exists, select

from robot_arena.core.boards import KEEP_RESULTS, platforms, present_snapshot
from robot_arena.core.clock import now
from robot_arena.core.database.tables.ranking import Board, Comparison, JobResult, Snapshot
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.kinds import CatalogChanged
from robot_arena.core.events.outbox import announce
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.ranking.inputs import BOARDS_LOCK, is_outdated

# How long a filtered board may be served after a later snapshot has come.
KEEP_STALE = timedelta(hours=1)
_BATCH = 5000


def follow_settings(runtime: Runtime) -> None:
    """Ask for a refit after a change of method, seed, threshold or release."""
    with runtime.database.write() as db:
        if any(is_outdated(db, runtime.settings, platform) for platform in platforms(db)):
            announce(db, CatalogChanged())


def forget_old_boards(runtime: Runtime) -> None:
    with runtime.database.write() as db:
        lock(db, BOARDS_LOCK)
        present = [each.id for name in platforms(db) if (each := present_snapshot(db, name))]
        stale = ~Board.ahead, Board.created_at < now() - KEEP_STALE
        db.execute(delete(Board).where(*stale, Board.snapshot_id.not_in(present)))
        db.execute(delete(JobResult).where(JobResult.asked_at < now() - KEEP_RESULTS))
        for platform in platforms(db):
            _thin_snapshots(db, runtime.settings, platform)
        seen = exists().where(
            Snapshot.platform == Comparison.platform,
            Snapshot.id >= Comparison.added_in,
            Snapshot.id < Comparison.removed_in,
        )
        db.connection().execute(delete(Comparison).where(Comparison.removed_in.is_not(None), ~seen))


def _thin_snapshots(db: Transaction, settings: Settings, platform: str) -> None:
    """Keep the latest, each recent day's last, and any that may yet become the present board."""
    stored = select(Snapshot.id, Snapshot.published_at).filter_by(platform=platform)
    earliest = now() - timedelta(days=settings.snapshot_days)
    days, published, surplus = set(), 0, []
    for number, at in db.execute(stored.order_by(Snapshot.id.desc())):
        if at is None:
            wanted = not published
        else:
            wanted = published < settings.snapshots_kept or (
                at > earliest and at.date() not in days
            )
            days.add(at.date())
            published += 1
        if not wanted:
            surplus.append(number)
    db.execute(delete(Snapshot).where(Snapshot.id.in_(surplus[-_BATCH:])))
