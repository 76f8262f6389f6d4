"""When to ask a policy for a chunk, and which row to play. It does no I/O and reads no clock."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robot_arena.wire.platforms import ActionLimits

Rows = NDArray[np.float32]

# With overlap, the next chunk is asked for at the latest when this much motion is left.
REFILL_SECONDS = 0.5
_RECENT_ROUND_TRIPS = 100


@dataclass(frozen=True)
class Continuation:
    """What the robot will do while a request is open. Real-time chunking gives it to the model."""

    unplayed: Rows
    # The steps that the answer is expected to take.
    delay: int


class Schedule:
    """The rows of one rollout, with one request open at a time.

    Without `overlap`, a chunk is played to its end before the next is asked for. With it, the
    rules are those of LeRobot's aligned chunks: ask when the motion left only just covers a round
    trip, and drop as many rows of the answer as were played since its observation.
    """

    def __init__(self, limits: ActionLimits, rate: float, *, overlap: bool, blend: int = 0) -> None:
        self._limits, self._period, self._overlap, self._blend = limits, 1 / rate, overlap, blend
        self._rows: Rows = np.empty((0, limits.width), np.float32)
        self._played, self._asked_at, self._open, self._length = 0, -1, False, 0
        self.round_trips: list[float] = []
        self._recent: deque[float] = deque(maxlen=_RECENT_ROUND_TRIPS)

    @property
    def left(self) -> int:
        return len(self._rows)

    @property
    def should_ask(self) -> bool:
        if self._open or self._asked_at == self._played:
            return False
        refill = max(REFILL_SECONDS, self._round_trip + self._period) if self._overlap else 0
        return self.left * self._period <= refill + 1e-9

    @property
    def is_tight(self) -> bool:
        """Whether chunks barely cover two round trips, so that no request can wait for a step."""
        return self._overlap and self._length * self._period < 2 * (self._round_trip + self._period)

    def ask(self) -> Continuation:
        """Opens a request, whose observation was made after the last row played."""
        self._open, self._asked_at = True, self._played
        delay = math.ceil(self._round_trip / self._period) if self.left else 0
        return Continuation(self._rows, delay)

    def answer(self, chunk: Rows, round_trip: float) -> None:
        """A chunk that is wholly out of date is dropped, so that the arm never swings back."""
        self._open, self._length = False, len(chunk)
        # A model's first answer is often slow, so it counts only until there is a second.
        if len(self.round_trips) == 1:
            self._recent.clear()
        self._recent.append(round_trip)
        self.round_trips.append(round_trip)
        if len(future := chunk[self._played - self._asked_at :]):
            self._rows = self._blended(future)

    def play(self) -> Rows:
        """The next row. There must be one left."""
        row: Rows = self._rows[0]
        self._rows, self._played = self._rows[1:], self._played + 1
        return row

    @property
    def _round_trip(self) -> float:
        return max(self._recent, default=0.0)

    def _blended(self, future: Rows) -> Rows:
        """`future`, with a linear cross-fade from the rows that it replaces."""
        count, limits = min(self._blend, self.left, len(future)), self._limits
        if not count:
            return future
        old, new = self._rows[:count], future[:count]
        weights = np.arange(1, count + 1)[:, None] / (count + 1)
        # Values far apart may be one angle on both sides of its wrap, whose mean faces away.
        fades = abs(new - old) <= np.subtract(limits.high, limits.low) / 4
        fades[:, list(limits.binary)] = False
        seam = np.where(fades, old + weights * (new - old), new)
        return np.concatenate([seam, future[count:]], dtype=np.float32)
