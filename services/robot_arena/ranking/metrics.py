from collections.abc import Iterator

from prometheus_client import Histogram
from prometheus_client.core import Metric
from sqlalchemy import func, select

from robot_arena.core.boards import platforms, present_snapshot
from robot_arena.core.database.tables.ranking import Finding, Review
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.gauges import DatabaseGauges, gauge, seconds_since

_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)

REFIT_SECONDS = Histogram(
    "arena_refit_seconds", "Time to fit and publish one platform's boards.", buckets=_BUCKETS
)
AUDIT_SECONDS = Histogram(
    "arena_audit_seconds", "Time for one platform's audit and history.", buckets=_BUCKETS
)


class BoardGauges(DatabaseGauges):
    def read(self, db: Transaction) -> Iterator[Metric]:
        boards = [board for name in platforms(db) if (board := present_snapshot(db, name))]
        found = select(func.count()).where(Finding.platform == Review.platform).scalar_subquery()
        audits = db.execute(select(Review.platform, Review.audited_at, found)).all()
        yield gauge(
            "arena_board_age_seconds",
            "Time since the present board was published.",
            platform={board.platform: seconds_since(board.published_at) for board in boards},
        )
        yield gauge(
            "arena_board_comparisons",
            "Comparisons in the present board.",
            platform={board.platform: board.comparisons for board in boards},
        )
        yield gauge(
            "arena_audit_age_seconds",
            "Time since the last finished audit began.",
            platform={name: seconds_since(at) for name, at, _ in audits if at},
        )
        findings = {name: count for name, at, count in audits if at}
        yield gauge("arena_audit_findings", "Findings of the last audit.", platform=findings)
