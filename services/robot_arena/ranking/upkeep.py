"""Following the settings, and forgetting what is no longer needed."""

from datetime import timedelta

from sqlalchemy import delete, select

from robot_arena.core.boards import platforms, present_snapshot
from robot_arena.core.clock import now
from robot_arena.core.database import Transaction, lock
from robot_arena.core.events import CatalogChanged
from robot_arena.core.outbox import announce
from robot_arena.core.runtime import Runtime
from robot_arena.core.tables.ranking import Board, DryRunAnswer, Snapshot
from robot_arena.ranking.inputs import is_outdated
from robot_arena.ranking.publishing import BOARDS_LOCK

# How long a filtered board may be served after a later snapshot has come.
KEEP_STALE = timedelta(hours=1)
KEEP_DRY_RUNS = timedelta(days=1)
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
        db.execute(delete(DryRunAnswer).where(DryRunAnswer.created_at < now() - KEEP_DRY_RUNS))
        _thin_snapshots(db, timedelta(days=runtime.settings.snapshot_days))


def _thin_snapshots(db: Transaction, keep: timedelta) -> None:
    """Of the old, keep the last that each day published, and any later that awaits its fit."""
    old = select(Snapshot.id, Snapshot.platform, Snapshot.published_at)
    old = old.where(Snapshot.created_at < now() - keep).order_by(Snapshot.id.desc())
    days, published, surplus = set(), set(), []
    for number, platform, at in db.execute(old):
        if (platform, at.date()) in days if at else platform in published:
            surplus.append(number)
        elif at:
            days.add((platform, at.date()))
            published.add(platform)
    db.execute(delete(Snapshot).where(Snapshot.id.in_(surplus[:_BATCH])))
