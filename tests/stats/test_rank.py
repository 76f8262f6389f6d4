import json
import subprocess
import sys
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from benchmarks.ranking_coverage import WORLDS, measure
from benchmarks.ranking_speed import columns
from benchmarks.ranking_worlds import World
from robot_arena.stats import METHODS, TableError, TaskOptions, rank

FIELDS = "policy rank score std low high rank_low rank_high comparisons provisional"
PAPER = {  # davidson theta, its std, task theta, mean progress
    "pi0_fast_droid": (0.5224, 0.1565, 0.503, 45.59),
    "paligemma_fast_droid": (0.3314, 0.1547, 0.284, 48.45),
    "paligemma_fast_specialist_droid": (0.5805, 0.1618, 0.554, 43.98),
    "paligemma_vq_droid": (0.4386, 0.1576, 0.372, 39.32),
    "paligemma_diffusion_droid": (0.4525, 0.1486, 0.303, 41.51),
    "pi0_droid": (0.0428, 0.1514, 0.067, 32.46),
    "paligemma_binning_droid": (-2.3681, 0.2610, -2.084, 7.67),
}
every_method = pytest.mark.parametrize("method", METHODS)
WITH_PROGRESS = TaskOptions(progress_term=True, buckets=4, iterations=10, resamples=20)


@pytest.fixture(scope="module")
def table():
    return pd.DataFrame(columns(World(policies=5, organizations=4, spread=1, lab_std=0.3), 400))


def votes(*rows):
    frame = pd.DataFrame(map(str.split, rows), columns=["policy_a", "policy_b", "preference"])
    won = frame.preference.map({"A": 0.9, "TIE": 0.5, "B": 0.1})
    return frame.assign(progress_a=won, progress_b=1 - won, organization=frame.index % 3)


def by_name(ranking):
    return {line.policy: line for line in ranking.policies}


def numbers(ranking, names=None):
    lines = by_name(ranking)
    chosen = [lines[name] for name in names or sorted(lines)]
    return np.array([(line.score, line.std, line.low, line.high) for line in chosen])


def test_the_papers_data_give_the_reference_values(real_data):
    davidson, task, progress = (
        by_name(rank(real_data / "comparisons.csv", m)) for m in ("davidson", "task", "progress")
    )
    for policy, expected in PAPER.items():
        assert (davidson[policy].score - 1500) / 200 == pytest.approx(expected[0], abs=1e-4)
        assert davidson[policy].std / 200 == pytest.approx(expected[1], abs=1e-4)
        assert (task[policy].score - 1500) / 200 == pytest.approx(expected[2], abs=2e-3)
        assert progress[policy].score == pytest.approx(expected[3], abs=0.01)


@every_method
def test_a_board_is_best_first_with_intervals_around_its_scores(table, method):
    ranking = rank(table, method)
    board = json.loads(json.dumps(ranking.to_dict(), allow_nan=False))
    lines = board.pop("policies")
    assert board.pop("read_as")["unused"] == []
    assert board == {"method": method, "comparisons": 400, "warnings": []}
    assert [line["rank"] for line in lines] == [1, 2, 3, 4, 5]
    scores = [line["score"] for line in lines]
    assert scores == sorted(scores, reverse=True)
    assert method == "progress" or np.mean(scores) == pytest.approx(1500)
    for line in lines:
        assert list(line) == FIELDS.split()
        assert line["low"] < line["score"] < line["high"]
        assert line["rank_low"] <= line["rank"] <= line["rank_high"]
    assert json.loads(json.dumps(ranking.settings))["method"] == method
    bare = rank(table, method, intervals=False).policies
    assert [(s.score, s.std, s.rank_low) for s in bare] == [(x, None, None) for x in scores]


