import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import structlog
from sqlalchemy import select, update

from robot_arena.core.clock import now
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.people import Organization
from robot_arena.core.events import delivery as delivery_module
from robot_arena.core.events.delivery import Consumer, Park, Postpone, deliver_next
from robot_arena.core.events.kinds import AccountCreated, SessionCounted
from robot_arena.core.events.outbox import (
    announce,
    consumers_with_due_events,
    forget_old_events,
    retry_parked,
)
from robot_arena.core.objects.store import StoreUnavailable
from tests.support.rows import drain


def effect(event, delivery):
    with delivery.effect() as db:
        db.add(Organization(name=str(event.account_id)))


def consumer(handler=effect):
    return Consumer("ledger", {AccountCreated: handler})


def failing(error):
    def handler(event, delivery):
        with delivery.effect() as db:
            db.add(Organization(name="half done"))
            db.flush()
            raise error

    return consumer(handler)


def send(runtime, count=1):
    with runtime.database.write() as db:
        announce(db, *map(AccountCreated, range(count)))


def stored(runtime, column):
    with runtime.database.read() as db:
        return db.scalars(select(column)).all()


def set_rows(runtime, **values):
    with runtime.database.write() as db:
        db.execute(update(OutboxRow).values(**values or {"due_at": now()}))


def test_events_commit_with_their_change_one_row_for_each_consumer(runtime):
    with pytest.raises(KeyError), runtime.database.write() as db:
        announce(db, AccountCreated(1))
        raise KeyError
    with runtime.database.write() as db:
        announce(db, SessionCounted(1))
    with runtime.database.read() as db:
        assert consumers_with_due_events(db) == ["ranking", "reports", "ledger"]
    assert stored(runtime, OutboxRow.name) == ["session.counted"] * 3


def test_racing_workers_have_each_effect_once(runtime):
    send(runtime, 60)
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda _: drain(runtime, consumer()), range(6)))
    assert sorted(map(int, stored(runtime, Organization.name))) == list(range(60))


def test_a_worker_that_outlives_its_lease_has_no_second_effect(runtime):
    def overtaken(event, delivery):
        assert not deliver_next(runtime, consumer())
        set_rows(runtime)
        assert deliver_next(runtime, consumer())
        effect(event, delivery)

    send(runtime)
    deliver_next(runtime, consumer(overtaken))
    assert stored(runtime, Organization.name) == ["0"]
    assert stored(runtime, OutboxRow.error) == [None]


def test_failures_wait_longer_each_time_and_are_then_parked(open_runtime):
    runtime, delays = open_runtime(event_attempts=4, event_retry_seconds=100), []
    send(runtime)
    while deliver_next(runtime, failing(ValueError("bad\0"))):
        (row,) = stored(runtime, OutboxRow)
        delays.append(round((row.due_at - now()).total_seconds(), -2))
        set_rows(runtime)
    assert delays == [100, 400, 1600, 0]
    assert row.parked_at and row.error == "ValueError: bad"
    assert stored(runtime, Organization.name) == []
    with runtime.database.write() as db:
        retry_parked(db, db.get(OutboxRow, row.id))
    drain(runtime, consumer())
    assert stored(runtime, Organization.name) == ["0"]


@pytest.mark.parametrize("backend", ["embedded"])
class TestOneEvent:
    def test_that_kills_its_worker_is_parked_in_the_end(self, open_runtime):
        runtime = open_runtime(event_attempts=2)
        send(runtime)
        for _ in range(2):
            with pytest.raises(SystemExit):
                deliver_next(runtime, failing(SystemExit()))
            set_rows(runtime)
        drain(runtime, consumer())
        assert "worker died" in stored(runtime, OutboxRow.error)[0]

    @pytest.mark.parametrize("cause", [Postpone("budget", 60), StoreUnavailable("down")])
    def test_postponed_uses_no_attempt(self, runtime, cause):
        send(runtime)
        deliver_next(runtime, failing(cause))
        assert stored(runtime, OutboxRow.attempts) == [0]
        set_rows(runtime)
        drain(runtime, failing(Park("no quota")))
        assert stored(runtime, OutboxRow.parked_at) != [None]

    def test_from_a_later_release_is_kept(self, runtime):
        send(runtime)
        set_rows(runtime, name="account.renamed")
        drain(runtime, consumer())
        assert stored(runtime, OutboxRow.done_at) == [None]

    def test_can_finish_a_burst(self, runtime):
        bursts = []
        send(runtime, 5)
        drain(runtime, consumer(lambda _, delivery: bursts.append(delivery.absorb(AccountCreated))))
        assert list(map(len, bursts)) == [4]

    def test_keeps_its_lease_while_its_handler_runs(self, open_runtime):
        runtime, taken = open_runtime(event_lease_seconds=3), []

        def slow(event, delivery):
            first = stored(runtime, OutboxRow.due_at)
            while stored(runtime, OutboxRow.due_at) == first:
                threading.Event().wait(0.1)
            taken.append(stored(runtime, OutboxRow.due_at) > first)

        send(runtime)
        deliver_next(runtime, consumer(slow))
        assert taken == [True]

    def test_carries_the_id_of_its_request(self, runtime):
        seen = []
        with structlog.contextvars.bound_contextvars(trace_id="request-7"):
            send(runtime)
        drain(runtime, consumer(lambda *_: seen.append(structlog.contextvars.get_contextvars())))
        assert seen[0]["trace_id"] == "request-7"

    def test_in_a_burst_is_logged_under_the_id_of_its_request(self, runtime, monkeypatch):
        monkeypatch.setattr(delivery_module, "log", log := structlog.testing.CapturingLogger())
        for trace_id in ("request-7", "request-8"):
            with structlog.contextvars.bound_contextvars(trace_id=trace_id):
                send(runtime, 2)
        drain(runtime, consumer(lambda _, delivery: delivery.absorb(AccountCreated)))
        linked = [call.kwargs for call in log.calls if "other" in call.kwargs]
        assert linked == [{"trace_id": "request-8", "other": "request-7"}]

    def test_is_forgotten_only_when_long_done(self, runtime):
        send(runtime, 2)
        deliver_next(runtime, consumer())
        long_ago = now() - timedelta(days=8)
        set_rows(runtime, created_at=long_ago)
        with runtime.database.write() as db:
            db.execute(
                update(OutboxRow).where(OutboxRow.done_at.is_not(None)).values(done_at=long_ago)
            )
            forget_old_events(db)
        assert stored(runtime, OutboxRow.done_at) == [None]
