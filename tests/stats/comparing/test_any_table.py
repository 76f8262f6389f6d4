"""Whatever a lab ran, the result is whole and its parts agree."""

import json
from dataclasses import replace

import numpy as np
import pytest

from robot_arena.stats import CompareResult, TableError, compare
from robot_arena.stats.comparing.schedule import analyse, decide, next_round, rollouts_used
from tests.stats.comparing.test_breakdowns import SCENES
from tests.stats.comparing.test_doubts import exported
from tests.stats.comparing.test_schedule import design_of

QUESTIONS = [
    {},
    {"margin": 0.3, "baseline": "p0"},
    {"goal": "beats_baseline", "baseline": "p0", "margin": 0.1},
    {"goal": "no_worse", "baseline": "p1", "margin": 0.3},
    {"goal": "at_least", "threshold": 0.4},
    {"goal": "fastest", "margin": 0.4},
    {"goal": "estimate"},
]
SEEDS = range(42)


def check(result):
    stored = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert CompareResult.from_dict(stored) == result and result.summary in str(result)
    assert result.to_markdown() and result.to_latex() and "None" not in result.summary
    assert all(0 <= p.low <= p.mean <= p.high <= 1 for p in result.policies)
    assert all(p.low > 0 if p.decided else p.low <= 0 <= p.high for p in result.pairs)
    assert result.best in (None, result.pick and result.pick.policy)
    assert result.best is None or result.answer == "yes"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sheet_with_gaps(seed):
    random = np.random.default_rng(seed)
    k, count, gaps = random.integers(2, 5), random.choice((2, 6, 40)), random.choice((0, 0.1, 0.5))
    scene, policy = np.divmod(np.arange(k * count), k)
    score = (random.random(k * count) < random.choice((0, 0.5, 0.9, 1), k)[policy]).astype(float)
    score[random.random(k * count) < gaps] = np.nan
    table = {
        "round": scene,
        "policy": [f"p{n}" for n in policy],
        "task": scene % random.integers(1, 4),
        "object": random.choice(["cup", "pen", "rare"], count, p=(0.5, 0.45, 0.05))[scene],
        "success": score,
        "seconds": np.where(
            random.random(k * count) < gaps, np.nan, policy + random.random(k * count)
        ),
    }
    for budget in (None, k * count + 2):
        try:
            result = compare(table, budget=budget, **QUESTIONS[seed % len(QUESTIONS)])
        except TableError:
            assert gaps  # they may leave a policy, or the baseline, with no score
        else:
            check(result)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_experiment_with_voids_corrections_and_crashes(seed, tmp_path):
    random = np.random.default_rng(seed)
    rates = {f"p{n}": random.choice((0, 0.5, 0.9, 1)) for n in range(random.integers(2, 5))}
    scenes = {"task 0": SCENES} if random.random() < 0.5 else {}
    question, trouble = QUESTIONS[seed % len(QUESTIONS)], random.choice((0, 0.1, 0.6))
    design = design_of(
        rates, random.integers(1, 4), random.choice((8, 60)), scenes=scenes, **question
    )
    design, rounds, playing = replace(design, budget=int(design.budget)), [], design.policies
    while new := next_round(design, (rounds or [None])[-1], rollouts_used(rounds), playing):
        scores = {name: float(random.random() < rates[name]) for name in new.policies}
        measures = {name: {"seconds": 1 + n + random.random()} for n, name in enumerate(scores)}
        new = replace(new, scores=scores, measures=measures)
        changes = [
            {"void": True},
            {"void": True, "original_scores": scores},
            {"original_scores": dict.fromkeys(scores, 0.5)},
            {"original_scores": {}},
            {"measures": {new.policies[0]: {"ended": "crashed"}}},
        ]
        rounds.append(replace(new, **random.choice(changes)) if random.random() < trouble else new)
        if new.position == new.cycle_rounds and new.cycle % 3 == 0:
            playing = decide(design, rounds).playing
    check(result := analyse(design, rounds))
    assert (result.answer, result.best) == (
        decide(design, rounds).answer,
        decide(design, rounds).best,
    )
    if result.policies:
        assert exported(design, rounds, tmp_path) == result
