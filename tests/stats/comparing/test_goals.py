import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from robot_arena.stats import TableError, compare, plan
from robot_arena.stats.comparing.planning import plan_of
from robot_arena.stats.comparing.schedule import State, analyse, decide, rollouts_used, state_of
from tests.stats.comparing import obvious
from tests.stats.comparing.test_schedule import design_of, run

OLD = {"baseline": "old", "margin": 0.15}


def sheet(rounds=80, seconds=None, **rates):
    """Each policy succeeds at exactly its rate, evenly spread."""
    rows = [(n, name, rate) for n in range(rounds) for name, rate in rates.items()]
    columns = {
        "round": [n for n, _, _ in rows],
        "policy": [name for _, name, _ in rows],
        "success": [int((n + 1) * rate + 1e-9) - int(n * rate + 1e-9) for n, _, rate in rows],
    }
    return columns | ({"seconds": [seconds[name] for _, name, _ in rows]} if seconds else {})


def pair_of(result, first, second):
    """The interval of the first policy's mean less the second's."""
    (pair,) = (p for p in result.pairs if {p.better, p.worse} == {first, second})
    return (pair.low, pair.high) if pair.better == first else (-pair.high, -pair.low)


@pytest.mark.parametrize("budget", [None, 400])
@pytest.mark.parametrize(
    ("goal", "settings", "rates", "answer", "best", "headline"),
    [
        ("best", {}, {"a": 0.9, "b": 0.3}, "yes", "a", "Take a: it is the best policy."),
        ("best", {}, {"a": 0.55, "b": 0.5}, None, None, "Take a for now, but no best is proved"),
        ("beats_baseline", OLD, {"old": 0.3, "a": 0.9, "b": 0.3}, "yes", "a", "Take a: it beats"),
        ("beats_baseline", OLD, {"old": 0.9, "a": 0.5, "b": 0.3}, "no", None, "Keep old: no"),
        ("no_worse", OLD, {"old": 0.9, "a": 0.9, "b": 1}, "yes", None, "Yes: b and a are at most"),
        ("no_worse", OLD, {"old": 0.9, "a": 1, "b": 0.3}, "no", None, "No: b is more than 15"),
        ("no_worse", OLD, {"old": 0.5, "a": 0.35}, None, None, "Take old for now, but a is not"),
        ("at_least", {"threshold": 0.8}, {"a": 1}, "yes", None, "Yes: a is at 80% or more."),
        ("at_least", {"threshold": 0.8}, {"a": 1, "b": 0.4}, "no", None, "No: b is below 80%."),
        ("at_least", {"threshold": 0.8}, {"a": 0.8}, None, None, "Not settled: a is not "),
    ],
)
def test_each_goal_answers_its_own_question(goal, settings, rates, answer, best, headline, budget):
    result = compare(sheet(**rates), goal=goal, budget=budget, **settings)
    assert (result.goal, result.answer, result.best) == (goal, answer, best)
    assert result.headline.startswith(headline) and result.summary.startswith(result.headline)
    assert len(result.summary.split()) <= 32 and result.notes[-1].startswith("From ")
    assert ("stopped early" in str(result)) == bool(answer and budget)
    assert (result.badge is None) == (answer is None)
    json.dumps(result.to_dict(), allow_nan=False)
    for line in result.policies:  # no interval contradicts a claim, or the lack of one
        if goal == "at_least":
            assert line.low >= 0.8 if line.above else line.low <= 0.8
            assert line.high <= 0.8 if line.below else line.high >= 0.8
        elif goal == "no_worse" and line.policy != "old":
            low, high = pair_of(result, line.policy, "old")
            assert low >= -0.15 if line.above else low <= -0.15
            assert high <= -0.15 if line.below else high >= -0.15


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"goal": "beats_baseline"}, "beats_baseline needs a baseline"),
        ({"goal": "no_worse", "baseline": "a"}, "no_worse needs a margin"),
        ({"goal": "at_least"}, "at_least needs a threshold"),
        ({"goal": "at_least", "threshold": 90}, "0.9 means 90%"),
        ({"goal": "fastest"}, "fastest needs a margin"),
        ({"goal": "fastest", "margin": 0.1}, "fastest needs times"),
        ({"threshold": 0.9}, "threshold is for the goal at_least"),
        ({"goal": "nicest"}, "one of best, beats_baseline"),
    ],
)
def test_a_goal_without_what_it_needs_is_refused_by_name(settings, words):
    with pytest.raises(TableError, match=words):
        compare(sheet(a=0.5, b=0.5), **settings)


@pytest.mark.parametrize("successes", range(52, 61))
def test_at_least_on_a_finished_table_is_the_exact_binomial_test(successes):
    table = {"policy": ["oak"] * 60, "success": np.arange(60) < successes}
    exact = stats.binomtest(successes, 60, 0.85, alternative="greater").pvalue
    assert (compare(table, goal="at_least", threshold=0.85).answer == "yes") == (exact <= 0.05)


