"""How often `compare` is wrong, its power, its intervals' coverage, its plans and its speed.

python -m benchmarks.comparing_errors [growing] [finished] [power] [coverage] [plans] [speed]
"""

import argparse
import time
from bisect import bisect_left
from functools import partial
from itertools import product

import numpy as np
from scipy import stats

from robot_arena.sheets.rollouts.table import Rollouts
from robot_arena.stats import compare, plan
from robot_arena.stats.comparing.cycles import NEVER
from robot_arena.stats.comparing.design import Question
from robot_arena.stats.comparing.verdict import verdict_of

TASKS = 4


def coins(random, task, k):
    return random.random((len(task), k)) < 0.5


def skewed(random, task, k):
    """Every mean is 0.1. Some policies always score that, and others rarely score 1."""
    return np.where(np.arange(k) % 2, random.random((len(task), k)) < 0.1, 0.1)


def opposed(random, task, k):
    """Every mean is 0.5, and each task favours other policies."""
    rates = np.array([0.9, 0.7, 0.3, 0.1])[
        (task[:, None] + np.arange(k) * 2 + np.arange(k) // 2) % 4
    ]
    return random.random(rates.shape) < rates


def two_equal(random, task, k):
    """Two equal policies lead the rest by 0.3."""
    return random.random((len(task), k)) < np.where(np.arange(k) < 2, 0.6, 0.3)


def at_the_margin(random, task, k):
    """One policy leads the rest by a little more than the margin of 0.1."""
    return random.random((len(task), k)) < np.where(np.arange(k) < 1, 0.601, 0.5)


def true_means(world, k):
    leaders = {two_equal: 2, at_the_margin: 1}.get(world, k)
    return (np.arange(k) < leaders).astype(float)


def table_of(scores, task=None, paired=True, kept=None):
    """From scores as [round, policy], keeping the rollouts of a mask."""
    kept = np.ones(scores.shape, bool) if kept is None else kept
    task = np.zeros(len(scores), int) if task is None else task
    scene, policy = np.nonzero(kept)
    return Rollouts(
        policies=tuple(map(str, range(scores.shape[1]))),
        tasks=tuple(map(str, range(task.max() + 1))),
        policy=policy,
        task=task[scene],
        score=scores[kept].astype(float),
        scene=scene if paired else None,
    )


def errors(world, k, verdicts):
    """The shares of experiments with a false best, and with a false pair."""
    means = true_means(world, k)
    outcomes = [(each.best, each.proofs.better < NEVER) for each in verdicts]
    false_best = [
        best is not None and not (world is at_the_margin and best == 0) for best, _ in outcomes
    ]
    false_pair = [(decided & (means[:, None] <= means)).any() for _, decided in outcomes]
    return f"{np.mean(false_best):.1%} / {np.mean(false_pair):.1%}"


def growing(random, repeats):
    print(f"False best / false pair, at a look after each of 100 rounds; {repeats} experiments")
    for world in (coins, skewed, opposed, two_equal, at_the_margin):
        cells = []
        for k in (2, 3, 5, 10):
            question = Question(budget=100 * k, margin=0.1 * (world is at_the_margin))
            task = np.arange(100) % (TASKS if world is opposed else 1)
            tables = (table_of(world(random, task, k), task) for _ in range(repeats))
            cells.append(f"{k}: {errors(world, k, (verdict_of(t, question) for t in tables))}")
        print(f"  {world.__name__:14}", *cells, sep="   ")


def finished(random, repeats):
    print(f"False best / false pair, in a finished table of 40 rounds; {repeats} experiments")
    task = np.arange(40) % TASKS
    for world, layout in product(
        (coins, skewed, opposed, two_equal, at_the_margin), ("paired", "unpaired", "unequal mix")
    ):
        cells = []
        for k in (2, 4):
            kept = np.ones((len(task), k), bool)
            if layout == "unequal mix":  # each policy runs half of the tasks half as often
                kept[20:] = (task[20:, None] // 2 + np.arange(k)) % 2 == 0
            question = Question(margin=0.1 * (world is at_the_margin))
            tables = (
                table_of(world(random, task, k), task, layout == "paired", kept)
                for _ in range(repeats)
            )
            cells.append(f"{k}: {errors(world, k, (verdict_of(t, question) for t in tables))}")
        print(f"  {world.__name__:14} {layout:12}", *cells, sep="   ")


def _wins(first, second, paired):
    table = table_of(np.column_stack([first, second]), paired=paired)
    return verdict_of(table, Question()).best == 0


def _first_true(count, holds):
    """The least of 0 to `count` for which a rising condition holds, or `count` + 1."""
    return bisect_left(range(count + 1), True, key=holds)


def power(random, repeats):
    """Exact: the chance of each possible table, summed over those that a test decides."""
    rates = [(a, b) for a, b in product(np.arange(1, 20) / 20, repeat=2) if a > b]
    for n in (10, 20, 50):
        x = np.arange(n + 1)

        def ones(count, start=0, n=n):
            return (np.arange(n) >= start) & (np.arange(n) < start + count)

        def barnard(a, b, n=n):
            return a > b and stats.barnard_exact([[a, b], [n - a, n - b]]).pvalue <= 0.05

        def sign(a, b):
            return a > b and stats.binomtest(a, a + b).pvalue <= 0.05

        def unpaired(least, n=n, x=x):
            return [stats.binom.pmf(x, n, q) @ stats.binom.sf(least - 1, n, p) for p, q in rates]

        def paired(least, n=n, x=x):
            chances = [(p * (1 - q), q * (1 - p)) for p, q in rates]
            return [
                stats.binom.pmf(x, n, loss) @ stats.binom.sf(least - 1, n - x, win / (1 - loss))
                for win, loss in chances
            ]

        for name, chance, ours, theirs in (
            ("Barnard's", unpaired, lambda a, b: _wins(ones(a), ones(b), False), barnard),
            ("the sign", paired, lambda a, b: _wins(ones(a, b), ones(b), True), sign),
        ):
            most = [n - b * (chance is paired) for b in range(n + 1)]
            own, other = (
                np.array(chance(np.array([_first_true(most[b], partial(test, b=b)) for b in x])))
                for test in (ours, theirs)
            )
            print(
                f"{n} rollouts each: power less that of {name} test is from"
                f" {100 * (own - other).min():.2f} to {100 * (own - other).max():.2f} points"
            )


def coverage(random, repeats):
    rates = np.linspace(0.0005, 0.9995, 2000)
    found = {}
    for n in (*range(10, 31), 40, 50, 75, 100, 200):
        tables = ({"policy": ["oak"] * n, "success": np.arange(n) < x} for x in range(n + 1))
        low, high = np.array([(p.low, p.high) for t in tables for p in compare(t).policies]).T
        inside = (low <= rates[:, None]) & (rates[:, None] <= high)
        found[n] = (stats.binom.pmf(np.arange(n + 1), n, rates[:, None]) * inside).sum(axis=1)
    print(
        f"Coverage of a 95% interval, for 10 to 200 rollouts: at least"
        f" {min(map(np.min, found.values())):.1%} at every rate, and on average"
        f" {min(map(np.mean, found.values())):.1%} to {max(map(np.mean, found.values())):.1%}"
    )


def plans(random, repeats):
    """Without dropping, which the plan does not count on."""
    for k, budget, rate in (
        (2, 40, 0.5),
        (2, 120, 0.5),
        (2, 600, 0.8),
        (5, 120, 0.5),
        (5, 1000, 0.5),
    ):
        gap = plan(k, budget=budget, success_rate=rate).gap
        rates = rate + gap * np.where(np.arange(k), -0.5, 0.5)
        tables = (table_of(random.random((budget // k, k)) < rates) for _ in range(repeats))
        found = [verdict_of(t, Question(budget=budget)).best == 0 for t in tables]
        print(f"{k} policies, budget {budget}: a gap of {gap:.2f} is found in {np.mean(found):.0%}")


def speed(random, repeats):
    for k, budget, kind in product((2, 10), (False, True), ("yes-or-no", "partial")):
        seconds = []
        for n in (10**3, 10**4, 10**5, 10**6):
            scene, score = np.arange(n) // k, random.random(n)
            table = {
                "policy": np.array([f"policy {i}" for i in range(k)], object)[np.arange(n) % k],
                "task": scene % 5,
                "round": scene,
                "score": score if kind == "partial" else score.round(),
            }
            times = []
            for _ in range(2 if n == 10**6 else 3):
                start = time.process_time()
                compare(table, budget=n if budget else None)
                times.append(time.process_time() - start)
            seconds.append(min(times))
        print(
            f"{k} policies, {kind}, {'growing' if budget else 'finished'}: a million rollouts in"
            f" {seconds[-1]:.2f} s; each tenfold step from 1,000 takes",
            *(f"{ratio:.1f}x" for ratio in np.divide(seconds[1:], seconds[:-1])),
        )


def main():
    parts = {part.__name__: part for part in (growing, finished, power, coverage, plans, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; else all")
    parser.add_argument("--repeats", type=int, default=1000)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](np.random.default_rng(0), arguments.repeats)


if __name__ == "__main__":
    main()
