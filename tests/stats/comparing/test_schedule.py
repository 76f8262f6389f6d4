import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from robot_arena.sheets import TableError
from robot_arena.stats import CompareResult
from robot_arena.stats.comparing.design import cycle_length
from robot_arena.stats.comparing.schedule import (
    Design,
    State,
    analyse,
    decide,
    next_round,
    rollouts_used,
    scene_of,
    state_of,
)

CLEAR = {"oak": 0.95, "elm": 0.5, "ash": 0.05}


def design_of(rates=CLEAR, tasks=3, budget=300, **more):
    names = tuple(f"task {n}" for n in range(tasks))
    return Design(policies=tuple(rates), tasks=names, budget=budget, seed=1, **more)


def cycle_tasks(design, cycle):
    length = cycle_length(design, len(design.policies), design.budget)
    return tuple(scene_of(design, cycle, n + 1)[0] for n in range(length))


def assign(design, rounds):
    playing = decide(design, rounds).playing
    return next_round(design, rounds[-1] if rounds else None, rollouts_used(rounds), playing)


def run(design, rates=CLEAR, rounds=(), seed=0):
    random, rounds = np.random.default_rng(seed), list(rounds)
    latest = decide(design, rounds)
    while state_of(design, rounds, latest) is State.RUNNING:
        new = next_round(design, (rounds or [None])[-1], rollouts_used(rounds), latest.playing)
        scores = {name: float(random.random() < rates[name]) for name in new.policies}
        rounds.append(replace(new, scores=scores))
        if new.position == new.cycle_rounds:  # no other round changes a decision
            latest = decide(design, rounds)
    return rounds


def test_a_cycle_is_a_fresh_sample_of_up_to_ten_tasks():
    design = design_of(tasks=25)
    cycles = [cycle_tasks(design, n) for n in range(1, 501)]
    assert {len(set(cycle)) for cycle in cycles} == {10}
    assert len(set(cycles)) == 500
    counts = Counter(task for cycle in cycles for task in cycle)
    assert 160 < min(counts.values()) <= max(counts.values()) < 240
    assert sorted(cycle_tasks(design_of(), 1)) == ["task 0", "task 1", "task 2"]


def test_a_beaten_policy_is_dropped_and_the_best_is_named_at_the_end_of_a_cycle():
    design = design_of()
    rounds = run(design)
    result = analyse(design, rounds)
    assert (result.best, result.decided_at) == ("oak", rollouts_used(rounds))
    assert rounds[-1].policies == ("oak", "elm")
    assert rounds[-1].position == 3
    assert result.policies[0].letters == "a"
    assert result.evidence[-1].policies == {"oak": 1, "elm": None, "ash": None}
    assert CompareResult.from_dict(result.to_dict()) == result


def test_the_baseline_stays_until_the_leader_has_beaten_it():
    """Elm wins its rounds against the baseline steadily. Oak leads, but loses one round in five."""
    design = design_of({"oak": 0, "elm": 0, "old": 0}, tasks=1, budget=900, baseline="old")
    rounds, stayed = [], 0
    while "old" in (new := assign(design, rounds)).policies:
        oak = float(len(rounds) % 4 != 3)
        rounds.append(replace(new, scores={"oak": oak, "elm": 0.73, "old": 0.45}))
        result = analyse(design, rounds) if len(rounds) % 5 == 0 else None
        stayed += bool(result and "old" not in result.running and "old" in result.playing)
    result = analyse(design, rounds)
    decided = {(pair.better, pair.worse) for pair in result.pairs if pair.decided}
    assert (result.policies[0].policy, "old") in decided
    assert stayed


def test_the_budget_is_spent_to_the_last_whole_round_and_its_short_cycle_counts():
    equal = {"oak": 0.5, "elm": 0.5}
    design = design_of(equal, tasks=4, budget=21)
    rounds = run(design, equal)
    result = analyse(design, rounds)
    assert [each.cycle_rounds for each in rounds] == [4] * 8 + [2] * 2
    assert state_of(design, rounds, result) is State.SPENT
    assert (result.evidence[-1].rollouts, result.warnings) == (20, ())
    rounds[-1] = replace(rounds[-1], scores=None)
    assert state_of(design, rounds, analyse(design, rounds)) is State.WAITING


@pytest.mark.parametrize("tasks", [1, 3])
def test_an_open_round_holds_back_every_later_cycle_until_it_is_void(tasks):
    design = design_of(tasks=tasks)
    rounds = run(design)
    rounds[1] = replace(rounds[1], scores=None)
    result = analyse(design, rounds)
    assert result.best is None
    assert [look.rollouts for look in result.evidence] == ([3] if tasks == 1 else [])
    rounds[1] = replace(rounds[1], void=True)
    assert analyse(design, run(design, rounds=rounds)).best == "oak"


def test_rounds_that_were_under_way_at_the_answer_raise_no_warning():
    design = design_of()
    rounds = run(design)
    late = next_round(design, rounds[-1], 0, CLEAR)
    assert analyse(design, [*rounds, replace(late, scores=CLEAR)]).warnings == ()
    assert "last 1 of the 4 rounds" in analyse(design, rounds[:4]).warnings[0]


