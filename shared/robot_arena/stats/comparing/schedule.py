"""The rules of an experiment, as pure functions of its design and its rounds.

A list of rounds is always in the order in which they were assigned, whichever finished first.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np

from robot_arena.sheets.rollouts.table import Rollouts, group_numbers
from robot_arena.sheets.tables import TableError
from robot_arena.stats.comparing.cycles import MAX_CYCLE
from robot_arena.stats.comparing.design import Design as Design
from robot_arena.stats.comparing.design import Round as Round
from robot_arena.stats.comparing.engine import compare_rollouts
from robot_arena.stats.comparing.result import CompareResult
from robot_arena.stats.comparing.sequential import Bets, course_of
from robot_arena.stats.comparing.summary import summary_of

EXPORT_COLUMNS = (
    *("round", "cycle", "cycle_rounds", "task", "policy", "score"),
    *("budget", "baseline", "margin", "confidence"),
)


class State(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"
    """The budget is all assigned, and some rounds are still open."""
    DECIDED = "decided"
    SPENT = "spent"


@dataclass(frozen=True)
class Decision:
    """The part of a result that scheduling needs."""

    best: str | None
    playing: tuple[str, ...]


def cycle_tasks(design: Design, cycle: int) -> tuple[str, ...]:
    """A fresh random sample of up to ten tasks, without repeats and in random order."""
    order = np.random.default_rng([design.seed, cycle]).permutation(len(design.tasks))
    return tuple(design.tasks[i] for i in order[:MAX_CYCLE])


def rollouts_used(rounds: Sequence[Round]) -> int:
    """An open round holds its share of the budget, and a void one gives it back."""
    return sum(len(each.policies) for each in rounds if not each.void)


def next_round(
    design: Design, last: Round | None, used: int, playing: Collection[str]
) -> Round | None:
    """The round to assign after `last`, or None if there is no rival or no budget for it.

    `playing` comes from the latest result, which may be some rounds behind.
    """
    players = tuple(name for name in design.policies if name in playing)
    left = design.budget - used
    if last is not None and last.position < last.cycle_rounds:
        # A policy that a correction brings back waits for a new cycle, whose budget allows for it.
        staying = tuple(name for name in players if name in last.policies)
        players = staying if len(staying) > 1 else last.policies
        cycle, position, size = last.cycle, last.position + 1, last.cycle_rounds
    else:
        cycle, position = 1 if last is None else last.cycle + 1, 1
        size = min(len(design.tasks), MAX_CYCLE, left // max(len(players), 1))
    if len(playing) < 2 or len(players) > left:
        return None
    task = cycle_tasks(design, cycle)[position - 1]
    return Round(cycle=cycle, position=position, cycle_rounds=size, task=task, policies=players)


def state_of(design: Design, rounds: Sequence[Round], latest: Decision | CompareResult) -> State:
    """Whether the experiment goes on. A void or a correction can turn any state into another."""
    if latest.best is not None:
        return State.DECIDED
    if next_round(design, rounds[-1] if rounds else None, rollouts_used(rounds), latest.playing):
        return State.RUNNING
    is_open = any(each.scores is None and not each.void for each in rounds)
    return State.WAITING if is_open else State.SPENT


def decide(design: Design, rounds: Sequence[Round]) -> Decision:
    """The `best` and `playing` of `analyse`, without its intervals and words."""
    table = _table(design, rounds)
    if len(table.policies) < len(design.policies):
        return Decision(None, design.policies)
    names = table.policies
    baseline = names.index(design.baseline) if design.baseline in names else None
    course = course_of(Bets.of(table, design.question), baseline)
    playing = tuple(name for name, plays in zip(names, course.playing, strict=True) if plays)
    return Decision(None if course.best is None else names[course.best], playing)


def analyse(design: Design, rounds: Sequence[Round], stopped: bool = False) -> CompareResult:
    """The result so far. Means use every finished round, and the test uses whole cycles."""
    # If voids have left a policy with no round, the others cannot be called better than it.
    if len((table := _table(design, rounds)).policies) == len(design.policies):
        return compare_rollouts(table, design.question, stopped)
    empty = CompareResult(
        best=None,
        decided_at=None,
        summary="",
        warnings=(),
        policies=(),
        pairs=(),
        tasks=(),
        running=design.policies,
        playing=design.policies,
        outlook=None,
        evidence=(),
        rollouts=0,
        yes_or_no=True,
        test="",
        **vars(design.question),
    )
    if absent := len(table) and [name for name in design.policies if name not in table.policies]:
        summary = f"There is no best policy yet: no round of {', '.join(absent)} counts."
        return replace(empty, summary=summary, rollouts=len(table))
    return replace(empty, summary=summary_of(empty, 0 if stopped else design.budget))


def export_rows(design: Design, rounds: Sequence[Round]) -> list[dict[str, Any]]:
    """A row for each rollout that counts, from which `compare` gives what `analyse` gives.

    Cycles are numbered and sized without their void rounds. An open round leaves its cycle short
    or missing, which is how a reader knows where to stop.
    """
    voids = Counter(each.cycle for each in rounds if each.void)
    sizes = {each.cycle: each.cycle_rounds - voids[each.cycle] for each in rounds}
    numbers = {cycle: n for n, cycle in enumerate(filter(sizes.__getitem__, sizes), 1)}
    settings = {name: getattr(design, name) for name in EXPORT_COLUMNS[-4:]}
    return [
        {
            "round": number,
            "cycle": numbers[each.cycle],
            "cycle_rounds": sizes[each.cycle],
            "task": each.task,
            "policy": policy,
            "score": float(each.scores[policy]),
            **settings,
        }
        for number, each in enumerate(rounds, 1)
        if each.scores is not None and not each.void
        for policy in each.policies
    ]


def _table(design: Design, rounds: Sequence[Round]) -> Rollouts:
    rows = export_rows(design, rounds)
    policies, tasks = (sorted({row[key] for row in rows}) for key in ("policy", "task"))
    score = np.array([row["score"] for row in rows], float)
    if not ((score >= 0) & (score <= 1)).all():
        raise TableError("A round's scores must be from 0 to 1.")

    def column(key: str, names: Sequence[str] = ()) -> Any:
        place = {name: index for index, name in enumerate(names)}
        return np.array([place[row[key]] if names else row[key] for row in rows], np.intp)

    return Rollouts(
        policies=tuple(policies),
        tasks=tuple(tasks),
        policy=column("policy", policies),
        task=column("task", tasks),
        score=score,
        scene=group_numbers(column("round")),
        cycle=column("cycle"),
        cycle_rounds=column("cycle_rounds"),
    )
