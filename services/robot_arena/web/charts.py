"""Where the marks of a chart go, in percent of its box. The templates draw them as SVG."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

from robot_arena.web.wording import percent
from robot_arena.wire.api.boards import PastBoard, PastStanding, Standing

_MOST_TICKS = 7
_MARGIN = 0.06


@dataclass(frozen=True)
class Scale:
    """A linear axis. `at` gives a value's place on it, from 0 to 100."""

    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float]) -> "Scale":
        ordered = sorted(values) or [0.0]
        room = max(ordered[-1] - ordered[0], 1) * _MARGIN
        return cls(ordered[0] - room, ordered[-1] + room)

    def at(self, value: float) -> float:
        return round(min(max(100 * (value - self.low) / (self.high - self.low), 0), 100), 2)

    def down(self, value: float) -> float:
        """A value's place on a vertical axis, from the top."""
        return round(100 - self.at(value), 2)

    @cached_property
    def ticks(self) -> list[int]:
        least = max((self.high - self.low) / _MOST_TICKS, 1)
        unit: int = 10 ** math.floor(math.log10(least))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
        every = range(math.ceil(self.low / step) * step, math.ceil(self.high), step)
        # A label at the very edge would be cut off.
        return [tick for tick in every if 5 < self.at(tick) < 95]


def interval_scale(lines: Sequence[Standing]) -> Scale:
    return Scale.around(end for line in lines for end in (line.low, line.high))


def shade(chance: float) -> str:
    """The CSS class for a chance: one of seven, from surely worse to surely better."""
    return f"shade-{sum(chance > edge for edge in (0.025, 0.15, 0.35, 0.65, 0.85, 0.975))}"


def cell(line: dict[str, Any]) -> tuple[str, str, str]:
    """The CSS class, the figure and the small print of a score, or of a failure's share."""
    if "share" in line:
        value, size = line["share"], f"{line['count']}/{line['rollouts']}"
        step = min(int(3 * (1 - value)), 2) if value else 3
    else:
        value, size = line["mean"], f"n {line['rollouts']}"
        step = min(int(7 * value), 6)
    if "low" in line:
        size = f"{100 * line['low']:.0f}\N{EN DASH}{100 * line['high']:.0f} · {size}"
    return f"shade-{step}", percent(value) + (" ▼" if line.get("worse_than") else ""), size


def by_policy(cells: Iterable[dict[str, Any]], *keys: str) -> dict[Any, dict[str, Any]]:
    """A result's cells as rows, by the values of these keys, that map each policy to its cell."""
    rows: defaultdict[Any, dict[str, Any]] = defaultdict(dict)
    row_of = itemgetter(*keys)
    for cell in cells:
        row = row_of(cell)
        rows[tuple(row) if isinstance(row, list) else row][cell["policy"]] = cell
    return dict(rows)


def staircase(times: Sequence[float], shares: Sequence[float], scale: Scale) -> str:
    """An SVG point list that rises to each share at its time, and stays there."""
    points, level = ["0,100"], 100.0
    for time, share in zip(times, shares, strict=True):
        points.append(f"{scale.at(time)},{level}")
        points.append(f"{scale.at(time)},{(level := round(100 - 100 * share, 2))}")
    return " ".join([*points, f"100,{level}"])


@dataclass(frozen=True)
class Series:
    """One policy's scores over time. `line` and `band` are SVG point lists."""

    first: PastStanding
    last: PastStanding
    line: str
    band: str


def score_series(points: Sequence[PastBoard]) -> tuple[Scale, list[Series]]:
    """One scale, and a series for each policy of the last board. Needs two different times."""
    start, end = points[0].at, points[-1].at
    seen: defaultdict[str, list[tuple[float, PastStanding]]] = defaultdict(list)
    for point in points:
        for line in point.policies:
            seen[line.policy].append((round(100 * ((point.at - start) / (end - start)), 2), line))
    # Early intervals rest on a handful of sessions, and would flatten all the rest.
    ranked = [line for line in points[-1].policies if line.rank] or points[-1].policies
    scores = [line.score for last in ranked for _, line in seen[last.policy]]
    scale = Scale.around(scores + [value for line in ranked for value in (line.low, line.high)])

    def coordinates(policy: str, field: str) -> list[str]:
        # A lone point is drawn as a line of no length, which shows as a dot.
        marks = seen[policy] * (2 if len(seen[policy]) == 1 else 1)
        return [f"{x},{scale.down(getattr(line, field)):.2f}" for x, line in marks]

    return scale, [
        Series(
            first=seen[line.policy][0][1],
            last=line,
            line=" ".join(coordinates(line.policy, "score")),
            band=" ".join(coordinates(line.policy, "high") + coordinates(line.policy, "low")[::-1]),
        )
        for line in points[-1].policies
    ]


def evidence_lines(looks: Sequence[dict[str, Any]]) -> dict[str, str]:
    """An SVG point list for each policy of an experiment, with enough evidence at the top."""
    last = looks[-1]["rollouts"] or 1
    lines: defaultdict[str, list[str]] = defaultdict(lambda: ["0,50"])
    for look in looks:
        for name, share in look["policies"].items():
            if share is not None:
                lines[name].append(f"{100 * look['rollouts'] / last:.2f},{50 - 50 * share:.2f}")
    return {name: " ".join(points) for name, points in lines.items()}
