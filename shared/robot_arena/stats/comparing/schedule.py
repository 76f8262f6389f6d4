"""The rules of an experiment, as pure functions of its design and its rounds.

A list of rounds is always in the order in which they were assigned, whichever finished first.
The statistics are imported only to analyse, since the broker needs none of them to assign a round.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from robot_arena.stats.comparing.design import Design as Design
from robot_arena.stats.comparing.design import Question, cycle_length
from robot_arena.stats.comparing.design import Round as Round
from robot_arena.stats.comparing.result import Decision

if TYPE_CHECKING:
    from robot_arena.stats.comparing.answer import CompareResult

_SETTINGS = ("goal", "baseline", "margin", "threshold", "confidence", "budget", "blind")


class State(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"
    """The budget is all assigned, and some rounds are still open."""
    DECIDED = "decided"
    SPENT = "spent"


def scene_of(design: Design, cycle: int, position: int) -> tuple[str, Mapping[str, str]]:
    """A round's task and conditions, which follow from the seed alone.

    A cycle goes through the tasks in random order, again and again. Each task goes through its
    scenes in the same way. So the start of a cycle, of any length, is a fair sample.
    """

    def drawn(count: int, turn: int, *stream: int) -> int:
        repeat, place = divmod(turn, count)
        random = np.random.default_rng([design.seed, cycle, repeat, *stream])
        return int(random.permutation(count)[place])

    index = drawn(len(design.tasks), position - 1)
    task, turn = design.tasks[index], (position - 1) // len(design.tasks)
    scenes = design.scenes.get(task)
    return task, scenes[drawn(len(scenes), turn, index + 1)] if scenes else {}


def rollouts_used(rounds: Sequence[Round]) -> int:
    """An open round holds its share of the budget, and a void one gives it back."""
    return sum(len(each.policies) for each in rounds if not each.void)


def next_round(
    design: Design, last: Round | None, used: int, playing: Collection[str]
) -> Round | None:
    """The round to assign after `last`, or None if nobody is playing or the budget is spent.

    `playing` comes from the latest result, which may be some rounds behind.
    """
    left = design.budget - used
    if last is not None and last.position < last.cycle_rounds:
        # Letting a policy rest for its scores in this cycle would bias the cycle.
        players = last.policies
        cycle, position, size = last.cycle, last.position + 1, last.cycle_rounds
    else:
        players = tuple(name for name in design.policies if name in playing)
        cycle, position = 1 if last is None else last.cycle + 1, 1
        size = cycle_length(design, max(len(players), 1), left)
    if len(playing) < design.fewest_policies or len(players) > left:
        return None
    task, conditions = scene_of(design, cycle, position)
    return Round(
        cycle=cycle,
        position=position,
        cycle_rounds=size,
        task=task,
        policies=players,
        conditions=conditions,
    )


def state_of(design: Design, rounds: Sequence[Round], latest: Decision) -> State:
    """Whether the experiment goes on. A void or a correction can turn any state into another."""
    if latest.answer is not None:
        return State.DECIDED
    if next_round(design, rounds[-1] if rounds else None, rollouts_used(rounds), latest.playing):
        return State.RUNNING
    is_open = any(each.scores is None and not each.void for each in rounds)
    return State.WAITING if is_open else State.SPENT


def may_lag(rounds: int) -> int:
    """How many rounds a running experiment's result may be behind, so that its cost stays flat."""
    return 0 if rounds <= 200 else rounds // 100


def decide(design: Design, rounds: Sequence[Round]) -> Decision:
    """What `analyse` decides, without its intervals and words."""
    from robot_arena.sheets.rollouts.experiment import counted, every_rollout
    from robot_arena.stats.comparing.verdict import verdict_of

    if not (columns := columns_of(design, rounds)):
        return Decision(answer=None, best=None, running=design.policies, playing=design.policies)
    table = counted(every_rollout(columns))
    return verdict_of(table, design.question).decision(table.policies)