@every_method
def test_chances_are_complementary_and_win_rates_match_the_record(table, method):
    ranking = rank(table, method)
    best, worst = ranking.policies[0].policy, ranking.policies[-1].policy
    chances, rates = ranking.chances(), ranking.win_rates()
    assert chances[best][worst] + chances[worst][best] == pytest.approx(1)
    assert chances[best][worst] > 0.9 > rates[best][worst] > rates[worst][best]
    pairs = zip(table.policy_a, table.policy_b, strict=True)
    ties = [1 - rates[a][b] - rates[b][a] for a, b in pairs]
    assert np.mean(ties) == pytest.approx((table.preference == "TIE").mean(), abs=0.01)


@pytest.mark.parametrize(
    ("method", "task"), [*((method, None) for method in METHODS), ("task", WITH_PROGRESS)]
)
def test_names_sides_and_row_order_change_nothing(table, method, task):
    names = sorted(set(table.policy_a))
    renamed = dict(zip(names, "edbca", strict=True))
    other = table.replace(renamed).assign(organization=table.organization.str[::-1])
    swapped = other.rename(columns=lambda c: c[:-2] + {"_a": "_b", "_b": "_a"}.get(c[-2:], c[-2:]))
    swapped["preference"] = other.preference.map({"A": "B", "B": "A", "TIE": "TIE"})
    other = pd.concat([other[::2], swapped[1::2]]).sample(frac=1, random_state=0)
    after = numbers(rank(other, method, task=task), list(renamed.values()))
    assert after == pytest.approx(numbers(rank(table, method, task=task)), abs=1e-6)


def test_policies_with_the_same_record_get_the_same_task_score_and_error():
    twins = votes(*["x z A", "y z A", "x z B", "y z B", "x z A", "y z A"] * 5)
    board = numbers(rank(twins.drop(columns="organization"), "task"))
    assert board[0] == pytest.approx(board[1])


def test_the_seed_decides_the_bootstrap(table):
    first, again, other = (rank(table, "task", seed=seed).to_dict() for seed in (1, 1, 2))
    assert first == again != other


AWKWARD = {
    "Undefeated": ["x y A", "y z A", "y z B", "x z A"] * 10,
    "Without a win": ["x y B", "x y TIE"] * 10,
    "never met": ["w x A", "w x B", "y z A", "y z B", "w x A"] * 10,
    "Every comparison is a tie": ["x y TIE", "y z TIE"] * 10,
    "every score is provisional": ["x y A"],
    "never lost to the rest": ["w x A", "w x B", "y z A", "y z B", "x y A"] * 10,
}


@every_method
@pytest.mark.parametrize("warning", AWKWARD)
def test_awkward_data_gives_finite_numbers_and_a_warning(method, warning):
    ranking = rank(votes(*AWKWARD[warning]), method)
    assert any(warning in line for line in ranking.warnings)
    board = numbers(ranking)
    assert (np.abs(board[:, 0] - 1500) < 2000).all()
    assert ((board[:, 1] > 0) & (board[:, 1] < 1000)).all()
    json.dumps([ranking.chances(), ranking.win_rates()], allow_nan=False)


@every_method
@pytest.mark.parametrize("extra", [[], ["y z TIE", "w x B"]], ids=["twins", "as large"])
def test_names_do_not_choose_between_two_groups_that_never_met(method, extra):
    table = votes(*["w x A", "w x A", "w x B", "y z A", "y z A", "y z B"] * 5, *extra)
    renamed = dict(zip("wxyz", "dcba", strict=True))
    after = numbers(rank(table.replace(renamed), method), list(renamed.values()))
    assert after == pytest.approx(numbers(rank(table, method)))


@every_method
def test_a_newcomer_with_one_win_comes_last_and_moves_nobody(table, method):
    before = rank(table, method)
    newcomer = table[:1].assign(policy_a="new", preference="A", progress_a=1.0, progress_b=0.0)
    after = rank(pd.concat([table, newcomer]), method)
    last = after.policies[-1]
    assert (last.policy, last.rank, last.rank_low, last.provisional) == ("new", None, None, True)
    assert after.comparisons == 401
    assert numbers(after, sorted(by_name(before))) == pytest.approx(numbers(before))


