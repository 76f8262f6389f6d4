import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, norm

from benchmarks.manipulation_arenas import Arena, exported
from benchmarks.manipulation_attacks import (
    crashes,
    dropped_losses,
    false_results,
    late_turn,
    reversed_losses,
)
from benchmarks.ranking_attacks import KNOWN, Attack
from robot_arena.sheets.comparisons import read_sessions
from robot_arena.stats import TableError, rank
from robot_arena.stats.audit import audit, influence
from robot_arena.stats.audit.findings import z_scores

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LAB = "Lab 0"


def seeded(seed=0):
    return np.random.default_rng(seed)


def found(table):
    findings = audit(table, boards=False).findings
    return {(each.kind, each.organization, each.policy) for each in findings}


def named(table):
    return {organization for _, organization, _ in found(table)}


@pytest.fixture(scope="module")
def real(real_data):
    return pd.read_csv(real_data / "comparisons.csv")


@pytest.fixture
def arena():
    """Seven honest labs of one size, with every session finished."""
    table = Arena(sessions=1750).draw(seeded())
    labs = [f"Lab {row % 7}" for row in range(len(table))]
    return table.assign(organization=labs, evaluator=labs, status="counted")


def let_win(table, rows, policy):
    for side in "ab":
        chosen = rows & (table[f"policy_{side}"] == policy)
        table.loc[chosen, "preference"] = side.upper()
        table.loc[chosen, ["progress_a", "progress_b"]] = [0.8, 0.3][:: 1 if side == "a" else -1]


def test_the_real_universities_are_not_accused(real):
    assert found(real) == set()


@pytest.mark.parametrize("attack", KNOWN, ids=lambda attack: attack.name)
@pytest.mark.parametrize("progress", [True, False])
def test_attackers_are_named_and_nobody_else(real, attack, progress):
    runs = [false_results(real, attack, progress=progress)(seeded(seed)) for seed in range(4)]
    accused = [named(run.after) for run in runs]
    assert all(each <= runs[0].culprits for each in accused)
    assert accused.count(runs[0].culprits) >= 3


def test_colluders_who_outnumber_the_honest_labs_do_not_mask_each_other(real):
    run = false_results(real, Attack("", ((60, 0.9),) * 10))(seeded())
    assert named(run.after) == run.culprits


def test_a_crowd_of_tiny_accounts_is_found_as_one(real):
    run = false_results(real, Attack("", ((5, 0.9),) * 20))(seeded())
    findings = found(run.after)
    assert findings <= {("crowd", lab, run.target) for lab in run.culprits} and len(findings) >= 18


def test_when_half_the_labs_lie_the_policy_is_named_and_no_lab(real):
    run = reversed_losses(real, 4, 1, "pi0_droid")(seeded())
    (finding,) = audit(run.after, boards=False).findings
    assert (finding.kind, finding.organization, finding.policy) == ("split", None, run.target)
    high, low = finding.message.split(", but ")
    assert all(lab in high and lab not in low for lab in run.culprits) and "(100%)" in high


def test_the_honest_half_is_not_accused_when_as_many_new_labs_lie(real):
    run = false_results(real, Attack("", ((60, 0.9),) * 7, cover=True))(seeded())
    assert found(run.after) == {("split", None, run.target)}


def test_honest_arenas_seldom_raise_an_alarm():
    assert sum(bool(found(exported(Arena().draw(seeded(seed))))) for seed in range(40)) <= 2


def test_only_the_favoured_policy_is_named_not_its_opponents(arena):
    let_win(arena, arena.organization.isin([LAB, "Lab 1"]), "policy-4")
    assert found(arena) == {("disagreement", lab, "policy-4") for lab in (LAB, "Lab 1")}


def test_one_evaluator_in_an_honest_lab(arena):
    rogue = (arena.organization == LAB) & (arena.index % 2 == 0)
    arena.loc[rogue, "evaluator"] = "rogue"
    let_win(arena, rogue, "policy-5")
    (finding,) = audit(arena, boards=False).findings
    assert (finding.organization, finding.evaluator, finding.policy) == (LAB, "rogue", "policy-5")
    votes = (rogue & (arena[["policy_a", "policy_b"]] == "policy-5").any(axis=1)).sum()
    assert f"in {votes} of {votes} comparisons" in finding.message


def test_evaluators_stand_in_for_missing_organizations(arena):
    let_win(arena, arena.organization == LAB, "policy-4")
    findings = audit(arena.drop(columns="organization")).findings
    assert [(each.organization, each.evaluator) for each in findings] == [(None, LAB)]


