from itertools import combinations, product

import numpy as np
import pytest
from scipy import optimize, stats

from robot_arena.stats import TableError, compare, plan
from robot_arena.stats.comparing.betting import log_wealth
from robot_arena.stats.comparing.engine import letters_of
from robot_arena.stats.comparing.finished import hochberg
from robot_arena.stats.comparing.means import Sample
from robot_arena.stats.comparing.pair_tests import BarnardTest, PairedTest, UnpairedTest, _score
from tests.stats.comparing import obvious


def sample(values, task=None):
    n = len(values)
    task = np.zeros(n, int) if task is None else np.array(task)
    return Sample(np.array(values, float), task, np.arange(n), np.ones(n))


def table(scores, task=None):
    rounds, k = np.shape(scores)
    columns = {"policy": list("0123456789"[:k]) * rounds, "score": np.ravel(scores)}
    columns["round"] = np.arange(rounds).repeat(k)
    return columns if task is None else columns | {"task": np.repeat(task, k)}


@pytest.mark.parametrize(("k", "tasks", "margin"), list(product((2, 4), (1, 3), (0, 0.15))))
def test_the_sequential_test_agrees_with_the_obvious_one(k, tasks, margin):
    random = np.random.default_rng(k + tasks)
    scores = random.binomial(3, np.linspace(0.85, 0.3, k), (48, k)) / 3
    result = compare(table(scores, np.arange(48) % tasks), margin=margin, budget=60 * k)
    best, used, decided = obvious.sequential(scores, tasks, 60 * k, margin)
    assert decided
    assert (result.best, result.decided_at) == (None if best is None else str(best), used)
    assert {(int(p.better), int(p.worse)) for p in result.pairs if p.decided} == decided


def test_a_sequential_interval_ends_where_the_test_stops_rejecting():
    scores = np.random.default_rng(0).binomial(4, [0.7, 0.4], (60, 2)) / 4
    (pair,) = compare(table(scores), budget=200).pairs

    def peak(shift):
        return max(
            obvious.wealth_path(scores[:, 0] - scores[:, 1], 1, lambda n: 100 - n, 40, shift)
        )

    assert peak(pair.low - 0.005) > 40 > peak(pair.low + 0.005)


def test_the_expected_wealth_is_one_over_every_sequence_of_equal_policies():
    differences = np.array(list(product((-1.0, 1 / 9), repeat=9))).T  # a mean of 0, and skewed
    chances = np.where(differences < 0, 0.1, 0.9).prod(axis=0)
    left = np.arange(9.0, 0, -1)[:, None]
    *_, last = log_wealth(differences, np.arange(1, 10), left, np.zeros((1, 512)), np.array(3.0))
    assert chances @ np.exp(last[-1, 0]) == pytest.approx(1)


@pytest.mark.parametrize("tasks", [1, 4])
def test_a_look_at_a_growing_table_agrees_with_every_later_look(tasks):
    scores = np.random.default_rng(3).random((130, 2)) < [0.65, 0.4]
    task = np.arange(130) % tasks
    rounds = compare(table(scores, task), budget=300).decided_at // 2
    assert compare(table(scores[: rounds - 1], task[: rounds - 1]), budget=300).best is None
    assert compare(table(scores[:rounds], task[:rounds]), budget=300).decided_at == 2 * rounds


def test_tasks_in_blocks_are_refused_only_with_a_budget():
    blocks = table([[1, 0]] * 12 + [[0, 1]] * 12, ["drawer"] * 12 + ["cups"] * 12)
    with pytest.raises(TableError, match="come in blocks, starting with 'drawer'"):
        compare(blocks, budget=100)
    assert compare(blocks).best is None


@pytest.mark.parametrize("budget", [None, 400])
def test_running_a_favourite_task_more_often_gains_nothing(budget):
    task = np.arange(200) % 5 == 0
    result = compare(table(np.column_stack([~task, task]), task), budget=budget)
    assert (result.best, [line.mean for line in result.policies]) == (None, [0.5, 0.5])
    assert result.pairs[0].difference == 0


def test_many_tasks_in_a_fixed_order_are_decided_only_after_whole_passes():
    task = np.arange(90) % 30
    result = compare(table(np.column_stack([task < 15, task >= 15]), task), budget=400)
    assert (result.best, [look.rollouts for look in result.evidence]) == (None, [60, 120, 180])


def test_many_tasks_run_twice_in_a_row_are_not_taken_for_random_draws():
    task = np.arange(60) // 2
    assert compare(table(np.column_stack([task < 15, task >= 15]), task), budget=400).best is None


def test_missing_rollouts_leave_a_clear_winner_clear():
    random = np.random.default_rng(0)
    scores = (random.random((90, 3)) < [0.9, 0.3, 0.3]).astype(float)
    scores[random.random(scores.shape) < 0.1] = np.nan
    for budget in (None, 300):
        result = compare(table(scores, np.arange(90) % 3), budget=budget)
        assert (result.best, result.rollouts) == ("0", np.isfinite(scores).sum())
        assert "Left out" in result.warnings[0]