def test_a_chain_through_a_provisional_policy_does_not_rank_a_policy():
    rows = ["x y A", "x y B"] * 10 + ["y link A", "link far A"] + ["far farther A"] * 10
    ranked = {line.policy for line in rank(votes(*rows)).policies if not line.provisional}
    assert ranked == {"x", "y"}


def test_a_policy_without_progress_scores_is_provisional_by_progress_alone(table):
    policy = table.policy_a[0]
    partial = table.assign(
        progress_a=table.progress_a.mask(table.policy_a == policy),
        progress_b=table.progress_b.mask(table.policy_b == policy),
    )
    assert by_name(rank(partial, "progress"))[policy].provisional
    joint, davidson = (by_name(rank(partial, m))[policy] for m in ("joint", "davidson"))
    assert joint.score == pytest.approx(davidson.score, abs=davidson.std)


def test_filters_choose_rows(table):
    labelled = table.assign(category=["Pour", "Wipe"] * 200)
    assert rank(labelled, category=" pour").comparisons == 200
    labs = ["lab-000", "lab-002"]
    assert rank(table, organization=labs).comparisons == table.organization.isin(labs).sum()
    assert rank(table, since=date(2030, 1, 2), until="2030-01-02").comparisons == 144
    assert rank(table, until="2030-01-01T02:00:00+01:00").comparisons == 7


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "best"}, "no method 'best'"),
        ({"seed": -1}, "negative"),
        ({"task": TaskOptions(restarts=2)}, "need --method task"),
        ({"category": "Pour"}, "needs values in the category column"),
        ({"organization": "nobody"}, "It has: lab-000"),
        ({"since": "Monday"}, "must be like"),
        ({"since": "2040-01-01"}, "No comparison passes"),
    ],
)
def test_a_bad_setting_is_named(table, settings, message):
    with pytest.raises(TableError, match=message):
        rank(table, **settings)


def test_limits_are_refused():
    with pytest.raises(TableError, match="limit is 1,000"):
        rank(votes(*(f"p{index} q A" for index in range(1000))))
    with pytest.raises(TableError, match="--step-clip must be between"):
        TaskOptions(step_clip=float("nan"))
    with pytest.raises(TableError, match="needs scores"):
        rank(votes("x y A")[["policy_a", "policy_b", "preference"]], "progress")


@pytest.mark.parametrize("size", [200, 2000])
@pytest.mark.parametrize("method", ["davidson", "joint", "task"])
def test_intervals_cover_the_truth(method, size):
    coverage, _ = measure(World(), method, size, 30 if method == "task" else 100)[0]
    assert 0.92 <= coverage <= 0.98


@pytest.mark.slow
@pytest.mark.parametrize("world", ["rare successes", "labs differ by 0.3"])
@pytest.mark.parametrize("method", ["davidson", "joint"])
def test_intervals_cover_the_truth_where_the_plain_model_fails(method, world):
    assert 0.92 <= measure(WORLDS[world], method, 2000, 100)[0][0] <= 0.98


def test_the_task_interval_stays_wide_on_both_sides_where_most_rows_are_ties():
    table = columns(WORLDS["mostly ties"], 200)
    (_, _, low, high), (score, std, _, _) = (
        numbers(rank(table, m)).T for m in ("task", "davidson")
    )
    assert (low < score - 1.6 * std).all() and (high > score + 1.6 * std).all()


def test_importing_the_package_loads_no_plotting():
    check = "import sys, robot_arena.stats; print({'matplotlib', 'scipy.stats'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


def test_policies_that_no_chain_links_have_no_chance_or_win_rate():
    ranking = rank(votes(*AWKWARD["never met"]))
    for by_pair in (ranking.chances(), ranking.win_rates()):
        assert by_pair["w"]["y"] is None and 0 < by_pair["w"]["x"] < 1


