import time
from concurrent.futures import ThreadPoolExecutor

from limits import RateLimitItemPerHour

from robot_arena.core.rates import new_limiter


def test_threads_that_count_at_once_are_each_counted(monkeypatch):
    limiter, rate = new_limiter(), RateLimitItemPerHour(5)
    limiter.storage.timer.join()

    def slow_timer(storage):
        time.sleep(0.01)  # lets another thread replace it first
        return vars(storage)["timer"]

    def set_timer(storage, timer):
        vars(storage)["timer"] = timer

    monkeypatch.setattr(type(limiter.storage), "timer", property(slow_timer, set_timer), False)
    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(lambda _: limiter.hit(rate, "a"), range(8))) == 5