def test_repeats_of_a_round_count_as_one_scene():
    repeated = {"policy": ["oak", "elm"] * 20, "round": np.arange(40) // 10}
    repeated["score"] = np.tile([0.9, 0.1], 20) + np.arange(40) / 1000
    assert compare(repeated).best is None
    with pytest.raises(TableError, match="more than one rollout of the same task and round"):
        compare(repeated, budget=100)


def test_a_finished_table_gives_one_result_in_any_order():
    random = np.random.default_rng(0)
    columns = table(random.beta(1, [1, 2, 3], (30, 3)), random.integers(3, size=30))
    order = random.permutation(90)
    first, second = compare(columns), compare({k: np.array(v)[order] for k, v in columns.items()})
    assert (first.summary, first.pairs, first.policies) == (
        second.summary,
        second.pairs,
        second.policies,
    )


@pytest.mark.parametrize(
    ("wins", "losses", "ties"), [(7, 3, 10), (15, 0, 485), (0, 4, 1), (1, 1, 0)]
)
def test_the_paired_test_of_yes_or_no_scores_is_the_sign_test(wins, losses, ties):
    test = PairedTest(sample([1] * wins + [-1] * losses + [0] * ties))
    exact = stats.binomtest(wins, wins + losses, alternative="greater").pvalue
    assert test.p_value(0) == pytest.approx(exact)
    assert test.p_value(1e-9) == pytest.approx(exact, rel=0.1)  # by the saddlepoint


@pytest.mark.parametrize("n", [5, 25])
def test_the_saddlepoint_agrees_with_drawing_the_weights(n):
    random = np.random.default_rng(n)
    first, second = random.beta(2, 1, n), random.beta(0.3, 1, n)
    low = PairedTest(sample(first - second)).low(0.025)
    assert obvious.gaffke(first - second, low, 50_000) == pytest.approx(0.025, abs=0.003)
    low = UnpairedTest(sample(first), sample(second)).low(0.025)
    # The unpaired means are linearised, which errs on the safe side for few rollouts.
    assert 0.025 - 0.07 / n < obvious.melded(first, second, low, 50_000) < 0.027


def test_a_rare_success_that_has_not_come_yet_does_not_decide():
    """Both means are 0.1, and one table in eight looks like this. A t test would be certain."""
    assert compare(table([[0.1, 0]] * 20)).best is None


@pytest.mark.parametrize(("x", "m", "y", "n"), [(9, 10, 3, 11), (12, 12, 10, 12), (20, 31, 4, 17)])
def test_the_unpaired_test_of_yes_or_no_scores_is_barnards(x, m, y, n):
    test = BarnardTest(sample(np.arange(m) < x), sample(np.arange(n) < y))
    peer = stats.barnard_exact([[x, y], [m - x, n - y]], alternative="greater")
    assert test.p_value(0) == pytest.approx(peer.pvalue, rel=0.01)


@pytest.mark.parametrize("shift", [-0.3, -0.05, 0.2])
def test_the_score_statistic_uses_the_likeliest_rates_given_the_shift(shift):
    def loss(p):
        return -stats.binom.logpmf(7, 12, p) - stats.binom.logpmf(3, 9, p - shift)

    p = optimize.minimize_scalar(loss, bounds=(max(shift, 0), min(1, 1 + shift))).x
    variance = p * (1 - p) / 12 + (p - shift) * (1 - p + shift) / 9
    assert _score(7, 3, 12, 9, shift) == pytest.approx(
        (7 / 12 - 3 / 9 - shift) / variance**0.5, 1e-4
    )


def test_hard_and_easy_tasks_do_not_blur_an_unpaired_difference():
    task = np.arange(60) % 2
    first, second = 0.25 + 0.7 * task, 0.05 + 0.7 * task
    assert UnpairedTest(sample(first, task), sample(second, task)).low(0.025) > 0.1
    assert UnpairedTest(sample(first), sample(second)).low(0.025) < 0.06


def test_hochberg_steps_up_within_a_row():
    p_values = np.array([[1, 0.009, 0.008], [0.004, 1, 0.02], [0.006, 0.02, 1]])
    assert hochberg(p_values, 0.01).tolist() == [[0, 1, 1], [1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("successes", [0, 1, 7, 20])
def test_a_success_rate_has_the_agresti_coull_interval(successes):
    (line,) = compare({"policy": ["oak"] * 20, "success": np.arange(20) < successes}).policies
    assert (line.low, line.high) == pytest.approx(obvious.agresti_coull(successes, 20))


def test_two_policies_share_a_letter_exactly_when_their_pair_is_undecided():
    random = np.random.default_rng(0)
    for _ in range(50):
        decided = np.triu(random.random((7, 7)) < random.random(), 1)
        letters = letters_of(decided)
        assert all(letters)
        for i, j in combinations(range(7), 2):
            assert bool(set(letters[i]) & set(letters[j])) != decided[i, j]


@pytest.mark.parametrize("budget", [None, 200])
def test_a_margin_names_one_of_two_equal_policies(budget):
    equal = table([[1, 1]] * 60)
    assert compare(equal, budget=budget).best is None
    result = compare(equal, margin=0.1, budget=budget)
    assert result.summary.startswith("Take 0: it is good enough, at most 10 points below")
    assert not result.pairs[0].decided


@pytest.mark.parametrize("policies", [2, 5])
def test_a_plan_goes_both_ways(policies):
    budget = plan(policies, gap=0.2).budget
    assert plan(policies, budget=budget).gap == pytest.approx(0.2, abs=0.002)
    assert plan(policies, gap=0.2, margin=0.1).budget < budget
    assert plan(policies, gap=0.2, success_rate=0.9).budget < budget
    assert plan(policies, budget=2 * policies).gap is None
    assert plan(policies, budget=100_000, margin=0.1).gap == 0


def test_the_planned_budget_finds_the_gap_about_four_times_in_five():
    rounds = plan(2, gap=0.3).budget // 2
    scores = (
        np.random.default_rng(0).random((2, rounds, 2000)) < np.array([0.65, 0.35])[:, None, None]
    )
    left = np.arange(rounds, 0, -1.0)[:, None]
    ends, goal = np.arange(rounds) + 1, np.log(40)
    paths = log_wealth(1.0 * scores[0] - scores[1], ends, left, np.zeros((1, 2000)), goal)
    assert 0.75 < (np.concatenate(list(paths)).max(axis=0) >= goal).mean() < 0.87
