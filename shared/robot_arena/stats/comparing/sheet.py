"""`compare`: read a sheet of rollouts, and answer a question about it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.rollouts.reader import read_rollouts
from robot_arena.sheets.rollouts.sources import Sources
from robot_arena.stats.comparing.answer import CompareResult
from robot_arena.stats.comparing.design import Question
from robot_arena.stats.comparing.engine import compare_rollouts


def compare(
    table: Sources,
    baseline: str | None = None,
    margin: float | None = None,
    confidence: float | None = None,
    budget: int | None = None,
    *,
    goal: str | None = None,
    threshold: float | None = None,
    options: ReadOptions = DEFAULTS,
    success: str | None = None,
    empty: str | None = None,
    policies: Sequence[str] = (),
) -> CompareResult:
    """Answer a `goal` about a path, a list of paths, a DataFrame or a dict of columns.

    >>> compare({"policy": ["oak", "elm"] * 8, "success": [1, 0] * 8}).best
    'oak'

    Without a `budget`, the table is finished and is looked at once. It misleads if rollouts were
    added until the answer was clear. With a `budget`, the most rollouts that will be run in all,
    the answer holds at a look after every round. An experiment's export carries its own question;
    otherwise the goal is `best`, with no margin and a confidence of 0.95. The arguments from
    `options` on say how to read the table.
    """
    reading = {"success": success, "empty": empty, "policy": policies}
    rollouts = read_rollouts(table, replace(options, **{k: v for k, v in reading.items() if v}))  # type: ignore[arg-type]
    asked: dict[str, Any] = {"goal": goal, "baseline": baseline, "margin": margin}
    asked |= {"threshold": threshold, "confidence": confidence, "budget": budget}
    given = {name: value for name, value in asked.items() if value is not None}
    recorded = {name: value for name, value in rollouts.settings.items() if name in asked}
    changed = [
        f"The experiment's {name} was {value}. One chosen after seeing its results is not valid."
        for name, value in recorded.items()
        if given.get(name, value) != value
        and (name != "baseline" or recorded.get("goal", "best") != "best")
    ]
    if goal not in (None, "at_least"):
        recorded.pop("threshold", None)
    rollouts = replace(rollouts, warnings=(*rollouts.warnings, *changed))
    return compare_rollouts(rollouts, Question(**recorded | given))
