"""Taking snapshots: the comparisons and the settings that a board will be fitted to."""

from collections.abc import Collection
from importlib.metadata import version
from typing import Any

from sqlalchemy import exists, func, insert, literal, select, text, update

from robot_arena.core.boards import COUNTED, FIT_COLUMNS, platforms, session_rows
from robot_arena.core.database.tables.policies import Policy, PolicyVersion
from robot_arena.core.database.tables.ranking import Comparison, Snapshot
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings

BOARDS_LOCK = "boards"
_VERSION = version("robot-arena")
# Past this many, comparing every session is quicker than naming them.
_MOST_NAMED = 5000


def take_snapshots(runtime: Runtime, changed: Collection[int] | None) -> list[Snapshot]:
    """Record what these sessions, or all, now are. Returns the snapshots that await a fit."""
    if changed is not None and len(changed) > _MOST_NAMED:
        changed = None
    with runtime.database.write() as db:
        lock(db, "snapshot inputs")
        latest = [_take(db, runtime.settings, platform, changed) for platform in platforms(db)]
    return [snapshot for snapshot in latest if snapshot and not snapshot.published_at]


def is_outdated(db: Transaction, settings: Settings, platform: str) -> bool:
    """Whether a setting or a release, which no event announces, has changed how to fit."""
    last = _last(db, platform)
    return last is not None and not _follows(last, recipe(db, settings, platform))


def _take(
    db: Transaction, settings: Settings, platform: str, changed: Collection[int] | None
) -> Snapshot | None:
    last, wanted = _last(db, platform), recipe(db, settings, platform)
    number = (db.scalar(select(func.max(Snapshot.id))) or 0) + 1
    differs = _record_changes(db, platform, number, changed if last else None)
    if not differs and (last is None or _follows(last, wanted)):
        return last
    db.add(snapshot := Snapshot(id=number, platform=platform, **wanted))
    db.flush()
    return snapshot


def _last(db: Transaction, platform: str) -> Snapshot | None:
    latest_first = select(Snapshot).filter_by(platform=platform).order_by(Snapshot.id.desc())
    return db.scalar(latest_first.limit(1))


def recipe(db: Transaction, settings: Settings, platform: str) -> dict[str, Any]:
    """The fields of a snapshot that say how to fit it."""
    titles = select(PolicyVersion.title).join(Policy).filter_by(platform=platform)
    return {
        "version": _VERSION,
        "headline": settings.ranking_method,
        "seed": settings.ranking_seed,
        "min_comparisons": settings.min_comparisons,
        "open_source": sorted(db.scalars(titles.filter_by(open_source=True))),
        "source_unknown": sorted(db.scalars(titles.filter_by(open_source=None))),
    }


def same_recipe(one: Snapshot, other: Snapshot) -> bool:
    """Whether two snapshots would give the same boards from the same comparisons."""
    names = ("version", "headline", "seed", "min_comparisons", "open_source", "source_unknown")
    return _follows(one, {name: getattr(other, name) for name in names})


def _follows(snapshot: Snapshot, wanted: dict[str, Any]) -> bool:
    return all(getattr(snapshot, name) == value for name, value in wanted.items())


def _record_changes(
    db: Transaction, platform: str, number: int, changed: Collection[int] | None
) -> bool:
    """End the comparisons that are no longer true, and start those that are missing."""
    columns = ("session_id", "platform", *FIT_COLUMNS)
    counted = session_rows(platform, *columns).where(COUNTED)
    live = [Comparison.removed_in.is_(None), Comparison.platform == platform]
    if changed is not None:
        counted = counted.where(Session.id.in_(changed))
        live.append(Comparison.session_id.in_(changed))
    elif db.get_bind().dialect.name == "postgresql":
        # The planner would scan a small table once for each row, while these rows make it large.
        db.execute(text("SET LOCAL enable_nestloop = off"))
    true = counted.subquery()
    same = exists().where(
        true.c.session_id == Comparison.session_id,
        *(true.c[name].is_not_distinct_from(getattr(Comparison, name)) for name in FIT_COLUMNS),
    )
    missing = counted.add_columns(literal(number)).where(
        ~exists().where(Comparison.removed_in.is_(None), Comparison.session_id == Session.id)
    )
    connection, options = db.connection(), {"preserve_rowcount": True}
    ended = connection.execute(update(Comparison).where(*live, ~same).values(removed_in=number))
    started = connection.execute(
        insert(Comparison).from_select([*columns, "added_in"], missing), execution_options=options
    )
    return bool(ended.rowcount or started.rowcount)
