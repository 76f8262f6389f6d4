"""A claim must hold with and without crashes, and changes made after the names could be seen."""

from dataclasses import replace

import pandas as pd
import pytest

from robot_arena.stats import compare
from robot_arena.stats.comparing.schedule import State, analyse, export_rows, next_round, state_of
from tests.stats.comparing.test_schedule import design_of, run

TWO = {"oak": 1, "elm": 0}
WIN, LOSS = {"oak": 1, "elm": 0}, {"oak": 0, "elm": 1}


def scored(design, outcomes):
    rounds = []
    for scores in outcomes:
        new = next_round(design, rounds[-1] if rounds else None, 0, design.policies)
        rounds.append(replace(new, scores=scores))
    return rounds


def exported(design, rounds, folder, stopped=False):
    pd.DataFrame(export_rows(design, rounds, stopped)).to_csv(folder / "export.csv", index=False)
    return compare(folder / "export.csv")


@pytest.mark.parametrize("tasks", [1, 4])
@pytest.mark.parametrize("change", [{"void": True}, {"scores": WIN}])
def test_changing_a_policys_losses_proves_nothing(tasks, change, tmp_path):
    design = design_of(TWO, tasks=tasks, budget=120)
    rounds = scored(design, [LOSS, WIN, WIN] * 8)
    blind = [replace(each, **change) if each.scores == LOSS else each for each in rounds]
    assert analyse(design, blind).best == "oak"

    seen = [
        replace(b, original_scores=LOSS) if a != b else b
        for a, b in zip(rounds, blind, strict=True)
    ]
    result = analyse(design, seen)
    assert (result.answer, result.pairs[0].decided, result.pairs[0].low <= 0) == (None, False, True)
    assert "depends on this: 8 rounds were voided, restored or corrected" in result.summary
    assert max(look.policies["oak"] for look in result.evidence) < 1
    assert state_of(design, seen, result) is State.RUNNING
    assert exported(design, seen, tmp_path) == result

    ended = analyse(design, run(design, TWO, seen))
    assert ended.best == "oak" and "depends" not in ended.summary
    assert ended.warnings[-1].endswith("The answer is the same either way.")


def test_a_void_can_take_a_claim_away():
    design = design_of(TWO, tasks=1, budget=120)
    rounds = run(design, TWO)
    rounds[:4] = [replace(each, void=True, original_scores=WIN) for each in rounds[:4]]
    assert analyse(design, rounds).best is None


def test_restoring_wins_that_did_not_count_proves_nothing():
    design = design_of(TWO, tasks=1, budget=120)
    rounds = run(design, TWO)
    rounds[:4] = [replace(each, original_scores={}) for each in rounds[:4]]
    result = analyse(design, rounds)
    assert (result.best, result.rollouts) == (None, 2 * len(rounds))


def test_a_restored_round_pushes_no_other_out(tmp_path):
    design = design_of(TWO, tasks=1, budget=6)
    rounds = scored(design, [WIN, LOSS, WIN, LOSS])
    rounds[0] = replace(rounds[0], original_scores=WIN)
    result = analyse(design, rounds)
    assert (result.rollouts, state_of(design, rounds, result)) == (8, State.SPENT)
    assert exported(design, rounds, tmp_path) == result


def test_voids_cannot_lengthen_an_estimate_until_it_proves_something():
    design = design_of(TWO, tasks=1, budget=40, goal="estimate")
    rounds = scored(design, [LOSS, WIN] * 10 + [WIN] * 20)
    rounds[:20] = [replace(each, void=True, original_scores=each.scores) for each in rounds[:20]]
    result = analyse(design, rounds)
    assert (result.answer, result.best) == ("yes", None) and "depends on this" in result.summary
    assert analyse(design, rounds[:-1]).warnings[-1].endswith("the names could be seen.")


@pytest.mark.parametrize(("crashes", "best"), [(1, "oak"), (14, None)])
def test_crashes_are_marked_and_never_make_a_claim(crashes, best, tmp_path):
    design = design_of(TWO, tasks=2, budget=120)
    rounds = scored(design, [WIN] * 16)
    crash = {"elm": {"ended": "crashed"}}
    rounds[:crashes] = [replace(each, measures=crash) for each in rounds[:crashes]]
    result = analyse(design, rounds)
    assert (result.best, [line.crashes for line in result.policies]) == (best, [0, crashes])
    said = result.summary if best is None else " ".join(result.warnings)
    assert f"{crashes} of elm's rollouts crashed" in said
    assert exported(design, rounds, tmp_path) == result


def test_an_export_carries_the_goal_and_that_it_was_stopped_and_not_blind(tmp_path):
    design = design_of(
        TWO, tasks=1, budget=900, goal="no_worse", baseline="oak", margin=0.2, blind=False
    )
    rounds = scored(design, [WIN, LOSS] * 4)
    result = exported(design, rounds, tmp_path, stopped=True)
    assert result == analyse(design, rounds, stopped=True) and result.goal == "no_worse"
    assert "adding to this one is not valid" in str(result) and "not blind" in str(result)
    assert "goal was no_worse" in compare(tmp_path / "export.csv", goal="best").warnings[0]
