from datetime import timedelta

import pytest
from sqlalchemy import update

from robot_arena.broker.sessions.lifecycle import expire_idle_sessions
from robot_arena.broker.tasks import CONSUMER as BROKER
from robot_arena.core.clock import now
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.events.kinds import RolloutFailed
from robot_arena.core.events.outbox import announce
from robot_arena.wire import droid
from tests.support.rows import drain

MANY = [f"policy{n}" for n in range(12)]


def age(api, **period):
    past = now() - timedelta(**period)
    with api.runtime.database.write() as db:
        db.execute(update(Session).values(active_at=past, created_at=past))
    expire_idle_sessions(api.runtime)


def fail(api, session_id, label, observed):
    api.relay_saw(session_id, label, failed_at=now(), observed=observed, error="Traceback: oom")
    with api.runtime.database.write() as db:
        announce(db, RolloutFailed(api.row(session_id).id, label))


def pair(api, session_id):
    return set(api.row(session_id).names.values())


def test_a_session_from_task_to_verdict(api, person):
    session_id = api.complete(person, "B", "B was gentler")
    shown = api.visitor.get(f"/sessions/{session_id}")
    assert (shown["status"], shown["preference"]) == ("counted", "B")
    assert (shown["progress_a"], shown["progress_b"]) == (0.8, 0.3)
    assert {shown["policy_a"], shown["policy_b"]} == {"alpha", "beta"}


def test_a_session_expires_after_thirty_idle_minutes(api, person):
    session_id = api.start(person)
    age(api, minutes=29)
    assert api.row(session_id).state == "open"
    api.relay_saw(session_id, "A", active_at=now())
    age(api, minutes=31)
    assert api.row(session_id).state == "open"
    api.relay_saw(session_id, "A", active_at=now() - timedelta(minutes=31))
    age(api, minutes=31)
    assert api.row(session_id).status == "expired"


def test_results_after_expiry_are_kept_for_the_operator(api, person):
    session_id = api.start(person)
    age(api, hours=1)
    api.play(person, session_id)
    receipt = person.put(f"/sessions/{session_id}/verdict", {"preference": "B"})
    assert receipt["status"] == "held" and "already expired" in receipt["notice"]
    api.visitor.get(f"/sessions/{session_id}", status=404)
    api.operator.post(f"/holds/{session_id}/decision", {"decision": "accepted", "reason": "outage"})
    assert api.visitor.get(f"/sessions/{session_id}")["preference"] == "B"


@pytest.mark.parametrize("backend", ["embedded"])
class TestAskingAgain:
    @pytest.mark.parametrize("ending", ["restarted", "abandoned", "expired"])
    def test_keeps_the_pair_and_its_secret(self, open_api, ending):
        api = open_api(MANY)
        person = api.account()
        ids = [api.start(person)]
        for n in range(4):
            if ending == "abandoned":
                person.post(f"/sessions/{ids[-1]}/abandonment")
            elif ending == "expired":
                age(api, hours=1)
            ids.append(api.start(person, instruction=f"task {n}"))
        assert all(pair(api, other) == pair(api, ids[0]) for other in ids)
        assert api.row(ids[-1]).instruction == "task 3"
        own = person.get("/sessions", mine=True, status="any")["items"]
        assert [(row["status"], row["policy_a"]) for row in own] == [(ending, None)] * 4
        name = min(pair(api, ids[0]))
        assert person.get("/sessions", mine=True, status="any", policy=name)["items"] == []
        assert len(api.operator.get("/sessions", status=ending, policy=name)["items"]) == 4

    @pytest.mark.parametrize("verdict", [{"valid": False}, {"preference": "A"}])
    @pytest.mark.parametrize("ran", ["", "A"])
    def test_after_a_verdict_without_both_rollouts_keeps_the_pair(self, open_api, verdict, ran):
        api = open_api(MANY)
        person = api.account()
        api.relay_saw(first := api.start(person), ran)
        for label in "AB":
            person.put(f"/sessions/{first}/episodes/{label}", {"progress": 0})
        person.put(f"/sessions/{first}/verdict", verdict)
        assert person.get(f"/sessions/{first}")["policy_a"] is None
        api.play(person, second := api.start(person))
        assert pair(api, second) == pair(api, first)
        person.put(f"/sessions/{second}/verdict", {"valid": False})
        assert person.get(f"/sessions/{second}")["policy_a"] in pair(api, first)

    def test_under_another_platform_does_not_shake_the_pair_off(self, open_api):
        api = open_api(MANY)
        for name in ("left", "right"):
            api.policy(name, platform="aloha", baseline=True)
        person = api.account()
        first = api.start(person)
        assert pair(api, api.start(person, platform="ALOHA")) == {"left", "right"}
        assert pair(api, api.start(person)) == pair(api, first)

    @pytest.mark.parametrize(
        "fewer", [{"external_cameras": 1}, {"wrist_camera": False}, {"stereo_cameras": False}]
    )
    def test_with_fewer_cameras_redraws_only_once_the_operator_records_them(self, api, fewer):
        person = api.account()
        api.set_health("alpha", needs=" ".join(droid.IMAGES))
        api.start(person)
        api.policy("blind", baseline=True)
        api.set_health("beta", needs="")
        error = person.post("/sessions", {"instruction": "x", "station": fewer}, 409)["error"]
        assert (error["code"], error["field"]) == ("no_pair", "station")
        assert pair(api, api.start(person)) == {"alpha", "beta"}
        api.operator.call("PATCH", f"/accounts/{person.email}", {"station": fewer})
        assert pair(api, api.start(person, station=fewer)) == {"beta", "blind"}

    def test_redraws_when_a_policy_has_gone(self, open_api):
        api = open_api(MANY)
        person = api.account()
        gone = min(pair(api, api.start(person)))
        api.operator.post(f"/policies/{gone}/pause")
        assert gone not in pair(api, api.start(person))

    def test_with_no_pair_leaves_the_open_session_open(self, api, person):
        session_id = api.start(person)
        api.set_health("alpha", healthy=False)
        assert person.post("/sessions", {"instruction": "x"}, 409)["error"]["code"] == "no_pair"
        assert api.row(session_id).state == "open"

    def test_too_often_brings_a_growing_wait(self, open_api):
        api = open_api(unfinished_allowance=3)
        person = api.account()
        for _ in range(4):
            api.start(person)
        waits = []
        for _ in range(3):
            reply = person.send("POST", "/sessions", {"instruction": "again"})
            assert reply.status_code == 429 and "were restarted" in reply.json["error"]["message"]
            waits.append(int(reply.headers["Retry-After"]))
            age(api, minutes=10)
            api.start(person)
        assert waits[0] <= 16 and waits[0] < waits[1] < waits[2]

    def test_a_lab_that_finishes_only_half_never_waits(self, open_api):
        api = open_api(unfinished_allowance=3)
        person = api.account()
        for _ in range(10):
            api.start(person)
            api.complete(person)
        assert len(api.visitor.get("/sessions")["items"]) == 10


