"""The ledger's gauges, read from the database at each scrape."""

from collections.abc import Iterable

from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from sqlalchemy import func, select

from robot_arena.core.database.tables.ledger import Balance, Entry
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.gauges import DatabaseGauges, gauge


class LedgerGauges(DatabaseGauges):
    def read(self, db: Transaction) -> Iterable[Metric]:
        pockets = select(func.sum(Balance.granted), func.sum(Balance.earned))
        granted, earned = (int(total or 0) for total in db.execute(pockets).one())
        held = {"granted": granted, "earned": earned}
        yield gauge("arena_credits", "Credit that accounts hold.", pocket=held)
        issued = -int(db.scalar(select(func.sum(Entry.amount)).filter_by(account_id=None)) or 0)
        yield GaugeMetricFamily(
            "arena_ledger_imbalance",
            "Credit held, less credit issued. Anything but 0 is a fault.",
            value=granted + earned - issued,
        )