def test_a_gate_stops_where_the_obvious_bet_reaches_its_goal():
    scores = (np.random.default_rng(0).random((100, 3)) < [0.4, 0.75, 0.4]).astype(float)
    result = compare(
        dict(zip(("old", "a", "b"), scores.T, strict=True)),
        "old",
        budget=300,
        goal="beats_baseline",
    )
    path = obvious.wealth_path(scores[:, 1] - scores[:, 0], 1, lambda n: 100 - n, 40)
    assert (result.best, result.decided_at) == ("a", 3 * (np.argmax(np.array(path) >= 40) + 1))


def test_a_decided_pairs_interval_does_not_seem_to_reach_zero():
    table = {"old": [0] * 6, "new": [1] * 6, "other": [0] * 6}
    result = compare(table, "old", budget=60, goal="beats_baseline")
    assert result.best == "new" and "interval just above 0 to 100." in result.summary
    assert "| new | old | +100 | just above 0 to 100 | yes |" in result.to_markdown()


def test_the_first_answer_stands_whatever_comes_later():
    table = {"old": [0] * 12 + [1] * 60, "new": [1] * 12 + [0] * 60}
    result = compare(table, "old", budget=200, goal="beats_baseline")
    assert (result.answer, result.best) == ("yes", "new") and result.decided_at <= 24


@pytest.mark.parametrize("seed", range(6))
def test_good_enough_is_not_called_best_and_every_interval_agrees(seed):
    rates = {"a": 0.8, "b": 0.8, "c": 0.7, "d": 0.2}
    design = design_of(rates, tasks=5, budget=600, margin=0.25, baseline="c")
    result = analyse(design, run(design, rates, seed=seed))
    assert (result.badge, result.policies[0].badge) == ("good enough", "good enough")
    assert "best" not in result.summary
    assert all(
        pair_of(result, result.best, name)[0] >= -0.25 for name in rates if name != result.best
    )
    assert [name for name, share in result.evidence[-1].policies.items() if share == 1] == [
        result.best
    ]


def test_one_policy_with_a_budget_has_an_interval_for_every_look():
    scores = np.random.default_rng(0).random(60) < 0.7
    table = {"policy": ["oak"] * 60, "success": scores}
    (once,), (growing,) = compare(table).policies, compare(table, budget=100).policies

    def peak(low):
        return max(obvious.wealth_path(2.0 * scores - 1, 1, lambda n: 100 - n, 40, 2 * low - 1))

    assert growing.low < once.low and peak(growing.low - 0.005) > 40 > peak(growing.low + 0.005)


def test_an_estimate_runs_everyone_evenly_and_claims_nothing_before_its_end():
    design = design_of(tasks=12, budget=74, goal="estimate")
    rounds = run(design)
    early, final = analyse(design, rounds[:-1]), analyse(design, rounds)
    assert (early.answer, early.best, early.pairs, len(early.playing)) == (None, None, (), 3)
    assert (final.answer, final.best, final.test) == ("yes", "oak", "exact sign test")
    assert {line.rollouts for line in final.tasks} == {2} and len(final.tasks) == 36
    assert state_of(design, rounds, final) is State.DECIDED
    assert "stopped early" not in str(final)


def test_a_policy_that_is_settled_stops_playing_for_a_gate():
    rates = {"old": 0.6, "strong": 1, "near": 0.7}
    design = design_of(rates, tasks=1, budget=600, goal="no_worse", **OLD)
    rounds = run(design, rates)
    assert (decide(design, rounds).answer, rounds[-1].policies) == ("yes", ("old", "near"))


def test_an_experiment_can_have_one_policy_only_where_its_goal_allows():
    design = design_of({"oak": 1}, tasks=1, budget=60, goal="at_least", threshold=0.8)
    rounds = run(design, {"oak": 1})
    assert decide(design, rounds).answer == "yes" and rollouts_used(rounds) < 25
    with pytest.raises(TableError, match="goal best needs 2 to"):
        replace(design, goal="best", threshold=None)


@pytest.mark.parametrize("budget", [None, 200])
def test_the_faster_of_two_reliable_policies_is_named(budget):
    table = sheet(slow=1, quick=1, seconds={"slow": 14, "quick": 8})
    result = compare(table, budget=budget)
    (line,) = result.speed
    assert (line.faster, line.scenes, line.share, line.decided) == ("quick", 80, 1, True)
    assert (line.ratio, result.pick.policy) == (pytest.approx(8 / 14), "quick")
    assert "quick is faster than slow: 0.57 times the time" in result.summary
    assert [(each.times, each.shares) for each in result.completion] == [
        ((8,), (1,)),
        ((14,), (1,)),
    ]
    assert compare(table, margin=0.1, budget=budget, goal="fastest").best == "quick"


