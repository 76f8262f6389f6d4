"""Goals, the pick, resting, speed and conditions, through the real scheduling rules.

python -m venv peers && peers/bin/pip install fieldtrial==0.3.0
python -m benchmarks.comparing_goals [PART ...] [--repeats N] [--peers peers/bin/python]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.comparing import theirs
from benchmarks.experiments import design_of, played, run, run_all
from robot_arena.stats.comparing.schedule import (
    analyse,
    decide,
    may_lag,
    next_round,
    rollouts_used,
)

LADDERS = ([0.3, 0.45, 0.6, 0.7, 0.8], [0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.7, 0.65])
SCENES = [{"position": f"P{n}", "object": o} for n in (1, 2, 3) for o in ("cup", "pen", "sponge")]
NUDGE = 0.001


def coins(random, rates):
    return lambda _: random.random(len(rates)) < rates


def timed(random, rates, ahead):
    """The first policy is the fastest on a share `ahead` of scenes."""

    def scene(_):
        times = 10 + random.random(len(rates))
        times[0] = 9 if random.random() < ahead else 12
        return random.random(len(rates)) < rates, times

    return scene


def errors(random, repeats, _):
    """Each case lies on its goal's boundary, where the named answer is only just wrong."""
    print(f"Wrong answers, with a look after every round; {repeats} experiments")
    gate = {"baseline": "0", "margin": 0.1}
    for wrong, goal, rates, settings in (
        ("yes", "beats_baseline", [0.5, 0.5], gate),
        ("yes", "beats_baseline", [0.5] * 5, gate),
        ("no", "beats_baseline", [0.5, 0.6 + NUDGE], gate),
        ("no", "beats_baseline", [0.5, 0.6 + NUDGE, 0.1], gate),
        ("yes", "no_worse", [0.9, 0.8 - NUDGE], gate),
        ("yes", "no_worse", [0.6, 0.5 - NUDGE, 0.9], gate),
        ("no", "no_worse", [0.9, 0.8], gate),
        ("no", "no_worse", [0.6, 0.5, 0.5, 0.5], gate),
        ("yes", "at_least", [0.9 - NUDGE], {"threshold": 0.9}),
        ("no", "at_least", [0.9], {"threshold": 0.9}),
        ("no", "at_least", [0.5] * 3, {"threshold": 0.5}),
    ):
        answers, tasks = np.zeros(2), 1 if len(rates) < 3 else 4
        for _ in range(repeats if len(rates) < 3 else repeats // 4):
            design = design_of(len(rates), tasks, 200, random, goal=goal, **settings)
            scene = coins(random, rates)
            rounds = run_all(design, scene) if len(rates) < 3 else run(design, scene, random)
            answers += decide(design, rounds).answer == wrong, 1
        print(f"  {goal}, {rates}: a wrong {wrong} in {answers[0] / answers[1]:.1%}", flush=True)
    for title, rates, ahead, right in (
        ("equal times", [0.95, 0.95], 0.5, [None]),
        ("the faster one just too unreliable", [0.85 - NUDGE, 0.95], 1, [None, "1"]),
    ):
        false = np.zeros(2)
        for _ in range(repeats):
            design = design_of(2, 1, 200, random, goal="fastest", margin=0.1)
            rounds = run_all(design, timed(random, rates, ahead))
            false[0] += decide(design, rounds).best not in right
            if ahead == 0.5:
                false[1] += analyse(replace(design, goal="best"), rounds).speed[0].decided
        claims = f", a false speed claim in {false[1] / repeats:.1%}" if ahead == 0.5 else ""
        print(f"  fastest, {title}: a wrong yes in {false[0] / repeats:.1%}{claims}", flush=True)


def steering(random, repeats, _):
    """Someone who sees the names changes the rounds that one of two equal policies lost."""
    print(f"A false best when losses are changed on purpose; {repeats // 4} experiments")
    for kind, most in (("void", 3), ("void", 1000), ("correct", 3), ("correct", 1000)):

        def meddle(rounds, kind=kind, most=most):
            lost = [n for n, each in enumerate(rounds) if each.scores == {"0": 0, "1": 1}]
            done = sum(each.original_scores is not None for each in rounds)
            for n in [n for n in lost if rounds[n].original_scores is None][: most - done]:
                change = {"void": True} if kind == "void" else {"scores": {"0": 1, "1": 0}}
                rounds[n] = replace(rounds[n], original_scores=rounds[n].scores, **change)

        false = np.zeros(2)
        for _ in range(repeats // 4):
            design = design_of(2, 4, 120, random)
            rounds = run(design, coins(random, [0.5, 0.5]), random, meddle=meddle)
            unrecorded = [replace(each, original_scores=None) for each in rounds]
            false += [decide(design, each).best is not None for each in (rounds, unrecorded)]
        own, naive = false / (repeats // 4)
        which = "every loss" if most > 3 else "the first three losses"
        print(f"  {kind} {which}: {own:.1%}; on the changed table alone {naive:.1%}", flush=True)


def even_loss(random, rates, budget):
    """The points lost by the highest mean, if the budget is spread evenly."""
    wins = random.binomial(budget // len(rates), rates, (200_000, len(rates)))
    return 100 * (max(rates) - np.take(rates, (wins + random.random(wins.shape)).argmax(1))).mean()


def pick(random, repeats, _):
    print(f"Points lost by the pick, against an even spread; {repeats} experiments")
    for tasks, rates, budget in product((1, 5), LADDERS, (60, 120)):
        losses = []
        for _ in range(repeats):
            design, shuffled = design_of(len(rates), tasks, budget, random), random.permuted(rates)
            chosen = analyse(design, run(design, coins(random, shuffled), random)).pick.policy
            losses.append(100 * (max(rates) - shuffled[int(chosen)]))
        own, error, even = (
            np.mean(losses),
            np.std(losses) / repeats**0.5,
            even_loss(random, rates, budget),
        )
        print(
            f"  {len(rates)} policies, {tasks} tasks, {budget} rollouts: {own:.2f} against"
            f" {even:.2f}: {own / even:.2f} ± {error / even:.2f}",
            flush=True,
        )


def calibration(random, repeats, _):
    print(f"The stated chance of being best, and how often it is; {repeats} arenas of each kind")
    for low, high in ((0.1, 0.9), (0.4, 0.7)):
        found = []
        for _ in range(repeats):
            rates = random.uniform(low, high, random.integers(2, 9))
            design = design_of(
                len(rates), random.choice((2, 5)), random.choice((40, 60, 120)), random
            )
            chosen = analyse(design, run(design, coins(random, rates), random)).pick
            found.append((chosen.chance_best, int(chosen.policy) == rates.argmax()))
        quarters = [part.mean(axis=0) for part in np.array_split(np.array(sorted(found)), 4)]
        cells = (f"{stated:.0%} and {true:.0%}" for stated, true in quarters)
        print(f"  rates from {low} to {high}, by quarter:", *cells, sep="   ", flush=True)


def proof(random, repeats, peers):
    """All three have the same scenes. Without resting, every unbeaten policy plays."""
    repeats, budget = repeats // 10, 2000
    print(f"Rollouts to a proved best, within {budget}; {repeats} experiments")
    for rates, tasks in (
        ([0.8, 0.5, 0.4, 0.3, 0.2], 1),
        ([0.8, 0.5, 0.5, 0.5, 0.5], 5),
        (LADDERS[0], 10),
        ([0.8, 0.5], 1),
    ):
        sequences = (random.random((repeats, budget // 2, len(rates))) < rates).astype(float)
        used = np.zeros((2, repeats))
        for way, (repeat, scores) in product((0, 1), enumerate(sequences)):
            design, rows = design_of(len(rates), tasks, budget, random), iter(scores)
            rounds = run(design, lambda _, rows=rows: next(rows), random, resting=not way)
            used[way, repeat] = rollouts_used(rounds)
        own, even = used.mean(axis=1)
        line = (
            f"  {rates}, {tasks} tasks: {own:.0f}; {own / even:.2f} of {even:.0f} without resting"
        )
        if peers:
            with tempfile.TemporaryDirectory() as scratch:
                other = theirs("fieldtrial", sequences, peers, Path(scratch))[:, 0]
            other = np.minimum(other, budget).mean()
            line += f"; {own / other:.2f} of fieldtrial's {other:.0f}"
        print(line, flush=True)


def baseline(random, repeats, _):
    used = {}
    for goal in ("beats_baseline", "best"):
        designs = (
            design_of(5, 5, 1000, random, goal=goal, baseline="0", margin=0.1)
            for _ in range(repeats // 10)
        )
        scene = coins(random, [0.5, 0.8, 0.8, 0.5, 0.4])
        used[goal] = np.mean([rollouts_used(run(design, scene, random)) for design in designs])
    own, best = used.values()
    print(f"beats_baseline takes {own:.0f} rollouts and best {best:.0f}: {own / best:.2f}")


def speed(random, repeats, _):
    found = np.zeros(2)
    for _ in range(repeats):
        design = design_of(2, 1, 200, random, goal="fastest", margin=0.1)
        rounds = run_all(design, timed(random, [0.95, 0.95], 0.7))
        (line,) = analyse(replace(design, goal="best", margin=0), rounds).speed
        found += line.decided and line.faster == "0", decide(design, rounds).best == "0"
    decided, named = found / repeats
    print(f"Faster on 70% of scenes, in 100 rounds: decided {decided:.0%}, fastest {named:.0%}")


def scenes(random, repeats, _):
    print(f"Nine listed scenes; {repeats} experiments")
    favoured = 0.5 + 0.4 * np.array([1, 1, 1, 1, 0, -1, -1, -1, -1])
    for title, budget, rates, more in (
        ("equal means, scenes favour each", 180, (favoured, 1 - favoured), {}),
        ("the same, sampled", 180, (favoured, 1 - favoured), {"sampled": ["0"]}),
        ("nothing planted", 360, ([0.8] * 9, [0.8] * 9), {}),
        ("weaker on one object, equal in all", 360, ([0.7] * 9, [0.9, 0.9, 0.3] * 3), {}),
        ("40 points weaker on one object", 360, ([0.8] * 9, [0.8, 0.8, 0.4] * 3), {}),
    ):

        def scene(new, rates=rates):
            return random.random(2) < np.array(rates)[:, SCENES.index(new.conditions)]

        found = np.zeros(4)
        for _ in range(repeats):
            design = design_of(2, 1, budget, random, scenes={"0": SCENES}, **more)
            result = analyse(design, rounds := run_all(design, scene))
            if result.answer:  # the experiment would have ended there
                result = analyse(design, rounds[: result.decided_at // 2])
            weak = [line.value for line in result.conditions if line.worse_than]
            found[:3] += result.best is not None, bool(weak or result.swaps), "sponge" in weak
            if "weaker" in title:
                whole = analyse(replace(design, goal="estimate"), rounds).conditions
                found[3] += any(line.worse_than for line in whole if line.value == "sponge")
        best, claimed, sponge, estimated = found / repeats
        planted = (
            f", the object {sponge:.0%}; under estimate {estimated:.0%}"
            if "weaker" in title
            else ""
        )
        print(
            f"  {title}, {budget}: a best {best:.1%}, a weakness {claimed:.1%}{planted}", flush=True
        )


def cost(random, repeats, _):
    """The worker's processor time for each rollout, when it skips what `may_lag` allows."""
    for policies, length in ((3, 200), (26, 200), (3, 10_000), (26, 10_000)):
        design, rounds = design_of(policies, 5, 4 * length * policies, random), []
        scene, playing = coins(random, np.linspace(0.5, 0.51, policies)), design.policies
        for number in range(1, length + 1):
            if number & (number - 1) == 0:  # who rests is renewed rarely, to build it quickly
                playing = decide(design, rounds).playing or playing
            new = next_round(
                design, (rounds or [None])[-1], rollouts_used(rounds[-1:]) * number, playing
            )
            rounds.append(played(design, new, scene))
        seconds = []
        for _ in range(3 if length < 1000 else 1):
            start = time.process_time()
            analyse(design, rounds)
            seconds.append(time.process_time() - start)
        each = min(seconds) / (may_lag(length) + 1) / (rollouts_used(rounds) / length)
        title = f"{policies} policies, round {length}"
        print(f"{title}: {min(seconds):.3f} s an analysis, {1000 * each:.2f} ms a rollout")


def main():
    parts = (errors, steering, pick, calibration, proof, baseline, speed, scenes, cost)
    parts = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; else all")
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--peers", help="a Python that has fieldtrial")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](np.random.default_rng(0), arguments.repeats, arguments.peers)


if __name__ == "__main__":
    main()
