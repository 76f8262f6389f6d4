"""Arranges a growing table into cycles: groups of rounds whose tasks are a fair sample."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, chdtrc

from robot_arena.sheets.headers import quoted
from robot_arena.sheets.limits import over_limit
from robot_arena.sheets.rollouts.table import Floats, Rollouts, group_numbers, occurrences
from robot_arena.sheets.tables import Indices, TableError
from robot_arena.stats.comparing.design import MAX_CYCLE

MAX_ROUNDS_TIMES_PAIRS = 30_000_000
NOT_USED_YET = "The test does not use the last"
"""Starts a warning that an answer makes needless."""
NEVER = np.iinfo(np.intp).max


@dataclass(frozen=True, eq=False)
class Rounds:
    """A growing table as [round, policy], in the order in which it was run."""

    scores: Floats
    task: Indices
    used: Indices
    """The rollouts that had been run when each round ended."""
    row: Indices
    """One of each round's rows in the table."""
    of_row: Indices
    """The round of each row in the table."""
    number: Indices
    """Rises with the rounds, and is the same in each way of counting one table."""

    def used_by(self, number: int) -> int:
        """The rollouts that had been run when the round with this number ended."""
        return int(self.used[max(int(np.searchsorted(self.number, number, side="right")) - 1, 0)])


@dataclass(frozen=True, eq=False)
class Cycles:
    """The rounds that the test may use, for each pair of policies."""

    differences: Floats
    """[step, pair], with NaN where the pair has no round."""
    round: Indices
    """[step, pair]: the round that each difference is from."""
    ends: Indices
    """Cycle c ends before step `ends[c]`."""
    last_round: Indices
    """[cycle, pair]: the round that completed the cycle, or `NEVER`."""
    warnings: tuple[str, ...] = ()


def rounds_of(table: Rollouts) -> Rounds:
    """Without scenes, round n of a task is each policy's nth rollout of it."""
    k = len(table.policies)
    if table.scene is None:
        scene = group_numbers(table.task, occurrences(table.task, table.policy))
    else:
        scene = table.scene
    scenes, number = np.unique(scene, return_inverse=True)
    count = len(scenes)
    if count * k * (k - 1) > MAX_ROUNDS_TIMES_PAIRS:
        most = MAX_ROUNDS_TIMES_PAIRS // (k * (k - 1))
        raise over_limit("With a budget, the table", f"{most:,} rounds for {k} policies")
    repeats = np.bincount(number * k + table.policy)
    if repeats.max() > 1:
        raise TableError(
            f"{quoted(table.policies[repeats.argmax() % k])} has more than one rollout of the same"
            " task and round. With --budget, give each new round a number of its own."
        )
    scores = np.full((count, k), np.nan, order="F")  # mostly read a policy at a time
    scores[number, table.policy] = table.score
    row = np.zeros(count, np.intp)
    np.maximum.at(row, number, np.arange(len(table)))
    used = np.bincount(number).cumsum()
    return Rounds(scores, table.task[row], used, row, number, scenes)


def cycles_of(table: Rollouts, rounds: Rounds, differences: Floats) -> Cycles:
    """Arrange `differences`, which is [round, pair] with NaN where a pair did not play."""
    if table.cycle is not None and table.cycle_rounds is not None:
        return _recorded(differences, table.cycle[rounds.row], table.cycle_rounds[rounds.row])
    if table.cycle is not None and len(table.tasks) > MAX_CYCLE:
        cycle = table.cycle[rounds.row]
        if not occurrences(cycle, rounds.task).any():
            # Only the last can be unfinished, and the first shows how long they are.
            counts = np.bincount(cycle)
            size = counts[cycle[0]] if cycle[0] != cycle[-1] else MAX_CYCLE
            return _recorded(differences, cycle, np.where(cycle == cycle[-1], size, 1))
    counts = np.bincount(rounds.task)
    counts = counts[counts > 0]
    if len(counts) == 1:
        return _same_for_all(differences, np.arange(len(differences)) + 1)
    _refuse_blocks(rounds.task, counts, table.tasks)
    if len(counts) > MAX_CYCLE and _look_drawn_at_random(rounds.task, counts):
        warning = (
            "The test takes each round's task to be drawn at random. If you run the tasks in a"
            " fixed order, do not stop before each has been run."
        )
        return _same_for_all(differences, np.arange(len(differences)) + 1, warning)
    return _passes(differences, rounds.task, table.tasks)


