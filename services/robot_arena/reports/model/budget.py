"""The daily token budget and pauses of the endpoint, kept in the database for every replica."""

from datetime import date, timedelta

from sqlalchemy import exists, func, select, update

from robot_arena.core.clock import now
from robot_arena.core.database.tables.reports import JobState, ModelDay, ModelJob
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.delivery import Park, Postpone
from robot_arena.core.runtime import Runtime

# Waiting work checks again this often, since the operator may have raised the budget or paid.
RECHECK_SECONDS = 60


class EndpointRefused(Park):
    """Every request would fail alike, so none is sent until this one's job is retried."""


def reserve(runtime: Runtime, tokens: int) -> date:
    """Charge the most that a request can cost, or postpone it. Returns the day charged."""
    budget = runtime.settings.llm_daily_tokens
    with runtime.database.write() as db:
        today = _today(db)
        if db.scalar(select(exists().where(ModelJob.state == JobState.REFUSED))):
            raise Postpone("waiting for a parked request to be retried", RECHECK_SECONDS)
        until = db.scalar(select(func.max(ModelDay.paused_until)))
        if until and until > now():
            raise Postpone("the endpoint is busy or down", (until - now()).total_seconds())
        if today.tokens + tokens > budget:
            raise Postpone(
                f"no room for {tokens} tokens in the daily budget, ARENA_LLM_DAILY_TOKENS:"
                f" {today.tokens} of {budget} are used",
                RECHECK_SECONDS,
            )
        today.tokens += tokens
        return today.day


def settle(runtime: Runtime, day: date, reserved: int, used: int) -> None:
    """Replace a reservation with what the request cost."""
    corrected = ModelDay.tokens + used - reserved
    with runtime.database.write() as db:
        lock(db, "model budget")
        db.execute(update(ModelDay).filter_by(day=day).values(tokens=corrected))


def pause(runtime: Runtime, reason: str, seconds: float) -> Postpone:
    """Hold all requests for this long. Returns the exception that postpones the present one."""
    with runtime.database.write() as db:
        _today(db).paused_until = now() + timedelta(seconds=seconds)
    return Postpone(reason, seconds)


def _today(db: Transaction) -> ModelDay:
    lock(db, "model budget")
    day = now().date()
    if (row := db.get(ModelDay, day)) is None:
        db.add(row := ModelDay(day=day, tokens=0))
    return row
