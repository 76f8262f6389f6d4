"""An experiment on the broker and the ranking worker."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import update

from robot_arena.broker.sessions.lifecycle import expire_idle_sessions
from robot_arena.core.clock import now
from robot_arena.core.database.tables.relay import Rollout
from robot_arena.core.database.tables.sessions import Session
from robot_arena.stats import compare
from tests.experiments.lab import Lab

embedded = pytest.mark.parametrize("backend", ["embedded"])


def leave_idle(api, **span):
    with api.runtime.database.write() as db:
        for table in (Session, Rollout):
            db.execute(update(table).values(active_at=now() - timedelta(**span)))
    expire_idle_sessions(api.runtime)


def test_it_drops_the_beaten_names_the_best_and_exports_the_same_result(api, lab, tmp_path):
    played = lab.play()
    sizes = [len(round_["sides"]) for round_ in played]
    assert (sizes[0], sizes[-1]) == (3, 2)
    assert len({tuple(lab.names(round_).values()) for round_ in played}) > 2
    assert len({round_["seed"] for round_ in played}) == len(played)
    ended = lab.get()
    assert (ended["state"], ended["best"], ended["rollouts"]) == ("decided", "oak", sum(sizes))
    assert sum(sizes) < 120 and lab.ask()["state"] == "decided"

    (sheet := tmp_path / "export.csv").write_bytes(
        lab.person.send("GET", f"{lab.path}/export").data
    )
    assert compare(sheet).to_dict() | {"read_as": None} == ended["result"]
    assert api.visitor.get("/leaderboard")["comparisons"] == 0
    assert api.operator.get("/policies")["items"] == api.visitor.get("/arena")["platforms"] == []

    with_ash = [each["number"] for each in played if "ash" in lab.names(each).values()]
    for number in with_ash:
        lab.person.post(f"{lab.path}/rounds/{number}/void", {"reason": "a wrong block"})
    assert lab.person.get(lab.path)["state"] == "waiting"
    reopened = lab.get()
    assert (reopened["state"], reopened["best"]) == ("running", None)
    assert [change["kind"] for change in reopened["changes"]] == ["void"] * len(with_ash)
    assert api.visitor.get("/voids")["items"] == []
    assert reopened["policies_left"] == 3 and lab.ask()["round"]


@embedded
def test_equal_policies_spend_the_budget_and_a_restored_round_pushes_none_out(api):
    lab, equal = Lab(api, names=["oak", "elm"], budget=7), {"oak": 0.5, "elm": 0.5}
    assert len(lab.play(scores=equal)) == 3
    assert lab.get()["state"] == "spent"
    lab.person.post(f"{lab.path}/rounds/1/void", {"reason": "a rehearsal"})
    lab.settle()
    assert len(lab.play(scores=equal)) == 1
    (void,) = api.operator.get("/voids")["items"]
    (note,) = api.operator.post("/dry-runs", {"restore": void["id"]})["notes"]
    assert note.startswith("Round 1 of the experiment “Pick v3” would count")
    api.operator.post(f"/voids/{void['id']}/restoration", {"reason": "it was none"})
    ended = lab.get()
    assert (ended["state"], ended["rollouts"]) == ("spent", 8)
    assert [change["kind"] for change in ended["changes"]] == ["void", "restore"]


@embedded
def test_a_stopped_experiment_keeps_its_result_and_takes_the_round_under_way(lab):
    lab.play(1)
    under_way = lab.ask()["round"]
    lab.person.post(f"{lab.path}/stop", {"reason": "the arm broke"})
    lab.finish(under_way)
    stopped = lab.get()
    assert (stopped["state"], stopped["rollouts"], stopped["best"]) == ("stopped", 6, None)
    assert lab.ask()["round"] is None


@pytest.mark.parametrize("leaving", ["killed", "abandoned", "expired"])
def test_an_unfinished_round_comes_back_with_its_labels_and_scores(api, lab, leaving):
    first = lab.ask()["round"]
    labels, session = lab.names(first), f"/sessions/{first['session_id']}"
    lab.score(first, "A", 0.25)
    lab.person.put(f"{session}/verdict", {"valid": False}, 422)
    leave_idle(api, hours=2 if leaving != "expired" else 30)
    if leaving == "abandoned":
        lab.person.post(f"{session}/abandonment")
    state = lab.person.get(f"{session}/receipt")["state"]
    assert state == {"killed": "open"}.get(leaving, leaving)

    again = lab.ask()["round"]
    assert [again[key] for key in ("session_id", "seed")] == [first["session_id"], first["seed"]]
    assert (again["scored"], lab.names(again)) == (["A"], labels)
    assert again["sides"] != first["sides"]
    assert lab.finish(again)["status"] == "scored"
    means = {row["policy"]: row["mean"] for row in lab.get()["result"]["policies"]}
    assert means[labels["A"]] == 0.25


@embedded
def test_a_rerun_is_recorded_even_if_the_round_had_expired(api, lab):
    round_ = lab.ask()["round"]
    reruns = f"/sessions/{round_['session_id']}/episodes/%s/reruns"
    lab.score(round_, "A", 0.25)
    leave_idle(api, hours=60)
    lab.person.post(reruns % "A", {"attempt": 1, "reason": "bumped"})
    lab.finish(lab.ask()["round"])

    listed = [(each["kind"], each["detail"]) for each in lab.get()["changes"]]
    assert listed == [("rerun", "It had scored 25%.")]
    lab.person.post(reruns % "B", {"attempt": 1, "reason": "too late"}, 409)


def test_another_station_replays_a_round_that_was_left_and_it_counts_once(api, lab):
    other, left = api.account("second"), lab.ask()["round"]
    assert lab.ask(other)["round"]["number"] == 2
    lab.finish(lab.ask(other)["round"], person=other)
    leave_idle(api, hours=1)
    replay = lab.ask(other)["round"]
    assert (replay["number"], replay["task"]) == (1, left["task"])
    lab.finish(replay, person=other)
    lab.finish(left)
    result = lab.get()
    assert (result["rollouts"], [each["kind"] for each in result["changes"]]) == (6, ["replayed"])


@pytest.mark.parametrize("backend", ["servers"])
def test_stations_at_once_share_the_budget_exactly(api):
    lab, equal = Lab(api, names=["oak", "elm"], budget=24), {"oak": 0.5, "elm": 0.5}

    def station(person):
        numbers = []
        while (reply := lab.ask(person))["state"] != "spent":
            if reply["round"]:
                lab.finish(reply["round"], equal, person)
                numbers.append(reply["round"]["number"])
            lab.settle()
        return numbers

    with ThreadPoolExecutor() as pool:
        played = pool.map(station, [api.account(f"station-{n}") for n in range(3)])
        assert sorted(number for numbers in played for number in numbers) == list(range(1, 13))
    assert lab.get()["rollouts"] == 24


@embedded
def test_a_failure_scores_zero_and_reruns_and_corrections_are_listed(lab):
    round_ = lab.ask()["round"]
    label = {name: label for label, name in lab.names(round_).items()}
    session = f"/sessions/{round_['session_id']}"
    lab.relay_saw(round_, label["oak"], failed_at=now())
    lab.score(round_, label["elm"], 0.9)
    lab.person.post(f"{session}/episodes/{label['elm']}/reruns", {"attempt": 1, "reason": "bumped"})
    again = lab.ask()["round"]
    assert (again["scored"], again["attempts"][label["elm"]]) == ([label["oak"]], 2)
    lab.finish(again, note="oak froze")
    lab.person.post(f"{session}/corrections", {"progress": {label["ash"]: 0.8}, "reason": "typo"})

    result = lab.get()
    means = {row["policy"]: row["mean"] for row in result["result"]["policies"]}
    assert means == {"oak": 0, "elm": 0.5, "ash": 0.8}
    listed = [(each["kind"], each["policy"], each["detail"]) for each in result["changes"]]
    assert listed == [
        ("rerun", "elm", "It had scored 90%."),
        ("crash", "oak", ""),
        ("correction", "ash", "From 0% to 80%."),
    ]
    (shown,) = lab.person.get(f"{lab.path}/rounds")["items"]
    assert [episode["policy"] for episode in shown["episodes"]] == ["oak", "elm", "ash"]
    assert [episode["ended"] for episode in shown["episodes"]] == ["crashed", None, None]
    assert (shown["note"], len(shown["cut_episodes"])) == ("oak froze", 1)


def test_rounds_in_which_the_leaders_differed_most_come_first(lab):
    for elm in (0.9, 0.4, 0.7):
        lab.play(1, {"oak": 1, "elm": elm, "ash": 0})
    rounds = lab.person.get(f"{lab.path}/rounds", order="difference")["items"]
    assert [each["number"] for each in rounds] == [2, 3, 1]


@embedded
@pytest.mark.parametrize(
    ("trouble", "cause"), [({"healthy": False}, "not answer"), ({"fingerprint": "b"}, "weights")]
)
def test_a_server_that_is_down_or_has_other_weights_pauses_it(api, trouble, cause):
    entries = [
        {"name": n, "url": f"ws://127.0.0.1:9/{n}", "fingerprint": "a"} for n in ("oak", "elm")
    ]
    lab = Lab(api, policies=entries)
    lab.set_health("elm", **{"fingerprint": "a"} | trouble)
    paused = lab.ask()
    assert (paused["state"], paused["round"]) == ("paused", None)
    assert "elm" not in paused["notice"]
    shown = lab.get()
    assert (shown["state"], shown["paused_for"]) == ("paused", "server")
    assert cause in shown["servers"][1]["problem"]

    lab.set_health("elm", fingerprint="a")
    round_ = lab.ask()["round"]
    lab.set_health("elm", **{"fingerprint": "a"} | trouble)
    paused = lab.ask()
    assert paused["state"] == "paused" and "elm" not in str(paused)
    assert lab.get()["servers"] is None
    lab.set_health("elm", fingerprint="a")
    assert lab.ask()["round"]["session_id"] == round_["session_id"]
    assert lab.get()["state"] == "running"
