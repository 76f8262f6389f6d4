"""Goals, the pick, resting, speed and conditions, through the real scheduling rules.

python -m venv peers && peers/bin/pip install fieldtrial==0.3.0
python -m benchmarks.comparing_goals [PART ...] [--repeats N] [--peers PYTHON] [--release PYTHON]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from itertools import permutations, product
from pathlib import Path

import numpy as np
from scipy.special import softmax
from scipy.stats import sem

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


def share(outcomes):
    return f"{100 * np.mean(outcomes):.1f}% ± {100 * sem(np.array(outcomes, float)):.1f}"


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
        answers, tasks = [], 1 if len(rates) < 3 else 4
        for _ in range(repeats if len(rates) < 3 else repeats // 4):
            design = design_of(len(rates), tasks, 200, random, goal=goal, **settings)
            scene = coins(random, rates)
            rounds = run_all(design, scene) if len(rates) < 3 else run(design, scene, random)
            answers.append(decide(design, rounds).answer == wrong)
        print(f"  {goal}, {rates}: a wrong {wrong} in {share(answers)}", flush=True)
    for title, rates, ahead, right in (
        ("equal times", [0.95, 0.95], 0.5, [None]),
        ("the faster one just too unreliable", [0.85 - NUDGE, 0.95], 1, [None, "1"]),
    ):
        false, claims = [], []
        for _ in range(repeats // 2):
            design = design_of(2, 1, 200, random, goal="fastest", margin=0.1)
            rounds = run_all(design, timed(random, rates, ahead))
            false.append(decide(design, rounds).best not in right)
            if ahead == 0.5:
                claims.append(analyse(replace(design, goal="best"), rounds).speed[0].decided)
        claimed = f", a false speed claim in {share(claims)}" if claims else ""
        print(f"  fastest, {title}: a wrong yes in {share(false)}{claimed}", flush=True)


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


def expected_loss(orders, rounds, chosen):
    """The mean points lost over all `orders` of the rates, each weighed by its likelihood.

    The true order is drawn uniformly, so this has the mean of the points really lost, and about a
    fifth of their variance (Rao and Blackwell's theorem).
    """
    counts = np.zeros((2, orders.shape[1]))
    for each in rounds:
        for name, score in each.scores.items():
            counts[int(score), int(name)] += 1
    logs = np.log1p(-orders) @ counts[0] + np.log(orders) @ counts[1]
    return 100 * softmax(logs) @ (orders.max() - orders[:, chosen])


def pick(random, repeats, _):
    print(f"Points lost by the pick, against an even spread; {repeats} experiments")
    for tasks, rates, budget in product((1, 5), LADDERS, (60, 120)):
        orders, losses = np.unique(list(permutations(rates)), axis=0), []
        for true in random.choice(orders, repeats):
            design = design_of(len(rates), tasks, budget, random)
            rounds = run(design, coins(random, true), random)
            chosen = int(analyse(design, rounds).pick.policy)
            losses.append((expected_loss(orders, rounds, chosen), 100 * (max(true) - true[chosen])))
        even = even_loss(random, rates, budget)
        (own, plain), errors = np.mean(losses, axis=0) / even, sem(losses) / even
        print(
            f"  {len(rates)} policies, {tasks} tasks, {budget} rollouts: {own:.3f} ±"
            f" {errors[0]:.3f} of {even:.2f}; as they fell, {plain:.2f} ± {errors[1]:.2f}",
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
    """All have the same scenes. An experiment with no proof counts as its whole budget."""
    print(f"Rollouts to a proved best; {repeats} experiments")
    for rates, tasks, budget in (
        ([0.8, 0.5, 0.4, 0.3, 0.2], 1, 300),
        ([0.8, 0.5, 0.5, 0.5, 0.5], 5, 600),
        (LADDERS[0], 10, 2000),
        ([0.8, 0.5], 1, 200),
        ([0.8, 0.5], 1, 2000),
        ([0.8, 0.6], 5, 1000),
    ):
        sequences = (random.random((repeats, budget // 2, len(rates))) < rates).astype(float)
        own, proved = [], 0
        for rows in map(iter, sequences):
            design = design_of(len(rates), tasks, budget, random)
            rounds = run(design, lambda _, rows=rows: next(rows), random)
            best = decide(design, rounds).best
            own.append(rollouts_used(rounds) if best else budget)
            proved += best is not None
        line = f"  {rates}, {tasks} tasks, {budget}: {np.mean(own):.0f}, {proved} proved"
        for peer, python in ((f"release-{tasks}", peers.release), ("fieldtrial", peers.peers)):
            if python:
                with tempfile.TemporaryDirectory() as scratch:
                    used, named, _ = theirs(peer, sequences, python, Path(scratch)).T
                other = np.where(named < 0, budget, np.minimum(used, budget))
                ratio = np.mean(own) / other.mean()
                error = sem(own - ratio * other) / other.mean()
                line += f"; {ratio:.2f} ± {error:.2f} of {peer.split('-')[0]}'s {other.mean():.0f}"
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
    found = []
    for _ in range(repeats):
        design = design_of(2, 1, 200, random, goal="fastest", margin=0.1)
        rounds = run_all(design, timed(random, [0.95, 0.95], 0.7))
        (line,) = analyse(replace(design, goal="best", margin=0), rounds).speed
        found.append((line.decided and line.faster == "0", decide(design, rounds).best == "0"))
    decided, named = map(share, zip(*found, strict=True))
    print(f"Faster on 70% of scenes, in 100 rounds: decided {decided}, fastest {named}")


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
    parser.add_argument("--release", help="a Python that has the last release")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](np.random.default_rng(0), arguments.repeats, arguments)


if __name__ == "__main__":
    main()
