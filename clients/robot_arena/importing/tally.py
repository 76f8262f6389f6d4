"""The count of what an import took and left, by reason."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

THINGS = ("sessions", "episodes", "files")
RESULTS = ("taken", "present", "left")


class Unusable(Exception):
    """One row or file cannot be taken. Rows are counted by `reason`, so it holds no value."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}. {detail}".strip())
        self.reason, self.detail = reason, detail


@dataclass
class Tally:
    warnings: list[str] = field(default_factory=list)
    _lines: dict[object, dict[str, Any]] = field(default_factory=dict)

    def add(self, thing: str, result: str, reason: str, count: int = 1, *where: str) -> None:
        new = {"what": thing, "result": result, "reason": reason, "count": 0, "where": []}
        line = self._lines.setdefault((thing, result, reason), new)
        line["count"] += count
        line["where"] += where

    def leave(self, thing: str, where: str, why: Unusable, **with_it: int) -> None:
        """`with_it` counts the episodes and files that belong to the thing."""
        self.add(thing, "left", why.reason, 1, f"{where}: {why.detail}" if why.detail else where)
        for other, count in with_it.items():
            self.add(other, "left", f"its {thing.removesuffix('s')} was left", count)

    @contextmanager
    def leaving(self, thing: str, where: str, **with_it: int) -> Iterator[None]:
        """Leave the thing if the block finds it `Unusable`."""
        try:
            yield
        except Unusable as why:
            self.leave(thing, where, why, **with_it)

    def lines(self) -> list[dict[str, Any]]:
        return sorted(
            (line for line in self._lines.values() if line["count"]),
            key=lambda x: (THINGS.index(x["what"]), RESULTS.index(x["result"]), -x["count"]),
        )

    def report(self) -> dict[str, Any]:
        totals = {thing: dict.fromkeys(RESULTS, 0) for thing in THINGS}
        for line in self.lines():
            totals[line["what"]][line["result"]] += line["count"]
        return {**totals, "reasons": self.lines(), "warnings": self.warnings}