def test_a_correction_reopens_the_experiment_and_brings_a_policy_back():
    design = design_of()
    rounds = run(design)
    for n in range(6):
        rounds[n] = replace(rounds[n], scores={"oak": 0, "elm": 1, "ash": 1})
    assert state_of(design, rounds, decide(design, rounds)) is State.RUNNING
    assert assign(design, rounds).policies == ("oak", "elm", "ash")


def test_a_policy_comes_back_only_at_the_start_of_a_cycle():
    design = design_of()
    first = next_round(design, None, 0, ["oak", "elm"])
    assert next_round(design, first, 2, list(CLEAR)).policies == ("oak", "elm")


def test_those_that_lag_rest_between_cycles_and_come_back():
    rates = {"a": 0.8, "b": 0.7, "c": 0.5, "d": 0.3, "e": 0.1}
    design = design_of(rates, tasks=2, budget=120)
    rounds = run(design, rates)
    players = [set(each.policies) for each in rounds]
    assert len({(each.cycle, each.policies) for each in rounds}) == rounds[-1].cycle
    assert any(later - earlier for earlier, later in pairwise(players))
    counts = Counter(name for each in players for name in each)
    assert counts["a"] > 30 and counts["e"] < 12 and sum(counts.values()) >= 119
    assert "resting" in {line.badge for line in analyse(design, rounds[:20]).policies}


@pytest.mark.parametrize(
    ("policies", "budget", "more", "rounds"),
    [
        (8, 60, {}, 2),
        (8, 120, {}, 5),
        (4, 24, {}, 5),
        (8, 60, {"goal": "at_least", "threshold": 0.5}, 5),
        (8, 8, {}, 1),
    ],
)
def test_many_policies_that_may_rest_start_with_a_short_cycle(policies, budget, more, rounds):
    design = design_of(map(str, range(policies)), tasks=5, budget=budget, **more)
    assert next_round(design, None, 0, design.policies).cycle_rounds == rounds


def test_nobody_goes_to_rest_within_a_cycle():
    design = design_of()
    first = next_round(design, None, 0, CLEAR)
    assert next_round(design, first, 3, ["oak", "elm"]).policies == tuple(CLEAR)


def scenes_run(design, count):
    rounds = []
    for _ in range(count):
        rounds.append(next_round(design, rounds[-1] if rounds else None, 0, design.policies))
    return rounds, [(each.task, each.conditions.get("place")) for each in rounds]


PLACES = [{"place": f"P{n}"} for n in range(12)]


def test_listed_scenes_run_in_shuffled_passes_that_the_seed_fixes():
    design = design_of(tasks=1, scenes={"task 0": PLACES})
    rounds, scenes = scenes_run(design, 24)
    assert len(set(scenes[:12])) == len(set(scenes[12:])) == 12 and scenes[:12] != scenes[12:]
    assert {each.cycle_rounds for each in rounds} == {12}
    assert scenes_run(replace(design, policies=("new", "old"), budget=99), 24)[1] == scenes
    assert scenes_run(replace(design, seed=2), 24)[1] != scenes
    assert scenes_run(replace(design, sampled=["task 0"]), 1)[0][0].cycle_rounds == 1


def test_a_pass_weighs_tasks_equally_however_many_scenes_each_lists():
    design = design_of(scenes={"task 0": PLACES, "task 1": PLACES[:5]})
    rounds, scenes = scenes_run(design, 36)
    assert rounds[-1].cycle == 1 and set(Counter(task for task, _ in scenes).values()) == {12}
    assert len({place for task, place in scenes[:15] if task == "task 1"}) == 5
    assert len(set(scenes)) == 12 + 5 + 1


@pytest.mark.parametrize("seed", [7, 2**62 + 1])
def test_a_cycle_that_an_earlier_release_began_goes_on_with_the_same_tasks(seed):
    design = replace(design_of(tasks=25), seed=seed)
    order = np.random.default_rng([seed, 3]).permutation(25)
    assert cycle_tasks(design, 3) == tuple(f"task {n}" for n in order[:10])


def test_assigning_rounds_and_showing_results_load_no_heavy_library():
    code = (
        "import sys, robot_arena.stats.comparing.schedule; from robot_arena.stats import"
        " CompareResult; print({'pandas', 'scipy', 'matplotlib'} & set(sys.modules));"
        " import robot_arena.stats.audit.votes; from robot_arena.stats import audit;"
        " print(callable(audit))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\nTrue\n"


def test_an_experiment_with_no_rounds_has_a_result():
    result = analyse(design_of(), [])
    assert (result.best, result.playing, result.rollouts) == (None, tuple(CLEAR), 0)


@pytest.mark.parametrize(
    "change",
    [{"budget": 2}, {"baseline": "fir"}, {"margin": 10}, {"tasks": ()}, {"policies": ("a", "a")}],
)
def test_an_impossible_design_is_refused(change):
    with pytest.raises(TableError):
        replace(design_of(), **change)
