"""The audit and the scores over time. They are slow, so they run beside refits and not in them."""

from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from sqlalchemy import delete, select

from robot_arena.core.boards import CLOSED, FIT_COLUMNS, platforms, present_snapshot, session_rows
from robot_arena.core.clock import now
from robot_arena.core.database.tables.ranking import Finding, Review, Snapshot
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.logs import log
from robot_arena.core.runtime import Runtime
from robot_arena.ranking.amendments import amendment_notes
from robot_arena.ranking.fitting import NothingToRank, fit, movements
from robot_arena.ranking.frames import comparisons_of, in_order, input_of, read_frame, sessions_of
from robot_arena.ranking.metrics import AUDIT_SECONDS
from robot_arena.ranking.tallies import iso
from robot_arena.sheets.tables import Comparisons
from robot_arena.stats import TableError
from robot_arena.stats.audit import Audit, audit
from robot_arena.wire.api.boards import Contribution, PastBoard, PolicySources

HISTORY_POINTS = 24
# How long a review that died or failed keeps others from starting. Overlapping does no harm.
CLAIM = timedelta(minutes=1)
# After a review that took a second or more, rest this many times as long, to spare the refits.
REST = 3
_LOCK = "reviews"


def review_boards(runtime: Runtime) -> None:
    """Review each platform whose board has changed, or whose review is old."""
    with runtime.database.read() as db:
        due = [
            snapshot
            for platform in platforms(db)
            if (snapshot := present_snapshot(db, platform)) and _is_due(db, runtime, snapshot)
        ]
    for snapshot in due:
        with runtime.database.write() as db:
            lock(db, _LOCK)
            if not _is_due(db, runtime, snapshot):
                continue
            db.merge(Review(platform=snapshot.platform, claimed_until=now() + CLAIM))
        _review(runtime, snapshot)


def _is_due(db: Transaction, runtime: Runtime, snapshot: Snapshot) -> bool:
    state = select(Review.claimed_until, Review.snapshot_id, Review.audited_at)
    last = db.execute(state.filter_by(platform=snapshot.platform)).first()
    if last is None:
        return True
    # A session that is dropped changes completion rates, and causes no refit.
    old = now() - timedelta(seconds=runtime.settings.audit_seconds)
    behind = last.audited_at is None or last.snapshot_id < snapshot.id or last.audited_at < old
    return bool(behind and last.claimed_until <= now())


@AUDIT_SECONDS.time()
def _review(runtime: Runtime, snapshot: Snapshot) -> None:
    began = now()
    report = _audit(runtime, snapshot)
    points = _history(comparisons_of(input_of(runtime.database, snapshot)), snapshot)
    with runtime.database.read() as db:
        amendments = amendment_notes(db, snapshot.platform)
    with runtime.database.write() as db:
        lock(db, _LOCK)
        review = db.get_one(Review, snapshot.platform)
        if review.audited_at and (review.snapshot_id or 0, review.audited_at) > (
            snapshot.id,
            began,
        ):
            return
        review.snapshot_id, review.snapshot_at = snapshot.id, snapshot.published_at
        review.audited_at, review.warnings = began, [*report.warnings, *amendments]
        review.transparency = {"method": snapshot.headline, **_transparency(report)}
        review.history = {"method": snapshot.headline, "points": points}
        took = now() - began
        review.claimed_until = now() + REST * max(took - timedelta(seconds=1), timedelta())
        _replace_findings(db, snapshot.platform, report, began)


def _audit(runtime: Runtime, snapshot: Snapshot) -> Audit:
    closed = session_rows(snapshot.platform, "session_id", *FIT_COLUMNS, "status").where(CLOSED)
    with runtime.database.read() as db:
        table = sessions_of(in_order(read_frame(db, closed)))
    try:
        return audit(table, method=snapshot.headline, min_comparisons=snapshot.min_comparisons)
    except TableError:
        # The headline cannot be fitted without some organization. The findings do not need it.
        return audit(table, boards=False)


def _transparency(report: Audit) -> dict[str, Any]:
    """The fields of `Transparency`: the audit's public part, which holds no finding."""
    without = {
        board["organization"]: movements(
            {line["policy"]: (line["rank"], line["score"]) for line in lines},
            {line["policy"]: (line["rank_without"], line["score_without"]) for line in lines},
        )
        for board in report.without_organization
        for lines in [board["policies"]]
    }
    organizations = (
        Contribution(
            **line | {"completion": line["finished"] / asked},
            without=without.get(line["organization"]),
        )
        for line in report.organizations
        if (asked := line["finished"] + line["unfinished"])
    )
    return {
        "organizations": [each.model_dump() for each in organizations],
        "policies": [PolicySources(**line).model_dump() for line in report.policies],
    }


def _history(rows: Comparisons, snapshot: Snapshot) -> list[dict[str, Any]]:
    """The board at past times, refitted so that imports have a history and voids leave none.

    The points are equally many comparisons apart, so a quiet year does not use them up.
    """
    times = rows.completed_at[~np.isnat(rows.completed_at)]
    counts = -(-len(times) * np.arange(1, HISTORY_POINTS + 1) // HISTORY_POINTS)
    points = []
    for moment in np.unique(times[counts[counts > 0] - 1]):
        try:
            board = fit(rows.select(rows.completed_at <= moment), snapshot)
        except NothingToRank:  # no progress had been scored yet
            continue
        points.append(PastBoard(at=iso(moment), **board.to_dict()).model_dump(mode="json"))
    return points


def _replace_findings(db: Transaction, platform: str, report: Audit, at: datetime) -> None:
    def subject(finding: Any) -> tuple[str | None, ...]:
        return finding.kind, finding.organization, finding.evaluator, finding.policy

    stored = db.scalars(select(Finding).filter_by(platform=platform))
    first_seen = {subject(row): row.first_seen_at for row in stored}
    db.execute(delete(Finding).filter_by(platform=platform))
    for finding in report.findings:
        if subject(finding) not in first_seen:
            log.warning("audit finding", platform=platform, kind=finding.kind)
        since = first_seen.get(subject(finding), at)
        db.add(Finding(platform=platform, first_seen_at=since, **asdict(finding)))
