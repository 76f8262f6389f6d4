import numpy as np
import pytest

from robot_arena.stats.study.drift import drifting
from robot_arena.stats.study.measures import mmrv, pearson
from robot_arena.stats.study.oracle import Oracle


def test_mmrv_is_the_mean_of_each_policys_worst_violation():
    oracle = np.array([0.1, 0.2, 0.6])
    assert mmrv(np.array([1.0, 2.0, 3.0]), oracle) == 0
    assert mmrv(np.array([1.0, 3.0, 2.0]), oracle) == pytest.approx(0.8 / 3)
    assert mmrv(np.array([3.0, 2.0, 1.0]), oracle) == pytest.approx(1.4 / 3)


def test_equal_scores_do_not_correlate():
    assert pearson(np.ones(3), np.arange(3.0)) == 0


def test_in_the_drift_tasks_get_harder_and_policies_stronger():
    random = np.random.default_rng(0)
    progress = random.uniform(0, 0.5, (300, 1)) + np.linspace(0, 0.1, 6)
    progress[::7, 2] = np.nan
    rows = drifting(Oracle(tuple("abcdef"), progress), 300, random)
    early, late = rows.select(range(50)), rows.select(range(250, 300))
    assert early.progress_a.mean() > late.progress_a.mean() + 0.2
    assert (early.policies, late.policies) == (tuple("abc"), tuple("def"))
    assert not np.isnan([rows.progress_a, rows.progress_b]).any()
