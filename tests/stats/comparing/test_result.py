import json
import re
from dataclasses import replace

import pandas as pd
import pytest

from robot_arena.stats import TableError, compare, rank
from robot_arena.stats.comparing.schedule import analyse, export_rows
from robot_arena.stats.plots import render
from tests.stats.comparing.test_schedule import CLEAR, design_of, run

CLOSE = {"oak": [1, 1, 1, 0] * 5, "elm": [0, 1, 1, 1, 0] * 4}
HOSTILE = r"<b>$x_{&|\input{a}%"


def test_the_sentence_has_what_a_paper_needs():
    result = compare({"oak": [1] * 18 + [0] * 2, "elm": [1] * 6 + [0] * 14}, baseline="ELM")
    assert result.summary == (
        "Take oak: it is the best policy. oak scores 90% against 30% for elm: +60 points, 95%"
        " interval 26 to 81."
    )
    assert result.notes == ("From 40 rollouts, taken as fixed beforehand; exact sign test.",)
    for shown in (str(result), result.to_markdown(), result.to_latex(), result._repr_html_()):
        assert result.notes[0] in shown
    assert result.decided_at is None


@pytest.mark.parametrize(
    ("budget", "words"),
    [
        (None, "about .* in a new experiment; adding to this one is not valid"),
        (40, "about .* in a new experiment; adding to this one is not valid"),
        (60, "unlikely in this budget"),
        (2000, "more rollouts, which is within the budget"),
    ],
)
def test_an_undecided_result_says_what_the_gap_would_need(budget, words):
    result = compare(CLOSE, budget=budget)
    assert result.summary.startswith("Take oak for now, but no best is proved")
    assert re.search(words, result.notes[1])
    assert 200 < result.outlook.rollouts < 1000


def test_a_stopped_experiment_is_not_invited_to_go_on():
    design = design_of()
    rounds = run(design)[:6]
    assert "yet" in analyse(design, rounds).summary
    assert "adding to this one is not valid." in str(analyse(design, rounds, stopped=True))


@pytest.mark.parametrize("budget", [None, 100])
@pytest.mark.parametrize(
    "columns",
    [
        {"policy": ["oak"] * 3, "score": [1, 0, 0.5]},
        {"oak": [0] * 9, "elm": [0] * 9},
        {"oak": [1] * 9, "elm": [1] * 9},
        {"oak": [1], "elm": [0]},
        {"policy": ["oak", "elm"], "score": [0.5, 0.25]},
        {"policy": ["oak", "elm"], "score": [1, 0], "task": ["cups", "drawer"]},
        {"policy": ["oak", "elm"], "score": [1, 0], "round": [1, 2]},
    ],
)
def test_a_table_with_nothing_to_find_gives_a_whole_result(columns, budget):
    result = compare(columns, budget=budget)
    json.dumps(result.to_dict(), allow_nan=False)
    assert result.best is None
    assert all(0 <= p.low <= p.mean <= p.high <= 1 and p.low < p.high for p in result.policies)
    assert all(-1 <= p.low < 0 < p.high <= 1 and not p.decided for p in result.pairs)
    assert {line.letters for line in result.policies} == {"a"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"margin": 10}, "0.1 means 10 points"),
        ({"margin": float("nan")}, "margin"),
        ({"confidence": 95}, "such as 0.95"),
        ({"budget": 0}, "whole number"),
        ({"budget": 20}, "40 rollouts, more than the budget of 20"),
        ({"baseline": "fir"}, "'fir' is not one of the policies: 'elm', 'oak'"),
    ],
)
def test_bad_settings_are_refused(arguments, words):
    with pytest.raises(TableError, match=words):
        compare(CLOSE, **arguments)


@pytest.mark.parametrize("tasks", [1, 3, 25])
def test_an_export_reproduces_the_result(tasks, tmp_path):
    design = design_of(tasks=tasks, baseline="ash", margin=0.05, confidence=0.9)
    rounds = run(design)
    rounds[0] = replace(rounds[0], void=True)
    rounds[-2] = replace(rounds[-2], scores=None)
    pd.DataFrame(export_rows(design, rounds)).to_csv(file := tmp_path / "export.csv", index=False)
    assert compare(file) == analyse(design, rounds)
    assert compare(file, "ash", 0.05, 0.9, 300) == analyse(design, rounds)
    assert "budget was 300" in compare(file, budget=900).warnings[0]


def test_names_stay_text_in_every_format():
    result = compare({HOSTILE: [1, 0], "elm": [0, 0], "task": ["[cups]"] * 2})
    assert (
        r"\textless{}b\textgreater{}\$x\_\{\&\textbar{}\textbackslash{}input\{a\}\%"
        in result.to_latex()
    )
    assert "\n{[}cups] & " in result.to_latex()
    assert r"| \<b\>\$x\_{\&\|\\input{a}% | 2 | 50% |" in result.to_markdown()
    assert "<b>" not in result._repr_html_()
    assert render(result.plot(), "svg").startswith(b"<?xml")


def test_the_figures_show_success_rates_and_evidence():
    design = design_of(baseline="ash")
    result = analyse(design, run(design))
    means = result.plot().axes[0]
    dots = [line.get_xdata()[0] for line in means.lines if line.get_marker() == "o"]
    assert dots == [line.mean for line in result.policies]
    assert [text.get_text() for text in means.get_yticklabels()] == ["oak", "elm", "ash (baseline)"]
    assert (result.evidence[-1].rollouts, result.evidence[-1].policies["oak"]) == (
        result.decided_at,
        1,
    )
    assert result.to_frame()["policy"].tolist() == list(CLEAR)
    assert result.to_frame("task").shape == (9, 6)


def test_a_ranking_shows_itself_in_a_notebook():
    votes = {"policy_a": ["<oak>"] * 12, "policy_b": ["elm"] * 12, "preference": list("AAAB" * 3)}
    ranking = rank(votes, "davidson")
    assert ranking.to_frame()[["policy", "rank"]].to_numpy().tolist() == [["<oak>", 1], ["elm", 2]]
    assert "&lt;oak&gt;" in ranking._repr_html_()
    assert ranking.plot()._repr_png_()[0].startswith(b"\x89PNG")