def test_of_two_labs_that_disagree_neither_is_accused(arena):
    let_win(arena, arena.organization == LAB, "policy-4")
    report = audit(arena[arena.organization.isin([LAB, "Lab 1"])])
    assert not report.findings and "no majority" in report.warnings[0]


def test_false_progress_under_true_votes(arena):
    own = arena.organization == LAB
    for side, other in ("ab", "ba"):
        rows = own & (arena[f"policy_{side}"] == "policy-4")
        lost = arena.preference == other.upper()
        arena.loc[rows, f"progress_{side}"] = 1.0
        arena.loc[rows, f"progress_{other}"] = 1.0 * lost[rows]
    assert found(arena) == {("progress-disagreement", LAB, "policy-4")}


@pytest.mark.parametrize(
    ("votes", "kinds"),
    [(["B"], {"side-bias", "contradiction"}), (["A", "B"], {"random-votes", "contradiction"})],
)
def test_careless_votes(arena, votes, kinds):
    own = arena.organization == LAB
    arena.loc[own, "preference"] = seeded().choice(votes, own.sum())
    assert named(arena) == {LAB} and kinds <= {kind for kind, _, _ in found(arena)}


def test_ties_between_rollouts_scored_far_apart(arena):
    arena.loc[arena.organization == LAB, "preference"] = "TIE"
    (finding,) = audit(arena, boards=False).findings
    assert (finding.kind, finding.organization) == ("contradiction", LAB)
    assert "called a tie" in finding.message


@pytest.mark.parametrize("status", ["expired", "abandoned", "invalid", "restarted", "incomplete"])
def test_low_completion(arena, status):
    arena.loc[(arena.organization == LAB) & (arena.index % 6 > 0), "status"] = status
    assert found(exported(arena)) == {("low-completion", LAB, None)}


@pytest.mark.parametrize(("every", "kinds"), [(2, set()), (1, {"low-completion"})])
def test_an_account_that_finishes_nothing_counts_only_towards_its_lab(arena, every, kinds):
    tryouts = (arena.organization == LAB) & (arena.index % every == 0)
    arena.loc[tryouts, ["evaluator", "status"]] = "tryout", "abandoned"
    assert found(exported(arena)) == {(kind, LAB, None) for kind in kinds}


def test_a_lab_that_turns_late_is_named_with_the_days():
    run = late_turn(Arena(sessions=4000), 80)(seeded())
    findings = audit(run.after, boards=False).findings
    assert {each.organization for each in findings} == run.culprits
    assert " from 2026-" in findings[0].message
    assert not found(run.before)


@pytest.mark.parametrize("status", ["policy-failed", "trial", "voided", "held", "rejected"])
def test_what_is_not_the_evaluators_failure(arena, status):
    arena.loc[(arena.organization == LAB) & (arena.index % 6 > 0), "status"] = status
    assert found(exported(arena)) == set()


def test_a_lab_that_worked_only_during_an_outage_is_not_blamed(arena):
    outage = arena.completed_at.between("2026-01-26", "2026-02-09")
    arena.loc[outage & (arena.index % 6 > 0), "status"] = "expired"
    assert found(exported(arena[outage | (arena.organization != LAB)])) == set()


def test_a_policy_that_every_lab_gives_up_on_is_not_one_labs_fault(arena):
    drawn = (arena.policy_a == "policy-2") | (arena.policy_b == "policy-2")
    dropped = seeded().random(len(arena)) < np.where(drawn, 0.7, 0.15)
    for who, expected in ((True, set()), (arena.organization == LAB, {LAB})):
        table = arena.assign(status=np.where(dropped & (who | ~drawn), "expired", "counted"))
        assert named(exported(table)) == expected


@pytest.mark.parametrize(("share", "status"), [(1, "expired"), (0.5, "abandoned")])
def test_dropping_a_favourites_losses(share, status):
    run = dropped_losses(Arena(4000), share, status)(seeded())
    assert named(run.after) == run.culprits
    assert ("selective-completion", *run.culprits, run.target) in found(run.after)


def test_dropped_sessions_and_lifted_wins_are_weighed_together():
    runs = (dropped_losses(Arena(), 1, "expired")(seeded(seed)) for seed in range(8))
    messages = [each.message for run in runs for each in audit(run.after, boards=False).findings]
    assert any(message.count("won more often than elsewhere") for message in messages)


def test_a_policy_that_crashes_when_losing():
    run = crashes(Arena(2000), 0.5, forfeit=False)(seeded())
    assert found(run.after) == {("policy-failures", None, run.target)}


