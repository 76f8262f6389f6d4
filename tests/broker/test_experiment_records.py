"""What an experiment records, and how it is filtered, exported and followed as a series."""

import csv
import io

import pytest

from robot_arena.stats import compare
from tests.experiments.lab import Lab, request

pytestmark = pytest.mark.parametrize("backend", ["embedded"])

SCENES = {"position": ["P10", "P2"], "object": ["cup", 'a "b"=c']}


def exported(lab, kind):
    reply = lab.person.send("GET", f"{lab.path}/export?format={kind}")
    assert reply.status_code == 200, reply.text
    return reply.data


def assert_compare_agrees(lab, folder):
    result = lab.get()["result"]
    for kind in ("csv", "parquet"):
        (file := folder / f"export.{kind}").write_bytes(exported(lab, kind))
        assert compare(file).to_dict() | {"read_as": None} == result, kind


@pytest.fixture
def scenes(api):
    """Four rounds, in which elm drops the cup and has no other trouble."""
    lab = Lab(api, names=["oak", "elm"], tasks=[{"instruction": "lift", "scenes": SCENES}], seed=3)
    for _ in range(4):
        round_ = lab.ask()["round"]
        for label, name in lab.names(round_).items():
            if (name, round_["conditions"]["object"]) == ("elm", "cup"):
                lab.score(round_, label, 0, failure="dropped it", note="=A1, ask a@example.org")
            else:
                lab.score(round_, label, 1, seconds=4.5, steps=45, ended="success")
        lab.person.put(f"/sessions/{round_['session_id']}/verdict", {})
        lab.settle()
    return lab


def test_rounds_are_filtered_by_task_condition_policy_and_outcome(scenes):
    def found(**query):
        rounds = scenes.person.get(f"{scenes.path}/rounds", **query)["items"]
        return sorted(tuple(each["conditions"].values()) for each in rounds)

    cups = [("P10", "cup"), ("P2", "cup")]
    assert scenes.get()["conditions"]["position"] == ["P2", "P10"]
    assert len(set(found(task="lift"))) == 4 and found(task="other") == []
    assert found(condition="object=cup") == found(outcome="failure") == cups
    assert found(condition=["position=P2", 'object=a "b"=c']) == [("P2", 'a "b"=c')]
    assert found(policy="elm", failure="dropped it") == cups
    assert found(policy="oak", outcome="failure") == found(outcome="crashed") == []


def test_the_export_has_everything_recorded_and_gives_the_same_answer(scenes, tmp_path):
    rows = list(csv.DictReader(io.StringIO(exported(scenes, "csv").decode())))
    dropped = next(row for row in rows if row["failure"])
    assert (dropped["condition.object"], dropped["note"]) == ("cup", "'=A1, ask [address withheld]")
    assert {row["seconds"] for row in rows} == {"4.5", ""}
    assert all(row["seed"] and row["reported_at"] and row["session_id"] for row in rows)
    assert_compare_agrees(scenes, tmp_path)

    assert b"oak" in exported(scenes, "md") and rb"\begin" in exported(scenes, "tex")
    assert exported(scenes, "png").startswith(b"\x89PNG")
    assert b'"provenance"' in exported(scenes, "json")
    scenes.person.get(f"{scenes.path}/export", 422, format="xlsx")


def test_the_same_seed_gives_a_later_experiment_the_same_scenes(api, scenes):
    later = Lab(api, scenes.person, **scenes.request | {"name": "Later"})
    later.play(4)
    first, second = (
        [
            (each["conditions"], each["seed"])
            for each in lab.person.get(f"{lab.path}/rounds")["items"]
        ]
        for lab in (scenes, later)
    )
    assert first == second


@pytest.mark.parametrize("how", ["void", "correct"])
def test_losses_that_are_undone_after_the_names_were_seen_prove_nothing(api, how, tmp_path):
    lab = Lab(api, names=["oak", "elm"], tasks=[{"instruction": "lift"}], budget=60)
    for _ in range(14):
        lab.play(1, {"oak": 1, "elm": 0})
        (lost,) = lab.play(1, {"oak": 0, "elm": 1})
        if how == "void":
            lab.person.post(f"{lab.path}/rounds/{lost['number']}/void", {"reason": "unlucky"})
        else:
            scores = {label: int(name == "oak") for label, name in lab.names(lost).items()}
            body = {"progress": scores, "reason": "surely"}
            lab.person.post(f"/sessions/{lost['session_id']}/corrections", body)
        lab.settle()
    shown = lab.get()
    assert shown["best"] is None and "after the names could be seen" in shown["summary"]
    assert {(c["by"], c["after_names"]) for c in shown["changes"]} == {(lab.person.email, True)}
    assert_compare_agrees(lab, tmp_path)
    voided_by = lab.person.get(f"/sessions/{lost['session_id']}")["voided_by"]
    assert voided_by == ("member" if how == "void" else None)


def test_a_void_that_was_in_force_before_a_round_casts_no_doubt(api):
    lab, other = Lab(api, names=["oak", "elm"]), api.account("second")
    api.operator.post("/voids", {"evaluator": other.email, "reason": "untrained"})
    lab.finish(lab.ask(other)["round"], {"oak": 0, "elm": 1}, other)
    lab.play(1)
    shown = lab.get()
    assert [(c["by"], c["after_names"]) for c in shown["changes"]] == [("operator", False)]
    assert "names could be seen" not in str(shown["result"])


def test_a_goal_is_refused_without_what_it_needs_and_cannot_change(api):
    lab = Lab(api, goal="no_worse", baseline="oak", margin=0.1)
    lab.play(1)
    assert "goal" in str(lab.person.post("/experiments", lab.request | {"goal": "best"}, 409))
    for goal, lacking in (("beats_baseline", "baseline"), ("at_least", "threshold")):
        assert lacking in str(lab.person.post("/experiments", request(name="x", goal=goal), 422))


def test_a_page_of_tasks_keeps_the_reply_small(api):
    lab = Lab(api, tasks=[{"instruction": f"task {number}"} for number in range(120)])
    lab.play(6)
    pages = [lab.person.get(lab.path, task_page=number) for number in (1, 2, 3)]
    assert [(len(each["tasks"]), each["task_count"]) for each in pages][1:] == [
        (50, 120),
        (20, 120),
    ]
    assert sum(len(each["result"]["tasks"]) for each in pages) == len(lab.get()["result"]["tasks"])


def test_a_series_keeps_its_champion_until_one_is_shown_to_beat_it(api):
    person = api.account("north")
    person.get("/series/nightly", 404)

    def challenge(number, champion, scores):
        entries = [{"name": name, "source": {"folder": f"/runs/{name}"}} for name in scores]
        design = {"series": "nightly", "goal": "beats_baseline", "baseline": champion, "budget": 40}
        name = f"nightly-{number}"
        Lab(api, person, name=name, manual=True, policies=entries, **design).play(scores=scores)
        return person.get("/series/nightly")

    assert not challenge(1, "oak", {"oak": 1, "elm": 0})["champion"]["proved"]
    series = challenge(2, "oak", {"oak": 0, "ash": 1})
    champion = series["champion"]
    assert (champion["source"], champion["proved"]) == ({"folder": "/runs/ash"}, True)
    assert [each["promoted"] for each in series["challenges"]] == [None, "ash"]
    trend = [
        {r["policy"]: r["mean"] for r in each["rates"]}["oak"] for each in series["challenges"]
    ]
    assert trend == [1, 0]
    api.visitor.get("/series/nightly", 404)
