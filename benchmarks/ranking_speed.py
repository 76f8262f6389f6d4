"""Time from columns of names to scores, beside evalica's Bradley-Terry in the same run.

python -m benchmarks.ranking_speed
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import evalica
import numpy as np

from benchmarks.ranking_worlds import World
from robot_arena.stats import rank

VOTES = ("policy_a", "policy_b", "preference")


def columns(world: World, size: int) -> dict[str, Any]:
    """Names as lists of strings, which is the form that evalica reads fastest."""
    random = np.random.default_rng(0)
    rows = world.sample(world.abilities(random), size, random)
    policies = np.array(rows.policies, dtype=object)
    return {
        "policy_a": policies[rows.a].tolist(),
        "policy_b": policies[rows.b].tolist(),
        "preference": np.array(["B", "TIE", "A"], dtype=object)[rows.outcome + 1].tolist(),
        "progress_a": rows.progress_a,
        "progress_b": rows.progress_b,
        "organization": np.array(rows.organizations, dtype=object)[rows.organization].tolist(),
        "completed_at": rows.completed_at,
    }


def jobs(table: dict[str, Any]) -> dict[str, Callable[[], object]]:
    votes = {name: table[name] for name in VOTES}
    codes = {"A": evalica.Winner.X, "B": evalica.Winner.Y, "TIE": evalica.Winner.Draw}
    winners = [codes[vote] for vote in table["preference"]]
    return {
        "evalica": partial(evalica.bradley_terry, table["policy_a"], table["policy_b"], winners),
        "davidson, with errors": partial(rank, votes, "davidson"),
        "task, no intervals": partial(rank, votes, "task", intervals=False),
        "task, with intervals": partial(rank, votes, "task"),
        "joint, with intervals": partial(rank, table, "joint"),
    }


def least_seconds(timed: dict[Any, Callable[[], object]], repeats: int) -> dict[Any, float]:
    """Jobs take turns, so that a busy machine slows them alike."""
    least = dict.fromkeys(timed, np.inf)
    for _ in range(repeats):
        for name, job in timed.items():
            start = time.perf_counter()
            job()
            least[name] = min(least[name], time.perf_counter() - start)
    return least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    world = World(policies=200, organizations=50, lab_std=0.2)
    full, tenth = (jobs(columns(world, given.comparisons // part)) for part in (1, 10))
    timed = full | {f"a tenth: {name}": job for name, job in tenth.items()}
    seconds = least_seconds(timed, given.repeats)
    print(f"{given.comparisons:,} comparisons of 200 policies from 50 organizations")
    print(f"{'':24}     s  of evalica's  of a tenth's")
    for name in full:
        ratios = seconds[name] / seconds["evalica"], seconds[name] / seconds[f"a tenth: {name}"]
        print(f"{name:24} {seconds[name]:5.2f} {ratios[0]:12.2f}x {ratios[1]:12.1f}x")

    tracemalloc.start()
    full["joint, with intervals"]()
    print(f"joint allocates {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB at its peak")
    tracemalloc.stop()

    for policies in (10, 30):
        table = columns(World(policies=policies), 4000)
        boards = {m: partial(rank, table, m) for m in ("joint", "task", "davidson", "progress")}
        total = sum(least_seconds(dict(boards), given.repeats).values())
        print(f"An arena's four boards, 4,000 comparisons of {policies} policies: {total:.2f} s")


if __name__ == "__main__":
    main()
