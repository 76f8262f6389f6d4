"""`arena rank` and `arena study`."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from benchmarks.ranking_speed import columns
from benchmarks.ranking_worlds import World
from robot_arena.cli.main import app
from robot_arena.errors import UserError
from robot_arena.stats import METHODS, TaskOptions, rank

NAMES = [r"$\nonsense{$", "=1+1", "[bold]方策"]


@pytest.fixture
def file(tmp_path):
    table = pd.DataFrame(columns(World(policies=3), 90))
    table = table.replace({f"policy-{index:03}": name for index, name in enumerate(NAMES)})
    table.to_csv(tmp_path / "votes.csv", index=False)
    return tmp_path / "votes.csv"


@pytest.fixture
def progress(tmp_path):
    scores = np.random.default_rng(0).integers(0, 60, (40, 3)) + np.array([0, 20, 40])
    table = pd.DataFrame(scores / 100, columns=[name.upper() for name in NAMES])
    table.assign(session_id="s").to_csv(tmp_path / "all.csv", index=False, sep=";", decimal=",")
    return tmp_path / "all.csv"


def arena(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


@pytest.mark.parametrize("method", [None, "task"])
def test_json_is_the_librarys_board_with_the_librarys_defaults(file, method):
    printed = arena("rank", file, "--format", "json", *(["--method", method] if method else []))
    assert json.loads(printed.stdout) == rank(file, *filter(None, [method])).to_dict()


def test_flags_reach_the_fit(file):
    flags = "--method task --buckets 3 --restarts 2 --progress-term --l2-psi 1 --resamples 20"
    flags += " --seed 4 --min-comparisons 3 --organization lab-006 --organization lab-005"
    expected = rank(
        file,
        "task",
        task=TaskOptions(buckets=3, restarts=2, progress_term=True, l2_psi=1, resamples=20),
        seed=4,
        min_comparisons=3,
        organization=["lab-005", "lab-006"],
    )
    printed = arena("rank", file, *flags.split(), "--format", "json")
    assert json.loads(printed.stdout) == expected.to_dict()


def test_names_stay_text_in_the_table_the_csv_and_the_plot(file, tmp_path):
    printed = arena("rank", file, "--plot", tmp_path / "board.svg")
    assert all(name in printed.stdout for name in NAMES)
    assert NAMES[0] in (tmp_path / "board.svg").read_text()
    rows = csv.DictReader(io.StringIO(arena("rank", file, "--format", "csv").stdout))
    assert "'=1+1" in [row["policy"] for row in rows]


def test_warnings_stay_off_standard_output(file):
    printed = arena("rank", file, "--min-comparisons", 500, "--format", "csv")
    assert "every score is provisional" in printed.stderr
    assert len(printed.stdout.splitlines()) == 4


def test_chances(file):
    board = json.loads(arena("rank", file, "--chances", "--format", "json").stdout)
    assert board["chances"] == rank(file).chances()
    assert arena("rank", file, "--chances").stdout.count("%") == 12


def test_a_win_rate_counts_a_tie_as_half_a_win(tmp_path):
    rows = ["oak,elm,A"] * 200 + ["oak,elm,TIE"] * 200 + ["oak,elm,B"] * 100
    (path := tmp_path / "ties.csv").write_text("\n".join(["policy_a,policy_b,preference", *rows]))
    board = json.loads(arena("rank", path, "--chances", "--format", "json").stdout)
    assert board["win_rates"]["oak"]["elm"] == pytest.approx(0.6, abs=0.01)
    assert "60%" in arena("rank", path, "--chances").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--plot board.txt", "must end in"),
        ("--chances --no-intervals", "needs intervals"),
        ("--buckets 0 --method task", "--buckets must be between"),
        ("--since soon", "--since must be like"),
    ],
)
def test_a_bad_flag_is_a_plain_message(file, flags, message):
    with pytest.raises(UserError, match=message):
        arena("rank", file, *flags.split())


def test_a_study_writes_a_table_and_a_plot_for_each_experiment(file, progress, tmp_path):
    out = tmp_path / "results"
    printed = arena(
        "study", file, progress, "--out", out, "--repeats", 2, "--folds", 3, "--format", "json"
    )
    results = json.loads(printed.stdout)
    assert list(results) == ["agreement", "curves", "held_out", "drift"]
    assert {line["comparisons"] for line in results["curves"]} == {25, 50, 90}
    for name, lines in results.items():
        assert tuple(pd.read_csv(out / f"{name}.csv").method.unique()) == METHODS
        assert len(pd.read_csv(out / f"{name}.csv")) == len(lines)
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert "100%" in printed.stderr


def test_a_study_names_the_policy_that_the_progress_table_lacks(file, tmp_path):
    pd.DataFrame({NAMES[0]: [0.5], NAMES[2]: [0.1]}).to_csv(tmp_path / "all.csv", index=False)
    with pytest.raises(UserError, match=r"=1\+1"):
        arena("study", file, tmp_path / "all.csv", "--out", tmp_path)


def test_a_study_of_preferences_alone_leaves_out_the_progress_method(file, progress, tmp_path):
    pd.read_csv(file)[["policy_a", "policy_b", "preference"]].to_csv(file)
    arena("study", file, progress, "--out", tmp_path, "--repeats", 1, "--folds", 2, "--size", 90)
    assert set(pd.read_csv(tmp_path / "held_out.csv").method) == set(METHODS) - {"progress"}


def test_explain_shows_what_each_kind_of_evidence_says(file):
    board = json.loads(arena("rank", file, "--explain", "--format", "json").stdout)
    expected = rank(file).explanations
    for policy, why in board["explanations"].items():
        assert why["preference_rank"] == expected[policy].preference_rank
    assert len(board["explanations"]) == len(board["policies"])
    assert "progress_lead" in arena("rank", file, "--explain").stdout