def successes(oak, elm, rollouts):
    won = np.arange(rollouts) < np.array([[oak], [elm]])
    table = {"policy_a": ["oak"] * rollouts, "policy_b": ["elm"] * rollouts}
    table["preference"] = np.array(["TIE", "A", "B"])[1 * won[0] - won[1]].tolist()
    return table | {"progress_a": 1.0 * won[0], "progress_b": 1.0 * won[1]}


def test_a_perfect_record_gets_wilsons_interval_and_no_false_lead():
    oak, elm = rank(successes(20, 16, 20), "progress").policies
    assert (oak.low, oak.high, elm.low, elm.high) == pytest.approx((83.9, 100, 58.4, 91.9), abs=0.1)
    assert (oak.rank_high, elm.rank_low) == (2, 1)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_the_progress_interval_holds_at_ten_rollouts(rate):
    lines = (by_name(rank(successes(count, 5, 10), "progress"))["oak"] for count in range(11))
    held = [line.low <= 100 * rate <= line.high for line in lines]
    assert binom.pmf(range(11), 10, rate) @ held > 0.92


def test_mean_progress_claims_no_order_that_the_pairs_contradict():
    hard, easy = votes(*["oak ash A"] * 40), votes(*["elm ash A"] * 40)
    both = votes(*["oak elm A"] * 4).assign(progress_a=0.95, progress_b=0.9)
    hard, easy = (
        hard.assign(progress_a=0.4, progress_b=0.1),
        easy.assign(progress_a=0.9, progress_b=0.8),
    )
    ranking = rank(pd.concat([hard, easy, both]), "progress")
    oak = by_name(ranking)["oak"]
    assert oak.rank > 1 == oak.rank_low and ranking.chances()["elm"]["oak"] == 0.5
    assert "easier tasks" in ranking.warnings[-1]


def test_elo_is_unsure_of_a_policy_with_one_comparison(table):
    ranking = rank(pd.concat([table, table[:1].assign(policy_a="new", preference="B")]), "elo")
    *veterans, new = ranking.policies
    assert new.std > 4 * max(line.std for line in veterans)
    assert (
        0.1 < min(ranking.chances()["new"].values()) < max(ranking.chances()["new"].values()) < 0.9
    )


@every_method
def test_rows_that_repeat_a_scene_add_no_certainty(method):
    random, world = np.random.default_rng(0), World(policies=3, organizations=0)
    rows = world.sample(world.abilities(random), 120, random)
    replayed = replace(rows, scene=np.arange(120)).select(np.arange(600) % 120)
    once, repeated, as_if_new = (
        numbers(rank(each, method))[:, 1]
        for each in (rows, replayed, replace(replayed, scene=None))
    )
    assert (repeated > 2 * as_if_new).all()
    assert method == "elo" or repeated == pytest.approx(once, rel=0.2)


def test_davidsons_interval_allows_for_labs_and_its_std_does_not():
    table = pd.DataFrame(columns(World(lab_std=0.5), 3000))
    named, unnamed = (
        numbers(rank(each, "davidson")) for each in (table, table.drop(columns="organization"))
    )
    assert named[:, :2] == pytest.approx(unnamed[:, :2])
    assert (named[:, 3] - named[:, 2] > 1.5 * (unnamed[:, 3] - unnamed[:, 2])).all()


@pytest.mark.parametrize(
    ("own", "rivals", "least", "provisional"),
    [(9, 12, None, True), (10, 30, None, False), (20, 200, None, True), (60, 200, None, False),
     (100, 2000, None, False), (20, 200, 10, False), (60, 200, 100, True)],
)  # fmt: skip
def test_a_policy_is_provisional_with_few_comparisons_or_far_fewer(own, rivals, least, provisional):
    table = votes(*["x y A", "x y B"] * (rivals // 2), *["new x A"] * own)
    assert by_name(rank(table, "davidson", min_comparisons=least))["new"].provisional == provisional