def _same_for_all(differences: Floats, ends: Indices, *warnings: str) -> Cycles:
    last_round = np.broadcast_to(ends[:, None] - 1, (len(ends), differences.shape[1]))
    counted = differences[: ends.max(initial=0)]
    source = np.broadcast_to(np.arange(len(counted))[:, None], counted.shape)
    return Cycles(counted, source, ends, last_round, warnings)


def _recorded(differences: Floats, cycle: Indices, sizes: Indices) -> Cycles:
    """Count cycles in order, up to the first that is missing or incomplete."""
    if (np.diff(cycle) < 0).any():
        raise TableError("The cycles are out of order. Sort the table by cycle, then by round.")
    numbers, starts, counts = np.unique(cycle, return_index=True, return_counts=True)
    complete = (counts >= sizes[starts]) & (numbers == np.arange(len(numbers)) + 1)
    # A pair that missed a part of a cycle may have missed its hard tasks.
    partial = np.logical_or.reduceat(np.isnan(differences), starts)
    differences = np.where(np.repeat(partial, counts, axis=0), np.nan, differences)
    ends = (starts + counts)[np.logical_and.accumulate(complete)]
    waiting = len(cycle) - ends.max(initial=0)
    warning = (
        f"{NOT_USED_YET} {waiting:,} of the {len(cycle):,} rounds yet: it counts"
        " whole cycles, in the order in which they were assigned."
    )
    return _same_for_all(differences, ends, *[warning] * bool(waiting))


def _passes(differences: Floats, task: Indices, names: tuple[str, ...]) -> Cycles:
    """A pair's nth cycle is its nth round of every task, which is fair in any order."""
    present, task = np.unique(task, return_inverse=True)
    size, pairs = len(present), differences.shape[1]
    counts = np.bincount(task)
    steps = np.full((pairs, counts.min(), size), np.nan)
    source = np.zeros(steps.shape, np.intp)
    last_round = np.full((counts.min(), pairs), NEVER)
    waiting, rarest = 0, 0
    for pair in range(pairs):
        played = np.flatnonzero(~np.isnan(differences[:, pair]))
        own = np.bincount(task[played], minlength=size)
        by_task = played[np.argsort(task[played], kind="stable")]
        chosen = by_task[(own.cumsum() - own) + np.arange(own.min())[:, None]]
        steps[pair, : own.min()] = differences[chosen, pair]
        source[pair, : own.min()] = chosen
        last_round[: own.min(), pair] = chosen.max(axis=1)
        if len(played) - chosen.size > waiting:
            waiting, rarest = len(played) - chosen.size, present[own.argmin()]
    warning = (
        f"The test uses every task equally often, so up to {waiting:,} rounds of a pair wait for"
        f" more rounds of {quoted(names[rarest])}."
    )
    ends = size * (np.arange(counts.min()) + 1)
    warnings = (warning,) if waiting >= size else ()
    return Cycles(
        steps.reshape(pairs, -1).T, source.reshape(pairs, -1).T, ends, last_round, warnings
    )


def _refuse_blocks(task: Indices, counts: Indices, names: tuple[str, ...]) -> None:
    """Refuse tasks that change far less often than they would in a random order."""
    n, changes = len(task), np.count_nonzero(np.diff(task))
    expected = n - counts @ counts / n
    rare = changes == len(counts) - 1 or changes < expected / 2
    if rare and n >= 3 * (changes + 1) and bdtr(changes, n - 1, 1 - 1 / len(counts)) < 5e-4:
        raise TableError(
            f"The tasks come in blocks, starting with {quoted(names[task[0]])}, so the first task"
            " alone could decide a sequential test. Leave out --budget to compare the finished"
            " table. To stop early, run each task once before any is run again."
        )


def _look_drawn_at_random(task: Indices, counts: Indices) -> bool:
    """Whether the tasks are about equally common, and are not run in passes or in runs."""
    if counts.max() == 1:
        return True
    in_passes = (occurrences(task) == np.arange(len(task)) // len(counts)).all()
    in_runs = np.count_nonzero(np.diff(task)) < 0.7 * len(task)
    uneven = ((counts - counts.mean()) ** 2).sum() / counts.mean()
    return bool(not in_passes and not in_runs and chdtrc(len(counts) - 1, uneven) > 0.001)
