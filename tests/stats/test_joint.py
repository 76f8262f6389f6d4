from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks import ranking_attacks, ranking_coverage
from benchmarks.ranking_worlds import World
from robot_arena.sheets.comparisons import read_comparisons
from robot_arena.stats import ReadOptions, rank
from robot_arena.stats.study.drift import drifting
from robot_arena.stats.study.experiments import Study
from robot_arena.stats.study.measures import mmrv, pearson, scores_of
from robot_arena.stats.study.oracle import read_oracle

RESISTED = [
    *ranking_attacks.KNOWN,
    *(
        attack
        for attack in ranking_attacks.HARDER
        if attack.name in ("3 x 200 at 60%", "7 x 60 at 90%", "3 x 60 at 90%, with cover")
    ),
]


@pytest.fixture(scope="module")
def study(real_data):
    rows = read_comparisons(real_data / "comparisons.csv")
    oracle = read_oracle(real_data / "progress_all_policies.csv", rows, ReadOptions())
    return Study(rows=rows, oracle=oracle, methods=("joint", "davidson"), sizes=(100,), repeats=60)


def simulated(world, size, seed=0):
    random = np.random.default_rng(seed)
    ability = world.abilities(random)
    return ability, world.sample(ability, size, random)


def thetas(rows, method="joint"):
    return (scores_of(rank(rows, method), rows.policies) - 1500) / 200


@pytest.mark.parametrize("attack", RESISTED, ids=lambda attack: attack.name)
def test_an_attack_moves_its_target_by_less_than_one_std(real_data, attack):
    table = pd.read_csv(real_data / "comparisons.csv")
    _, stds, place = ranking_attacks.measure(table, attack, "joint", seeds=4)
    assert stds < 1
    assert place == ranking_attacks.standing(table, "joint", attack.target).rank


@pytest.mark.parametrize("attack", ranking_attacks.DISGUISED, ids=lambda attack: attack.name)
def test_a_disguised_attack_does_no_better(real_data, attack):
    table = pd.read_csv(real_data / "comparisons.csv").drop(columns=["instruction", "feedback"])
    assert ranking_attacks.measure(table, attack, "joint", seeds=3)[1] < 1


@pytest.mark.parametrize("share", [0.5, 1])
def test_a_policy_gains_nothing_from_losses_without_progress_scores(share):
    _, rows = simulated(World(), 3000)
    lost = np.where(rows.outcome > 0, rows.b, rows.a) == 0
    lost &= (rows.outcome != 0) & (np.arange(len(rows)) < share * len(rows))
    hidden = replace(rows, progress_a=np.where(lost, np.nan, rows.progress_a))
    assert thetas(hidden) == pytest.approx(thetas(rows), abs=0.06)


@pytest.mark.parametrize(("honest_trials", "warned"), [(0, True), (20, False)])
def test_a_score_that_rests_on_friends_alone_has_a_warning(real_data, honest_trials, warned):
    attack = replace(ranking_attacks.KNOWN[0], target="new", honest_trials=honest_trials)
    random = np.random.default_rng(0)
    table = attack.before(pd.read_csv(real_data / "comparisons.csv"), random)
    warnings = rank(attack.added_to(table, random)).warnings
    assert any(line.endswith("checked by others: new.") for line in warnings) == warned


def test_labs_that_compare_everything_with_one_baseline_lose_nothing():
    _, rows = simulated(World(progress="none"), 3000)
    rows = rows.select((rows.a == 0) | (rows.b == 0))
    assert rank(rows).warnings == ()
    assert thetas(rows) == pytest.approx(thetas(rows, "davidson"), abs=0.05)


def test_a_crowd_of_small_honest_sources_outweighs_a_large_liar():
    _, rows = simulated(World(organizations=400), 3000)
    liar = np.arange(len(rows)) < 1500
    lies = np.select([liar & (rows.a == 0), liar & (rows.b == 0)], [1, -1], rows.outcome)
    attacked = replace(rows, outcome=lies, organization=np.where(liar, 0, rows.organization))
    assert thetas(attacked)[0] == pytest.approx(thetas(rows.select(~liar))[0], abs=0.08)


def test_the_same_attack_buys_first_place_under_davidson(real_data):
    table = pd.read_csv(real_data / "comparisons.csv")
    assert ranking_attacks.measure(table, ranking_attacks.KNOWN[0], "davidson", seeds=1)[2] == 1


def test_joint_agrees_with_the_oracle_and_predicts_held_out_preferences(study):
    results = study.run()
    (few, few_by_davidson, whole, _), (joint, davidson) = results["curves"], results["held_out"]
    assert whole["r"] >= 0.99
    assert whole["mmrv"] <= 0.018
    assert few["r"] > few_by_davidson["r"]
    assert few["mmrv"] < few_by_davidson["mmrv"] - 0.01
    assert joint["log_loss"] < davidson["log_loss"] + 0.01


