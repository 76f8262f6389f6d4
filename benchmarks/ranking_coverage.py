"""How often 95% intervals hold the truth, in simulated arenas of 200 and 2,000 comparisons.

python -m benchmarks.ranking_coverage
"""

import argparse

import numpy as np

from benchmarks.ranking_worlds import World
from robot_arena.stats import rank
from robot_arena.stats.counts import Floats
from robot_arena.stats.study.measures import scores_of

SIZES = (200, 2000)
WORLDS = {
    "progress shares the vote's luck": World(),
    "progress independent of the vote": World(progress="independent"),
    "progress restates the vote": World(progress="from the vote"),
    "progress is noise": World(progress="noise"),
    "votes only": World(progress="none", organizations=0, timed=False),
    "tasks are solved or not": World(by_success=True),
    "20 policies": World(policies=20),
    "abilities twice as far apart": World(spread=1.2),
    "labs differ by 0.3": World(lab_std=0.3),
}


def measure(
    world: World, method: str, size: int, arenas: int, *, own_limit: bool = False
) -> tuple[float, float]:
    """The coverage, and the root mean square error in points.

    The truth is the world's abilities or, with `own_limit`, the method's scores from 100,000
    comparisons: `task` has a scale of its own.
    """
    random = np.random.default_rng(size)
    covered, errors = [], []
    for _ in range(arenas):
        ability = world.abilities(random)
        rows = world.sample(ability, size, random)
        truth: Floats = 1500 + 200 * ability
        if own_limit:
            plenty = world.sample(ability, 100_000, random)
            truth = scores_of(rank(plenty, method, intervals=False), rows.policies)
        lines = sorted(rank(rows, method, min_comparisons=0).policies, key=lambda s: s.policy)
        low, score, high = np.array([(s.low, s.score, s.high) for s in lines]).T
        covered.append((low <= truth) & (truth <= high))
        errors.append(score - truth)
    return float(np.mean(covered)), float(np.sqrt(np.mean(np.square(errors))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arenas", type=int, default=200)
    parser.add_argument("--methods", nargs="+", default=("davidson", "joint", "task"))
    given = parser.parse_args()
    print(f"{'coverage, error in points':56}", *(f"{size:>10}" for size in SIZES))
    for method in given.methods:
        for name, world in WORLDS.items():
            if method != "joint" and name.startswith("progress"):
                continue  # these differ only in what the method ignores
            for own_limit in (False, True) if method == "task" else (False,):
                cells = (
                    measure(world, method, n, given.arenas, own_limit=own_limit) for n in SIZES
                )
                label = f"{method}{', its own limit' * own_limit}: {name}"
                print(f"{label:56}", *("{:6.1%} {:3.0f}".format(*c) for c in cells), flush=True)


if __name__ == "__main__":
    main()