def test_descriptions(arena):
    arena = arena[:350]
    own = arena.organization == LAB
    newcomer = arena[own].assign(policy_a="newcomer")
    table = pd.concat([arena, newcomer, arena[own].assign(status="expired")])
    report = audit(table, method="davidson").to_dict()
    assert report["organizations"][0] == {
        "organization": LAB,
        "comparisons": 100,
        "share": 0.25,
        "finished": 100,
        "unfinished": 50,
        "completion": 2 / 3,
    }
    assert [line["policy"] for line in report["policies"] if line["mostly_one_source"]] == [
        "newcomer"
    ]
    board = next(each for each in report["without_organization"] if each["organization"] == LAB)
    expected = {line.policy: line.score for line in rank(arena[~own], "davidson").policies}
    scores = {line["policy"]: line["score_without"] for line in board["policies"]}
    assert scores == pytest.approx(expected | {"newcomer": None})


def test_row_order_and_sides_do_not_matter(arena):
    let_win(arena, arena.organization == LAB, "policy-4")
    sides = {
        f"{name}_{x}": f"{name}_{y}" for name in ("policy", "progress") for x, y in ("ab", "ba")
    }
    mirrored = arena.rename(columns=sides).replace({"preference": {"A": "B", "B": "A"}})[::-1]
    (one,), (other,) = (audit(table, boards=False).findings for table in (arena, mirrored))
    assert np.log(one.p_value) == pytest.approx(np.log(other.p_value))


@pytest.mark.parametrize(
    ("events", "trials", "rate"), [(4, 8, 0.05), (70, 100, 0.5), (9, 60, 0.02)]
)
def test_the_z_score_follows_the_exact_binomial_tail(events, trials, rate):
    counts = (events, trials * rate, trials)
    z = z_scores(*(np.array([each], dtype=float) for each in counts), 0.0)[0]
    assert binom.sf(events, trials, rate) < norm.sf(z) < binom.sf(events - 1, trials, rate)


ROW = st.fixed_dictionaries(
    {
        "policy_a": st.sampled_from("pq"),
        "policy_b": st.sampled_from("rs"),
        "preference": st.sampled_from(["A", "B", "TIE"]),
        "progress_a": st.sampled_from([0.0, 1.0, None]),
        "progress_b": st.sampled_from([0.0, 0.5, None]),
        "organization": st.sampled_from(["x", "y", "z", None]),
        "evaluator": st.sampled_from(["e", "f", None]),
        "completed_at": st.sampled_from(["2026-01-01", "2026-03-01", None]),
        "status": st.sampled_from(["counted", "counted", "expired", "policy-failed", "trial"]),
    }
)


@given(st.lists(ROW, min_size=1, max_size=10))
def test_tiny_tables_give_plain_json_and_no_accusation(rows):
    report = json.loads(json.dumps(audit(pd.DataFrame(rows)).to_dict(), allow_nan=False))
    assert (report["findings"], report["sessions"]) == ([], len(rows))


def test_an_unknown_method_is_refused(arena):
    with pytest.raises(TableError, match="no method"):
        audit(arena, method="best")


def test_there_is_no_progress_board_without_the_only_lab_that_scores_progress():
    table = {"policy_a": ["x", "x"], "policy_b": ["y", "y"], "preference": ["A", "B"]}
    table |= {"progress_a": [0.5, None], "organization": ["North", "South"]}
    boards = audit(table, method="progress").without_organization
    assert [board["organization"] for board in boards] == ["South"]


def test_a_large_tables_boards_are_approximated_closely(monkeypatch):
    table = exported(Arena(sessions=3000, labs=30, policies=6).draw(seeded()))
    exact = audit(table)
    monkeypatch.setattr(influence, "_MOST_WORK", 0)
    rough = audit(table)
    changes = [
        [line["change"] for board in report.without_organization for line in board["policies"]]
        for report in (exact, rough)
    ]
    assert np.corrcoef(changes)[0, 1] > 0.8 and np.std(np.subtract(*changes)) < 2.5
    assert "one-step" in rough.warnings[-1] and rough.warnings[:-1] == exact.warnings


def test_rows_that_repeat_a_scene_are_no_evidence_against_a_lab():
    rows = read_sessions(exported(Arena(sessions=200).draw(seeded()))).counted()
    replayed = replace(rows, scene=np.arange(len(rows))).select(np.tile(np.arange(len(rows)), 20))
    assert not found(replayed) and found(replace(replayed, scene=None))
