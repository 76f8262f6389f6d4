from collections.abc import Iterator

from prometheus_client import Counter
from prometheus_client.core import GaugeMetricFamily, Metric

from robot_arena.core.clock import now
from robot_arena.core.database.tables.reports import ModelDay
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.gauges import DatabaseGauges

TOKENS = Counter("arena_llm_tokens_total", "Tokens that the endpoint reported.", ["model", "kind"])
REPLIES = Counter("arena_llm_replies_total", "Usable replies.", ["model", "source"])
FAILURES = Counter("arena_llm_failures_total", "Requests without one.", ["model", "reason"])
CLAIMS = Counter("arena_report_claims_total", "A model's claims, once checked.", ["outcome"])


class BudgetGauges(DatabaseGauges):
    def read(self, db: Transaction) -> Iterator[Metric]:
        budget, today = self.runtime.settings.llm_daily_tokens, db.get(ModelDay, now().date())
        yield GaugeMetricFamily("arena_llm_budget_tokens", "The daily token budget.", budget)
        used = today.tokens if today else 0
        yield GaugeMetricFamily(
            "arena_llm_budget_used_tokens", "What all replicas used today.", used
        )
