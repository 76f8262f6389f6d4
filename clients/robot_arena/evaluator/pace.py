"""A rollout's clock: when each step starts, and how long the robot waited for its policy."""

import contextlib
import time
from collections.abc import Callable, Iterator

# The most lateness that one step makes up for, as a share of a period.
_CATCH_UP = 0.2
_MARGIN = 0.002
_DECAY = 0.98


class Pace:
    """Actions go out a period apart. A short delay is made up gradually, and a long one never.

    The robot is observed as late as still lets the action go out on time. A simulator's time
    passes only by `tick`, so nothing there is ever early or late.
    """

    def __init__(self, rate: float, idle: Callable[[], None], *, real_time: bool) -> None:
        """`idle` is called several times a second during a long sleep."""
        self._period, self._idle, self._began = 1 / rate, idle, time.monotonic()
        self._real_time, self._ticks = real_time, 0
        self._due: float | None = None
        # Recent highs of the time that observing takes, and of the time that the policy takes.
        self._observing = self._asking = self._observed_at = 0.0
        self._last = self._behind = self._paced_seconds = self._policy_seconds = 0.0
        self._intervals = 0
        self.waited = 0.0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began if self._real_time else self._ticks * self._period

    @property
    def until_action(self) -> float:
        """Seconds until the next action is due. Below 0, it is late."""
        return (self._due or 0) - self.seconds

    @property
    def robot_rate(self) -> float:
        """Actions a second so far, apart from waits for the policy."""
        return self._intervals / self._paced_seconds if self._paced_seconds else 1 / self._period

    def await_observation(self, needs_chunk: bool, early: bool = False) -> None:
        """With `early`, it returns at least half a period before the action is due."""
        if self._due is not None:
            # A slow policy's action is late anyway, so it is shown a whole step's movement.
            asking = self._asking if needs_chunk and self._asking < self._period / 2 else 0
            lead = self._observing + asking + _MARGIN
            self._sleep_until(self._due - (max(lead, self._period / 2) if early else lead))
        self._observed_at, self._policy_seconds = self.seconds, 0.0

    def observed(self) -> None:
        observing = self.seconds - self._observed_at
        self._observing = max(observing, _DECAY * min(self._observing, self._period))

    @contextlib.contextmanager
    def awaiting_policy(self) -> Iterator[None]:
        since = self.seconds
        try:
            yield
        finally:
            self._policy_seconds = (now := self.seconds) - since
            self._asking = max(now - since, _DECAY * min(self._asking, self._period / 2))
            self.waited += max(now - max(since, self._due or 0), 0)

    def await_action(self) -> None:
        policy_seconds = self._policy_seconds
        if not self._real_time:
            return
        if self._due is None:
            self._last = self.seconds
            self._due = self._last + self._period
            return
        self._sleep_until(self._due)
        now = self.seconds
        late = max(now - self._due, 0)
        # A step that waited long says nothing of the robot's own speed.
        if min(late, policy_seconds) < self._period / 2:
            self._paced_seconds += now - self._last - min(late, policy_seconds)
            self._intervals += 1
        self._last = now
        step = _CATCH_UP * self._period
        self._behind += late
        # A new chunk starts when it comes.
        if self._behind > (step if policy_seconds else self._period):
            self._behind = 0.0
        made_up = min(self._behind, step)
        self._behind -= made_up
        self._due = now + self._period - made_up

    def restart(self) -> None:
        """Sets the clock back to 0, before the first step."""
        self._began = time.monotonic()

    def tick(self) -> None:
        self._ticks += 1

    def _sleep_until(self, moment: float) -> None:
        while self._real_time and (left := moment - self.seconds) > 0:
            time.sleep(min(left, 0.25))
            if left > 0.25:
                self._idle()