@pytest.mark.parametrize("size", [150, 612])
@pytest.mark.parametrize("timed", [True, False])
def test_drift_misleads_joint_no_more_than_task(study, size, timed):
    random, truth = np.random.default_rng(0), study.oracle.means
    errors = {"joint": np.zeros(2), "task": np.zeros(2)}
    for _ in range(20):
        rows = drifting(study.oracle, size, random)
        if not timed:
            rows = replace(rows, completed_at=np.full_like(rows.completed_at, "NaT"))
        for method, error in errors.items():
            scores = scores_of(rank(rows, method, intervals=False), rows.policies)
            error += 1 - pearson(scores, truth), mmrv(scores, truth)
    assert (errors["joint"] <= errors["task"]).all()


def test_with_votes_alone_joint_is_davidson():
    _, rows = simulated(World(progress="none", organizations=0, timed=False), 1000)
    assert thetas(rows) == pytest.approx(thetas(rows, "davidson"), abs=0.01)


def test_progress_lowers_the_error():
    joint, davidson = (
        ranking_coverage.measure(World(), method, 200, 30)[0][1] for method in ("joint", "davidson")
    )
    assert joint < 0.85 * davidson


@pytest.mark.parametrize("seed", range(12))
def test_meaningless_progress_does_no_harm(seed):
    _, rows = simulated(World(progress="noise"), 2000, seed)
    assert thetas(rows) == pytest.approx(thetas(rows, "davidson"), abs=0.12)


@pytest.mark.parametrize("named_by", ["organization", "evaluator"])
@pytest.mark.parametrize("lie", ["votes", "progress", "at random"])
def test_a_lab_with_an_ordinary_mix_of_pairs_cannot_move_a_score(named_by, lie):
    _, rows = simulated(World(spread=0.9), 3000)
    if named_by == "evaluator":
        labs = {"evaluators": rows.organizations, "evaluator": rows.organization}
        rows = replace(rows, organizations=(), organization=rows.evaluator, **labs)
    liar = getattr(rows, named_by) == 6
    on_a, on_b = liar & (rows.a == 0), liar & (rows.b == 0)
    lies = {
        "votes": {"outcome": np.select([on_a, on_b], [1, -1], rows.outcome)},
        "progress": {
            "progress_a": np.where(on_a, 1, rows.progress_a),
            "progress_b": np.where(on_b, 1, rows.progress_b),
        },
        "at random": {"outcome": np.where(liar, np.roll(rows.outcome, 1), rows.outcome)},
    }
    honest = rows.select(~liar)
    assert thetas(replace(rows, **lies[lie])) == pytest.approx(thetas(honest), abs=0.08)


def test_a_policy_that_only_one_lab_ran_is_still_measured():
    ability, rows = simulated(World(), 4000)
    rows = rows.select((rows.organization == 6) | ((rows.a != 0) & (rows.b != 0)))
    line = next(s for s in rank(rows).policies if s.policy == rows.policies[0])
    assert line.low < 1500 + 200 * ability[0] < line.high
    assert line.std < 40


def test_thousands_of_tiny_labs_are_as_good_as_none():
    _, rows = simulated(World(organizations=3000), 6000)
    assert thetas(rows) == pytest.approx(thetas(rows, "davidson"), abs=0.2)


@pytest.mark.parametrize(("wins", "ties", "tied_at"), [(15, 485, 0), (15, 485, 1), (8, 20, 0)])
def test_progress_that_only_restates_the_votes_does_not_weaken_them(wins, ties, tied_at):
    votes = {"policy_a": ["oak"] * (wins + ties), "policy_b": ["elm"] * (wins + ties)}
    votes["preference"] = ["A"] * wins + ["TIE"] * ties
    scores = {
        "progress_a": [1] * wins + [tied_at] * ties,
        "progress_b": [0] * wins + [tied_at] * ties,
    }
    (alone, _), (oak, _) = (rank(table).policies for table in (votes, votes | scores))
    assert (oak.policy, oak.rank_high) == ("oak", 1)
    assert (oak.score, oak.std) == pytest.approx((alone.score, alone.std), rel=1e-3)


def test_a_rank_is_explained_by_each_kind_of_evidence(real_data):
    table = pd.read_csv(real_data / "comparisons.csv")
    board = rank(table)
    first = board.explanations[board.policies[0].policy]
    assert (first.preference_rank, first.progress_rank, first.discounted) == (5, 1, ())
    for attack, reason in (("60 at 90%", "share"), ("3 x 60 at 90%, with cover", "disagreement")):
        attack = next(each for each in RESISTED if each.name == attack)
        why = rank(attack.added_to(table, np.random.default_rng(0))).explanations[attack.target]
        worst = why.discounted[0]
        assert worst.lab.startswith("Dishonest") and worst.weight < 0.1
        assert (worst.comparisons, worst.reason) == (60, reason)
    assert rank(table, "davidson").explanations == {}


@pytest.mark.parametrize(
    "name", ["200 random votes, on the weakest", "a flood of 2,000", "a real lab adds 120 at 95%"]
)
def test_floods_insiders_and_random_votes_move_little(real_data, name):
    attack = next(each for each in ranking_attacks.HARDER if each.name == name)
    table = pd.read_csv(real_data / "comparisons.csv").drop(columns=["instruction", "feedback"])
    assert ranking_attacks.measure(table, attack, "joint", seeds=3)[1] < 1