@pytest.mark.parametrize("backend", ["embedded"])
class TestVerdicts:
    def test_needs_both_episodes_and_a_preference(self, api, person):
        path = f"/sessions/{(session_id := api.start(person))}/verdict"
        assert "A and B" in person.put(path, {"preference": "A"}, 409)["error"]["message"]
        api.play(person, session_id)
        assert person.put(path, {"feedback": "?"}, 422)["error"]["field"] == "preference"
        assert person.put(path, {"preference": "A"})["status"] == "counted"
        assert person.put(path, {"preference": "A"})["status"] == "counted"
        person.put(path, {"preference": "TIE"}, 409)

    def test_another_evaluator_can_touch_nothing(self, api, person):
        base, other = f"/sessions/{api.start(person)}", api.account("other")
        other.get(f"{base}/receipt", 404)
        other.put(f"{base}/episodes/A", {"progress": 1}, 404)
        other.put(f"{base}/episodes/A/files/left", status=404, data=b"x")
        other.post(f"{base}/episodes/A/files/left/target", {"size": 1}, 404)
        other.put(f"{base}/verdict", {"valid": False}, 404)
        other.post(f"{base}/abandonment", status=404)
        assert person.get(f"{base}/receipt")["state"] == "open"


class TestAFailedPolicy:
    def test_forfeits_once_it_has_seen_the_scene(self, api, person):
        fail(api, session_id := api.start(person), "B", observed=True)
        drain(api.runtime, BROKER)
        row = api.row(session_id)
        assert (row.state, row.status) == ("policy-failed", "counted")
        assert (row.preference, row.progress["B"]) == ("A", 0)
        assert api.visitor.get(f"/policies/{row.names['B']}/reliability")["failure_rate"] == 1
        assert "Traceback" not in str(person.get(f"/sessions/{session_id}/receipt"))

    @pytest.mark.parametrize("backend", ["embedded"])
    def test_cannot_be_saved_by_a_quick_verdict_or_restart(self, api, person):
        api.play(person, first := api.start(person))
        fail(api, first, "A", observed=True)
        person.put(f"/sessions/{first}/verdict", {"preference": "A"})
        fail(api, second := api.start(person), "A", observed=True)
        api.start(person)
        for row in map(api.row, (first, second)):
            assert (row.status, row.preference, row.progress["A"]) == ("counted", "B", 0)

    @pytest.mark.parametrize("backend", ["embedded"])
    def test_that_saw_nothing_costs_nobody(self, open_api):
        api = open_api(unfinished_allowance=0)
        person = api.account()
        for _ in range(3):
            fail(api, session_id := api.start(person), "A", observed=False)
            drain(api.runtime, BROKER)
            assert api.row(session_id).status == "policy-failed"
