import warnings
from dataclasses import replace

import numpy as np
import pytest

from robot_arena.stats import CompareResult, ReadOptions, compare
from robot_arena.stats.comparing.schedule import analyse, next_round
from tests.stats.comparing import obvious
from tests.stats.comparing.test_doubts import TWO, exported
from tests.stats.comparing.test_schedule import design_of

SCENES = [{"place": f"P{n}", "object": name} for n in (10, 2) for name in ("cup", "sponge")]


def experiment(score, count=160, measures=lambda name, score: {}, **more):
    design = design_of(TWO, tasks=1, budget=2 * count, scenes={"task 0": SCENES}, **more)
    rounds = []
    for n in range(count):
        new = next_round(design, rounds[-1] if rounds else None, 2 * n, TWO)
        scores = {name: float(score(name, new.conditions, n)) for name in TWO}
        own = {name: measures(name, scores[name]) for name in TWO}
        rounds.append(replace(new, scores=scores, measures=own))
    return design, rounds


def weak_on_sponges(name, scene, n):
    return name == "oak" or scene["object"] == "cup"


def test_each_condition_has_a_table_in_natural_order_and_two_make_a_heat_map(tmp_path):
    design, rounds = experiment(weak_on_sponges, 80)
    result = analyse(design, rounds)
    elm = {line.value: line for line in result.conditions if line.policy == "elm"}
    assert [(value, line.mean) for value, line in elm.items()] == [
        ("P2", 0.5), ("P10", 0.5), ("cup", 1), ("sponge", 0),
    ]  # fmt: skip
    assert (elm["P2"].low, elm["P2"].high) == pytest.approx(obvious.agresti_coull(20, 40))
    assert (elm["sponge"].worse_than, elm["cup"].worse_than) == (("oak",), ())
    cells = {cell.values: cell.mean for cell in result.grid if cell.policy == "elm"}
    assert cells == {(p, o): float(o == "cup") for p in ("P2", "P10") for o in ("cup", "sponge")}
    assert exported(design, rounds, tmp_path) == result == CompareResult.from_dict(result.to_dict())
    assert (
        "| sponge | 100% of 40 (90% to 100%) | 0% of 40 (0% to 10%) \\* |" in result.to_markdown()
    )
    assert r"sponge & 100\% of 40" in result.to_latex()


def test_a_difference_within_a_condition_needs_more_than_one_test_would():
    """Elm loses its first ten sponges, which alone would pass at 5%, and ties the rest."""
    result = analyse(*experiment(lambda name, scene, n: weak_on_sponges(name, scene, n) or n >= 20))
    assert not any(line.worse_than for line in result.conditions)


def test_policies_that_swap_places_in_an_experiment_are_said_to():
    result = analyse(
        *experiment(lambda name, scene, n: (name == "oak") == (scene["object"] == "cup"))
    )
    assert result.best is None and result.headline.startswith("Take")
    assert "disagree by object" in str(result) and "oak" in result.swaps[0].policies


def test_a_swap_across_unevenly_run_settings_names_no_best():
    rows = [("real", "oak", 1), ("real", "elm", 0)] * 12 + [
        ("sim", "oak", 0),
        ("sim", "elm", 1),
    ] * 50
    table = dict(zip(("domain", "policy", "success"), zip(*rows, strict=True), strict=True))
    result = compare(table)
    assert (
        result.headline == "The results disagree by domain: elm is ahead on sim, and oak on real."
    )
    assert result.best is None and "--where domain=real" in result.summary
    assert compare(table, options=ReadOptions(where=["domain=real"])).best == "oak"


def test_a_value_that_only_one_policy_ran_is_pointed_out():
    rows = [("oak", "cup", 1), ("elm", "cup", 1), ("elm", "pen", 0)] * 10
    table = dict(zip(("policy", "object", "success"), zip(*rows, strict=True), strict=True))
    assert compare(table).warnings[-1].endswith("add --where object=cup.")
    assert not compare(table, options=ReadOptions(where=["object=cup"])).warnings


def test_failures_are_counted_for_every_policy():
    def measures(name, score):
        return {"failure": "dropped it"}  # also on successes, as after a correction

    result = analyse(*experiment(weak_on_sponges, 20, measures))
    assert [(f.policy, f.count, f.rollouts, f.share) for f in result.failures] == [
        ("oak", 0, 20, 0), ("elm", 10, 20, 0.5),
    ]  # fmt: skip


@pytest.mark.parametrize(("waited", "said"), [(4, True), (0.5, False)])
def test_the_result_says_how_each_policy_ran(waited, said, tmp_path):
    def measures(name, score):
        own = {"waited": waited, "limited": 0.25, "rate": 16} if name == "elm" else {"waited": 0.1}
        return {"seconds": 10, "inference_median": 0.3, "inference_max": 0.4 + score} | own

    design, rounds = experiment(weak_on_sponges, 20, measures)
    result = analyse(design, rounds)
    oak, elm = result.policies
    assert (elm.time, elm.rate, elm.waited, elm.limited) == (10, 16, waited / 10, 0.25)
    assert (elm.inference_median, elm.inference_max, oak.rate) == (0.3, 1.4, None)
    assert ("waited far more for elm than for oak" in str(result)) == said
    assert "| elm | 10.0 s | 16.0 Hz | 300 ms | 1,400 ms |" in result.to_markdown()
    assert exported(design, rounds, tmp_path) == result


def test_tasks_that_never_ran_are_named():
    design = design_of(TWO, tasks=30, budget=20)
    rounds = [replace(next_round(design, None, 0, TWO), scores=TWO)]
    result = analyse(design, rounds)
    assert set(result.tasks_not_run) == set(design.tasks) - {rounds[0].task}
    assert result.warnings[0].startswith("29 of the 30 tasks have not been run")
    assert f"| {result.tasks_not_run[0]} | not run | not run |" in result.to_markdown()


def test_the_figure_shows_training_steps_times_and_conditions():
    steps = {"oak": 2000, "elm": 1000}
    design, rounds = experiment(weak_on_sponges, 8, lambda *_: {"steps": 50}, training_steps=steps)
    axes = {each.get_xlabel(): each for each in analyse(design, rounds).plot().axes}
    assert axes["Training step"].lines[0].get_xydata().tolist() == [[1000, 0.5], [2000, 1]]
    assert [line.get_ydata()[-1] for line in axes["Steps"].lines] == [1, 0.5]
    assert np.array_equal(axes[""].images[0].get_array(), [[1, 0], [1, 0]])


@pytest.mark.parametrize("kind", ["png", "pdf"])
def test_east_asian_names_have_glyphs(kind, tmp_path):
    figure = compare({"抓取模型": [1, 0], "グリップ": [0, 1], "그립": [0, 0]}).plot()
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # matplotlib warns of each glyph that it draws as a box
        figure.savefig(tmp_path / f"figure.{kind}")
