import numpy as np
import pandas as pd
import pytest

from robot_arena.sheets.comparisons import read_comparisons
from robot_arena.stats import ReadOptions, TableError
from robot_arena.stats.study.drift import drifting
from robot_arena.stats.study.measures import mmrv, pearson
from robot_arena.stats.study.oracle import Oracle, read_oracle

SCORES = pd.DataFrame({"V11": [0.2, 0.4], "v1.1": [0.9, None]})


def oracle_of(path, progress=0.5, **settings):
    options = ReadOptions(**settings)
    table = {"model_a": ["v1.1"], "model_b": ["v11"], "winner": ["A"], "progress_a": [progress]}
    return read_oracle(path, read_comparisons(table, options), options)


@pytest.mark.parametrize("save", [SCORES.to_csv, SCORES.to_json], ids=["CSV", "JSON"])
def test_the_oracle_tells_apart_names_that_differ_only_in_punctuation(tmp_path, save):
    save(tmp_path / "all")
    oracle = oracle_of(tmp_path / "all")
    assert oracle.policies == ("v1.1", "v11")
    assert oracle.means == pytest.approx([0.9, 0.3])


def test_a_scale_meant_for_one_file_does_not_shrink_the_other(tmp_path):
    SCORES.to_csv(fractions := tmp_path / "fractions.csv")
    (SCORES * 100).to_csv(points := tmp_path / "points.csv")
    with pytest.raises(TableError, match=r"points\.csv: Row 2: v1\.1 .*--progress-scale"):
        oracle_of(points)
    with pytest.raises(TableError, match="table of comparisons has no score above 1"):
        oracle_of(points, 0.5, progress_scale=100)
    with pytest.raises(TableError, match=r"fractions\.csv has no score above 1"):
        oracle_of(fractions, 50, progress_scale=100)
    for progress in (50, "50%", None):
        assert oracle_of(points, progress, progress_scale=100).means == pytest.approx([0.9, 0.3])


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
