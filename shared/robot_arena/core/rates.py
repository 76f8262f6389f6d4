"""Rate limits, counted in memory so that requests do not depend on Redis."""

import threading

from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter, RateLimiter


class _Counts(MemoryStorage):
    # Two threads in `incr` can both start the one expiry timer, which raises.
    _turn = threading.Lock()

    def incr(self, key: str, expiry: float, amount: int = 1) -> int:
        with self._turn:
            return super().incr(key, expiry, amount)


def new_limiter() -> RateLimiter:
    return FixedWindowRateLimiter(_Counts())
