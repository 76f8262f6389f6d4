"""Records rollouts' inference counts, latencies and failures."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from sqlalchemy import bindparam, case, update

from robot_arena.core.clock import now
from robot_arena.core.database.tables.relay import Rollout
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.kinds import RolloutFailed
from robot_arena.core.events.outbox import announce
from robot_arena.relay.records import Records
from robot_arena.relay.schedule import schedule_check
from robot_arena.relay.tickets import Side
from robot_arena.wire.api.sessions import DROPPED, SessionState

# Five times an official episode at one action a chunk. A later failure is no forfeit.
_MAX_INFERENCES_FOR_FORFEIT = 2000

_AT = bindparam("at", type_=Rollout.active_at.type)
_COUNT = (
    update(Rollout)
    .where(Rollout.session_id == bindparam("session"), Rollout.label == bindparam("side"))
    .where(Rollout.attempt == bindparam("number"))
    .values(
        inferences=Rollout.inferences + bindparam("more"),
        latency_seconds=Rollout.latency_seconds + bindparam("seconds"),
        active_at=case((Rollout.active_at < _AT, _AT), else_=Rollout.active_at),
    )
)


@dataclass
class Activity:
    """What happened on one side since it was last written."""

    side: Side
    inferences: int = 0
    latency_seconds: float = 0.0
    # The policy was sent an observation that the rollout's row may not yet account for.
    observed: bool = False
    prompt_matched: bool = True
    active_at: datetime = field(default_factory=now)

    def add_to(self, total: "Activity | Rollout") -> None:
        total.inferences += self.inferences
        total.latency_seconds += self.latency_seconds
        total.observed |= self.observed
        total.prompt_matched &= self.prompt_matched
        total.active_at = max(total.active_at, self.active_at)


@dataclass(frozen=True, kw_only=True)
class Failure:
    """A policy's failure that ends its rollout."""

    error: str
    config_changed: bool
    # The evaluator may have caused it.
    no_forfeit: bool


class RolloutLog:
    """Writes rollouts to the database. Counts are batched, so that inferences need not wait."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._waiting: dict[tuple[int, str, int], Activity] = {}
        self._flushing = asyncio.Lock()

    def buffer(self, activity: Activity) -> None:
        key = (activity.side.session_id, activity.side.label, activity.side.attempt)
        if key in self._waiting:
            activity.add_to(self._waiting[key])
        else:
            self._waiting[key] = replace(activity)

    async def commit(self, activity: Activity) -> None:
        await self._records.write(lambda db: _add(db, activity))

    async def fail(self, activity: Activity, failure: Failure) -> None:
        await self._records.write(lambda db: _fail(db, activity, failure))

    async def flush(self) -> None:
        """A cancelled flush still writes its batch, and the next one waits for it."""
        await asyncio.shield(self._flush())

    async def _flush(self) -> None:
        async with self._flushing:
            # In order, so that two replicas cannot deadlock.
            batch, self._waiting = [activity for _, activity in sorted(self._waiting.items())], {}
            if not batch:
                return
            try:
                await self._records.write(lambda db: _add_all(db, batch))
            except Exception:
                for activity in batch:
                    self.buffer(activity)
                raise


def _add_all(db: Transaction, batch: Sequence[Activity]) -> None:
    """Write a batch. Counts share one statement, since Python here delays the event loop."""
    counts = [
        {
            "session": activity.side.session_id,
            "side": activity.side.label,
            "number": activity.side.attempt,
            "more": activity.inferences,
            "seconds": activity.latency_seconds,
            "at": activity.active_at,
        }
        for activity in batch
        if not activity.observed
    ]
    if counts:
        db.connection().execute(_COUNT, counts)
    for activity in batch:
        if activity.observed:
            _add(db, activity)


def _add(db: Transaction, activity: Activity) -> None:
    rollout = _locked(db, activity.side) or _begin(db, activity.side)
    settled = rollout.observed
    activity.add_to(rollout)
    if rollout.failed_at:
        # A late batch does not turn an exempt failure into a forfeit.
        rollout.observed = settled


def _fail(db: Transaction, activity: Activity, failure: Failure) -> None:
    side = activity.side
    rollout = _locked(db, side)
    state = db.get_one(Session, side.session_id).state
    # Giving up on a policy that keeps one waiting does not undo its failure.
    over = state != SessionState.OPEN and not (state in DROPPED and activity.observed)
    if over or (rollout and rollout.failed_at):
        return
    rollout = rollout or _begin(db, side)
    activity.add_to(rollout)
    rollout.failed_at, rollout.error = now(), failure.error
    if failure.no_forfeit or rollout.inferences > _MAX_INFERENCES_FOR_FORFEIT:
        rollout.observed = False
    announce(db, RolloutFailed(side.session_id, side.label))
    schedule_check(db, side.policy_id, config_changed=failure.config_changed)


def _locked(db: Transaction, side: Side) -> Rollout | None:
    lock(db, f"rollout {side.session_id} {side.label}")
    return db.get(Rollout, (side.session_id, side.label, side.attempt), with_for_update=True)


def _begin(db: Transaction, side: Side) -> Rollout:
    key = {"session_id": side.session_id, "label": side.label, "attempt": side.attempt}
    # Not left to the columns' defaults, so that one INSERT holds the first activity too.
    counts = {"inferences": 0, "latency_seconds": 0.0, "observed": False, "prompt_matched": True}
    db.add(rollout := Rollout(policy_id=side.policy_id, active_at=now(), **key, **counts))
    return rollout