@pytest.mark.parametrize("budget", [None, 200])
def test_speed_never_names_an_unreliable_policy(budget):
    table = sheet(sure=1, rash=0.5, seconds={"sure": 14, "rash": 8})
    result = compare(table, margin=0.1, budget=budget, goal="fastest")
    assert (result.best, result.speed[0].faster, result.speed[0].scenes) == ("sure", "rash", 40)
    assert "The goal fastest weighs speed too." in str(compare(table, budget=budget))


def test_a_sheet_that_is_sorted_by_time_gains_nothing_by_it():
    times = np.arange(30.0) + 10
    table = {"policy": ["a"] * 30 + ["b"] * 30, "success": [1] * 60}
    (line,) = compare(table | {"seconds": [*times, *(times + 0.1)]}).speed
    assert not line.decided and line.share < 0.7


def test_the_pick_compares_policies_on_the_scenes_that_they_shared():
    """The scenes became harder after ash had gone to rest."""
    rows = [(n, p, s) for n in range(10) for p, s in (("oak", 1), ("elm", 0.9), ("ash", 0.7))]
    rows += [(n, p, s) for n in range(10, 40) for p, s in (("oak", 0.2), ("elm", 0.1))]
    result = compare(
        dict(zip(("round", "policy", "score"), zip(*rows, strict=True), strict=True)), budget=200
    )
    assert result.pick.policy == "oak" and result.policies[0].mean < 0.7
    assert "oak scores 40%: +30 points from ash on the scenes that both ran" in str(result)


def test_scenes_that_one_policy_ran_alone_count_for_the_pick_as_they_do_for_its_rate():
    scores = {"oak": [1] * 4 + [0] * 6, "elm": [1] * 8 + [0] * 2, "ash": [1] * 9 + [0] * 11}
    rows = [(n, name, score) for name, own in scores.items() for n, score in enumerate(own)]
    result = compare(dict(zip(("round", "policy", "score"), zip(*rows, strict=True), strict=True)))
    assert result.pick.policy == "elm" and "+35 points" in result.notes[0]
    assert "| elm | ash | +35 |" in result.to_markdown()


def test_a_pick_without_the_highest_rate_says_why():
    table = {"policy": ["oak"] * 40 + ["elm"] + ["ash"] * 40}
    result = compare(table | {"success": [1] * 38 + [0, 0] + [1] + [1, 0] * 20})
    assert result.pick.policy == "oak" and "elm" not in result.summary
    assert result.notes[1].startswith("elm's 100% is higher, but the choice of oak allows for")


def test_the_pick_of_two_equal_policies_is_a_coin_toss():
    pick = compare({"oak": [1, 0] * 20, "elm": [0, 1] * 20}).pick
    assert pick.chance_best == pytest.approx(0.5, abs=0.03) and 0.01 < pick.expected_loss < 0.05


@pytest.mark.parametrize("baseline", ["oak", "elm"])
def test_a_tie_keeps_the_baseline(baseline):
    assert compare({"oak": [1, 0] * 20, "elm": [0, 1] * 20}, baseline).pick.policy == baseline


@pytest.mark.parametrize(
    "settings",
    [
        {"goal": "beats_baseline"},
        {"goal": "no_worse", "margin": 0.05},
        {"goal": "at_least", "threshold": 0.7},
        {"goal": "fastest", "margin": 0.3, "success_rate": 0.95},
        {"goal": "estimate"},
    ],
)
def test_a_plan_goes_both_ways_for_every_goal(settings):
    budget = plan(3, gap=0.1, **settings).budget
    assert plan(3, budget=budget, **settings).gap == pytest.approx(0.1, abs=0.002)
    assert budget < plan(3, gap=0.1).budget


def test_the_plan_for_fastest_does_not_call_its_assumed_rates_the_clearest_case():
    asked = {"goal": "fastest", "margin": 0.3, "budget": 50}
    table = {"policy": ["oak", "elm"] * 12, "success": [1] * 24, "seconds": [3, 4] * 12}
    assert compare(table, **asked).best == "oak"
    summary = plan(2, success_rate=0.9, **asked).summary
    assert summary.endswith("near 90%. At those rates, the clearest lead needs 56.")
    assert plan(2, budget=4).summary.endswith("The clearest case needs 14.")


def test_the_plan_says_when_listed_scenes_let_it_first_stop():
    design = design_of(tasks=1, scenes={"task 0": [{"place": f"P{n}"} for n in range(30)]})
    assert "can first stop at 90 rollouts" in plan_of(design)
    assert "every scene once would take 90" in plan_of(replace(design, budget=60))
