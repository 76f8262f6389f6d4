"""Whole experiments through the real scheduling rules: their errors, and the rollouts they save.

python -m benchmarks.experiments ../shared/data/progress_all_policies.csv
"""

import argparse
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.comparing_errors import table_of
from robot_arena.stats.comparing.design import Design, Question
from robot_arena.stats.comparing.engine import compare_rollouts
from robot_arena.stats.comparing.schedule import analyse, decide, next_round, rollouts_used

BUDGET = 2000


def run(design, scene, random, stations=1, voids=0.0, resting=True, meddle=None):
    """Run an experiment. `scene(round)` gives every policy's score, or its score and its time.

    A round takes longer the worse it goes, so stations finish out of order and failures come late.
    `meddle(rounds)` may change finished rounds after each look.
    """
    rounds, busy, now = [], [], 0.0
    latest = decide(design, rounds)
    while latest.answer is None:
        while len(busy) < stations:
            last, playing = (rounds or [None])[-1], latest.playing if resting else latest.running
            if not (new := next_round(design, last, rollouts_used(rounds), playing)):
                break
            done = played(design, new, scene)
            ends = now + random.exponential(1 + 4 * (1 - done.scores[new.policies[0]]))
            busy.append((ends, len(rounds), done))
            rounds.append(new)
        if not busy:
            break
        now, index, done = busy.pop(busy.index(min(busy)))
        rounds[index] = replace(done, void=random.random() < voids)
        cycle = [each for each in rounds if each.cycle == done.cycle]
        if sum(each.scores is not None for each in cycle) == done.cycle_rounds:
            if meddle:
                meddle(rounds)
            latest = decide(design, rounds)  # at any other time it would prove the same
    return rounds


def run_all(design, scene):
    """Every policy on every round of the budget, with no look.

    An answer is the first that any look gave, so where nobody can rest, one look at the end gives
    what a look after every round would.
    """
    rounds, last = [], None
    while last := next_round(design, last, len(rounds) * len(design.policies), design.policies):
        rounds.append(played(design, last, scene))
    return rounds


def played(design, new, scene):
    drawn = np.atleast_2d(scene(new)).astype(float).tolist()
    scores, *times = (dict(zip(design.policies, each, strict=True)) for each in drawn)
    measures = {name: {"seconds": each[name]} for each in times for name in new.policies}
    return replace(new, scores={name: scores[name] for name in new.policies}, measures=measures)


def design_of(policies, tasks, budget, random, **more):
    return Design(
        policies=tuple(map(str, range(policies))),
        tasks=tuple(map(str, range(tasks))),
        budget=budget,
        seed=int(random.integers(2**31)),
        **more,
    )


def error_rates(random, repeats):
    print(
        f"False best / false pair, with two stations and 3% of rounds void; {repeats} experiments"
    )
    for title, means, tasks, margin in (
        ("2 equal, 4 tasks", [0.5] * 2, 4, 0),
        ("2 equal, 30 tasks", [0.5] * 2, 30, 0),
        ("5 equal, 6 tasks", [0.5] * 5, 6, 0),
        ("2 equal above 3 weak ones, 6 tasks", [0.6, 0.6, 0.3, 0.2, 0.1], 6, 0),
        ("2 equal above 8 weak ones, 14 tasks", [0.7] * 2 + [0.1] * 8, 14, 0),
        ("1 just over the margin above 2, 4 tasks", [0.601, 0.5, 0.5], 4, 0.1),
    ):
        means = np.array(means)
        false = np.zeros(2)
        for _ in range(repeats):
            # Tasks favour different policies, and each policy's effects cancel over the tasks.
            effects = random.permuted(np.tile([1, -1], (len(means), tasks // 2)), axis=1).T
            rates = means + 0.6 * np.minimum(means, 1 - means) * effects
            design = design_of(
                len(means), tasks, 60 * len(means), random, margin=margin, baseline="1"
            )

            def scene(new, rates=rates):
                return random.random(rates.shape[1]) < rates[int(new.task)]

            result = analyse(design, run(design, scene, random, stations=2, voids=0.03))
            pairs = [(int(p.better), int(p.worse)) for p in result.pairs if p.decided]
            right = (None, "0") if margin else (None,)
            false += result.best not in right, any(means[i] <= means[j] for i, j in pairs)
        print(f"  {title}: {false[0] / repeats:.1%} / {false[1] / repeats:.1%}")


def two_a_scene(scene, random, margin):
    """The rollouts and the answer when each scene has two policies at random, by the same test."""
    scores = np.array([scene(None) for _ in range(BUDGET // 2)])
    kept = random.permuted(np.broadcast_to(np.arange(5) < 2, scores.shape), axis=1)
    result = compare_rollouts(table_of(scores, kept=kept), Question(budget=BUDGET, margin=margin))
    return result.decided_at or BUDGET, result.best


def savings(title, worlds, random, repeats, tasks=1, stations=1):
    for margin in (0, 0.05):
        ours, theirs = [], []
        for repeat in range(repeats):
            scene = worlds[repeat % len(worlds)]
            design = design_of(5, tasks, BUDGET, random, margin=margin)
            rounds = run(design, scene, random, stations, resting=False)
            ours.append((rollouts_used(rounds), decide(design, rounds).best == "0"))
            used, best = two_a_scene(scene, random, margin)
            theirs.append((used, best == "0"))
        (own, own_right), (other, other_right) = np.mean(ours, axis=0), np.mean(theirs, axis=0)
        print(
            f"  {title}, margin {margin}: {own:.0f} rollouts and {own_right:.0%} right, against"
            f" {other:.0f} and {other_right:.0%}: {own / other:.0%}"
        )


def real_worlds(path, random):
    """Each set of five real policies whose best leads by at least 0.04, with the best first."""
    scores = pd.read_csv(path, index_col=0).dropna().to_numpy()
    means = scores.mean(axis=0)
    fives = list(combinations(np.argsort(-means), 5))
    fives = [five for five in fives if means[five[0]] - means[five[1]] >= 0.04]
    return [lambda _, five=five: scores[random.integers(len(scores)), five] for five in fives]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path)
    parser.add_argument("--repeats", type=int, default=500, help="a fifth of this for the savings")
    parser.add_argument("--only", choices=("errors", "savings"))
    arguments = parser.parse_args()
    if arguments.only != "savings":
        error_rates(np.random.default_rng(0), arguments.repeats)
    if arguments.only == "errors":
        return
    random, repeats = np.random.default_rng(0), arguments.repeats // 5
    print(f"One clear winner among five, against two a scene; {repeats} experiments")
    for rates in ([0.8, 0.5, 0.4, 0.3, 0.2], [0.8, 0.5, 0.5, 0.5, 0.5]):
        worlds = [lambda _, rates=rates: (random.random(5) < rates).astype(float)]
        savings(f"rates {rates}", worlds, random, repeats)
        savings("the same, 5 tasks and 2 stations", worlds, random, repeats, tasks=5, stations=2)
    savings("real scores", real_worlds(arguments.scores, random), random, repeats, tasks=5)


if __name__ == "__main__":
    main()
