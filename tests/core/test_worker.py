import pytest

from robot_arena.core.settings import Settings
from robot_arena.core.worker import Pulse


@pytest.fixture
def clock(monkeypatch):
    seconds = [1000.0]
    monkeypatch.setattr("robot_arena.core.worker.time.monotonic", lambda: seconds[0])
    return seconds


@pytest.fixture
def pulse():
    return Pulse(Settings(worker_stall_seconds=60, event_limit_seconds=600))


def test_a_worker_that_takes_no_message_is_not_live(pulse, clock):
    for _ in range(7):
        assert pulse.problem() is None
        pulse.rang(delivered=True)
        clock[0] += 10
    assert pulse.problem() == "not taking messages"
    pulse.working(True)
    pulse.working(False)
    assert pulse.problem() is None


def test_a_queue_that_is_down_is_not_the_workers_fault(pulse, clock):
    pulse.rang(delivered=True)
    clock[0] += 100
    pulse.rang(delivered=False)
    assert pulse.problem() is None


def test_a_long_event_is_allowed_up_to_its_limit(pulse, clock):
    pulse.working(True)
    pulse.rang(delivered=True)
    clock[0] += 500
    assert pulse.problem() is None
    clock[0] += 200
    assert pulse.problem() == "stuck on one event"
