"""Runs a peer on saved sequences. `benchmarks.comparing` starts it in the peers' Python.

None is a dependency of the project: STEP's licence is non-commercial, and N-SCORE states none.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

ALPHA = 0.05


def new_test(peer, rounds):
    from sequentialized_barnard_tests import Hypothesis, MirroredStepTest

    if peer == "STEP":
        return MirroredStepTest(Hypothesis.P0LessThanP1, rounds, ALPHA)
    from nscore.nonparametric_nsm import MirroredContinuousNsmTest

    return MirroredContinuousNsmTest(Hypothesis.P0LessThanP1, ALPHA, np.linspace(0, 1, 11))


def eliminate(scores):
    """fieldtrial on [round, policy]: rollouts used, winner (or -1), and processor seconds."""
    from fieldtrial.stats.selection import eliminate

    start, names = time.process_time(), list(map(str, range(scores.shape[1])))
    result = eliminate(scores.tolist(), names, ALPHA)
    blocks = [each.block for each in result.eliminations]
    last = max(blocks) if result.best else len(scores)
    used = sum(blocks) + last * len(result.survivors)
    return used, int(result.best or -1), time.process_time() - start


def released(scores, tasks):
    """The last release's experiment on [round, policy], with a budget of two rollouts a round."""
    from robot_arena.stats.comparing.schedule import Design, decide, next_round, rollouts_used

    start, names = time.process_time(), tuple(map(str, range(scores.shape[1])))
    design = Design(
        policies=names, tasks=tuple(map(str, range(tasks))), budget=2 * len(scores), seed=0
    )
    rounds, last, latest = [], None, decide(design, [])
    while last := next_round(design, last, rollouts_used(rounds), latest.playing):
        rounds.append(replace(last, scores=dict(zip(names, scores[len(rounds)], strict=True))))
        if last.position == last.cycle_rounds and (latest := decide(design, rounds)).best:
            break
    return rollouts_used(rounds), int(latest.best or -1), time.process_time() - start


def main(peer, source, target):
    """For each [round, policy] sequence: rounds used, winner (or -1), and processor seconds.

    Results already in `target` are kept, so a run can be stopped and continued.
    """
    sequences = np.load(source)
    if peer == "fieldtrial":
        np.save(target, [eliminate(scores) for scores in sequences])
        return
    if peer.startswith("release-"):  # and the number of tasks
        np.save(target, [released(scores, int(peer.split("-")[1])) for scores in sequences])
        return
    test = new_test(peer, sequences.shape[1])
    results = np.load(target).tolist() if Path(target).exists() else []
    for scores in sequences[len(results) :]:
        test.reset()
        start, used, winner = time.process_time(), 0, -1
        while winner < 0 and used < len(scores):
            decision = test.step(*scores[used].tolist()).decision.name
            winner = {"AcceptAlternative": 1, "AcceptNull": 0}.get(decision, -1)
            used += 1
        results.append((used, winner, time.process_time() - start))
        np.save(target, results)


if __name__ == "__main__":
    main(*sys.argv[1:])
