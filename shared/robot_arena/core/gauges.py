"""Gauges that are read from the database at each scrape, so every replica reports the same."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from datetime import datetime

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy.exc import SQLAlchemyError

from robot_arena.core.clock import now
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.logs import log
from robot_arena.core.runtime import Runtime


class DatabaseGauges(Collector):
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    @abstractmethod
    def read(self, db: Transaction) -> Iterable[Metric]: ...

    def describe(self) -> list[Metric]:
        """Without this, registering would query a database that may be down."""
        return []

    def collect(self) -> list[Metric]:
        try:
            with self.runtime.database.read(steady=True) as db:
                return list(self.read(db))
        except SQLAlchemyError as error:
            log.warning("database unreachable", error=type(error).__name__)
            return []


def gauge(name: str, meaning: str, **by_label: Mapping[str, float]) -> Metric:
    """A gauge with one label, as in `gauge(name, meaning, pocket={"earned": 3})`."""
    ((label, values),) = by_label.items()
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def seconds_since(moment: datetime | None) -> float:
    return (now() - moment).total_seconds() if moment else 0
