"""Where the marks of a chart go, in percent of its box. The templates draw them as SVG."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from robot_arena.wire.api.boards import PastBoard, PastStanding, Standing

_MOST_TICKS = 5
_MARGIN = 0.06


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float]) -> "Scale":
        ordered = sorted(values) or [0.0]
        room = max(ordered[-1] - ordered[0], 1) * _MARGIN
        return cls(ordered[0] - room, ordered[-1] + room)

    def at(self, value: float) -> float:
        return round(min(max(100 * (value - self.low) / (self.high - self.low), 0), 100), 2)

    @property
    def ticks(self) -> list[int]:
        least = max((self.high - self.low) / _MOST_TICKS, 1)
        unit: int = 10 ** math.floor(math.log10(least))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
        return list(range(math.ceil(self.low / step) * step, math.floor(self.high) + 1, step))


def interval_scale(lines: Sequence[Standing]) -> Scale:
    return Scale.around(end for line in lines for end in (line.low, line.high))


def shade(chance: float) -> str:
    """One of seven classes, from surely worse to surely better."""
    return f"shade-{sum(chance > edge for edge in (0.025, 0.15, 0.35, 0.65, 0.85, 0.975))}"


def scores_of(point: PastBoard) -> dict[str, float]:
    return {line.policy: line.score for line in point.policies}


@dataclass(frozen=True)
class Course:
    """One policy's score over time. `line` and `band` are SVG point lists."""

    first: PastStanding
    last: PastStanding
    line: str
    band: str


def courses(points: Sequence[PastBoard]) -> tuple[Scale, list[Course]]:
    """In the order of the last board, on one scale."""
    start, end = points[0].at, points[-1].at
    seen: defaultdict[str, list[tuple[float, PastStanding]]] = defaultdict(list)
    for point in points:
        x = round(100 * ((point.at - start) / (end - start)), 2) if end > start else 100
        for line in point.policies:
            seen[line.policy].append((x, line))
    # Early scores rest on a handful of sessions, and would flatten all the rest.
    settled = [line for point in points for line in point.policies if line.rank]
    latest = [line for line in points[-1].policies if line.rank or not settled]
    ends = [value for line in latest for value in (line.low, line.high)]
    scale = Scale.around([line.score for line in settled] + ends)

    def trace(policy: str, field: str) -> list[str]:
        # A lone point is drawn as a line of no length, which shows as a dot.
        marks = seen[policy] * (2 if len(seen[policy]) == 1 else 1)
        return [f"{x},{100 - scale.at(getattr(line, field)):.2f}" for x, line in marks]

    return scale, [
        Course(
            first=seen[line.policy][0][1],
            last=line,
            line=" ".join(trace(line.policy, "score")),
            band=" ".join(trace(line.policy, "high") + trace(line.policy, "low")[::-1]),
        )
        for line in points[-1].policies
    ]