def analyse(design: Design, rounds: Sequence[Round], stopped: bool = False) -> "CompareResult":
    """The result so far. Means use every finished round, and the tests use whole cycles."""
    from robot_arena.stats.comparing.engine import empty_result

    columns = columns_of(design, rounds, stopped)
    return analyse_columns(columns, design.tasks) if columns else empty_result(design, stopped)


def analyse_columns(columns: Mapping[str, Sequence[Any]], tasks: Sequence[str]) -> "CompareResult":
    """The result of an experiment's rollouts and question, which are named as in its export."""
    from robot_arena.sheets.rollouts.experiment import counted, every_rollout
    from robot_arena.stats.comparing.engine import compare_rollouts

    table = counted(every_rollout(columns))
    asked = {name: table.settings[name] for name in vars(Question()) if name in table.settings}
    run = {table.tasks[index] for index in np.unique(table.task)}
    not_run = tuple(task for task in tasks if task not in run)
    return replace(compare_rollouts(table, Question(**asked)), tasks_not_run=not_run)


def export_columns(design: Design) -> list[str]:
    """The columns of `export_rows`, apart from the measures."""
    conditions = (name for scenes in design.scenes.values() for scene in scenes for name in scene)
    return [
        *("round", "cycle", "cycle_rounds", "task", "policy", "score", "original_score"),
        *(f"condition.{name}" for name in dict.fromkeys(conditions)),
        *("training_step", *_SETTINGS, "task_count", "stopped"),
    ]


def export_rows(
    design: Design, rounds: Sequence[Round], stopped: bool = False
) -> list[dict[str, Any]]:
    """A row for each rollout, from which `compare` gives what `analyse` gives.

    A round that was voided after its names could be seen has an `original_score` and no `score`.
    Other void rounds are left out, and cycles are numbered and sized without them. An open round
    leaves its cycle short or missing, which is how a reader knows where to stop.
    """
    blank = dict.fromkeys(export_columns(design)) | _settings(design, stopped)
    return [blank | row for row in _rows(design, rounds)]


def _settings(design: Design, stopped: bool) -> dict[str, Any]:
    settings = {name: getattr(design, name) for name in _SETTINGS}
    return settings | {
        "goal": str(design.goal),
        "task_count": len(design.tasks),
        "stopped": stopped,
    }


def _rows(design: Design, rounds: Sequence[Round]) -> list[dict[str, Any]]:
    gone = Counter(each.cycle for each in rounds if each.void and not each.original_scores)
    sizes = {each.cycle: each.cycle_rounds - gone[each.cycle] for each in rounds}
    numbers = {cycle: n for n, cycle in enumerate(filter(sizes.__getitem__, sizes), 1)}
    rows = []
    for number, each in enumerate(rounds, 1):
        if each.scores is None and not each.void:
            continue
        scores = {} if each.void else each.scores or {}
        original = scores if each.original_scores is None else each.original_scores
        conditions = {f"condition.{name}": value for name, value in each.conditions.items()}
        rows += [
            {
                "round": number,
                "cycle": numbers[each.cycle],
                "cycle_rounds": sizes[each.cycle],
                "task": each.task,
                "policy": policy,
                "score": scores.get(policy),
                "original_score": original.get(policy),
                "training_step": design.training_steps.get(policy),
                **conditions,
                **each.measures.get(policy, {}),
            }
            for policy in each.policies
            if scores or original
        ]
    return rows


def columns_of(design: Design, rounds: Sequence[Round], stopped: bool = False) -> dict[str, Any]:
    """`export_rows` as columns, with one value for each setting.

    Empty while a policy has no round that counts: the others cannot be called better than it.
    """
    rows = _rows(design, rounds)
    if len({row["policy"] for row in rows if row["score"] is not None}) < len(design.policies):
        return {}
    names = [*export_columns(design), *sorted(set().union(*rows))]
    settings = {name: [value] for name, value in _settings(design, stopped).items()}
    return {n: settings.get(n) or [row.get(n) for row in rows] for n in dict.fromkeys(names)}
