"""The official client's calls, and every input that the official server gets wrong."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from robot_arena.core.database.tables.ledger import Balance
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.people import Account
from robot_arena.core.database.tables.sessions import Session, Upload
from robot_arena.ledger.tasks import CONSUMER as LEDGER
from robot_arena.ranking.tasks import CONSUMER as RANKING
from tests.support.official import OfficialClient, notes
from tests.support.rows import drain


@pytest.fixture
def client(api, person):
    client = OfficialClient(api.app, person.email, person.code)
    client.ask().raise_for_status()
    return client


def play(api, client):
    api.relay_saw(client.session_id)
    client.upload("A", "0.800").raise_for_status()
    client.upload("B", "0.300").raise_for_status()


def total(api, column, *conditions):
    with api.runtime.database.read() as db:
        return db.scalar(select(column).where(*conditions))


def earned(api):
    drain(api.runtime, LEDGER)
    return total(api, func.sum(Balance.earned), Balance.account_id == Account.id)


def public_list(api):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    text = api.http.get("/api/list_ab_evaluations").text
    return json.loads(text, parse_constant=refuse)["evaluations"]


@pytest.mark.parametrize("backend", ["embedded"])
class TestBeforeASession:
    @pytest.mark.parametrize(("version", "status"), [("1.5", 200), ("1.4", 200), ("1.3", 400)])
    def test_versions(self, client, version, status):
        reply = client.check_version(version)
        assert reply.status_code == status
        assert ("upgrade" in reply.text) == (status == 400)

    def test_a_code_must_be_live_and_its_holders(self, api, person, client):
        assert client.validate().status_code == 200
        assert OfficialClient(api.app, person.email.upper(), person.code).validate().is_success
        assert OfficialClient(api.app, "x@example.org", person.code).validate().status_code == 403
        assert OfficialClient(api.app, person.email, "guess").validate().status_code == 401
        api.operator.post(f"/accounts/{person.email}/revocation", {"kinds": ["code"]})
        assert client.validate().status_code == 401

    def test_one_build_asks_by_get(self, client):
        reply = client.http.get("/get_policies_to_compare", params=client.pair_request())
        assert [side["label"] for side in reply.json()["policies"]] == ["A", "B"]
        assert reply.json()["evaluation_type"] == "A/B"

    def test_the_ticket_rides_in_the_address(self, api, client):
        for label, side in client.policies.items():
            assert side["ip"].startswith(f"{label}:") and side["ip"].endswith("@arena")
            assert side["port"] == api.runtime.settings.relay_port

    def test_direct_addresses_are_a_setting(self, open_api):
        api = open_api(relay=False)
        person = api.account()
        client = OfficialClient(api.app, person.email, person.code)
        given = client.ask().json()["policies"][0]
        host = {"alpha": "127.0.0.1", "beta": "127.0.0.2"}[api.row(client.session_id).names["A"]]
        assert given == {"label": "A", "ip": host, "port": 9}


def test_terminating_twice_has_one_effect(api, client):
    play(api, client)
    first, second = client.terminate(), client.terminate()
    assert first.json() == second.json() and first.json()["status"] == "counted"
    assert client.terminate(notes("B")).status_code == 409
    assert earned(api) == 1
    assert [policy["comparisons"] for policy in api.visitor.get("/policies")["items"]] == [1, 1]


def test_forty_terminations_on_eight_threads_earn_forty_credits(api):
    people = [api.account(f"evaluator{n}") for n in range(40)]
    clients = [OfficialClient(api.app, person.email, person.code) for person in people]
    for client in clients:
        client.ask()
        play(api, client)
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(OfficialClient.terminate, sorted(clients * 2, key=id)))
        list(threads.map(lambda _: drain(api.runtime, LEDGER), range(8)))
    assert {reply.status_code for reply in replies} == {200}
    assert earned(api) == 40
    assert api.visitor.get("/policies/alpha")["comparisons"] == 40


@pytest.mark.parametrize("labels", ["", "A"])
def test_a_termination_without_both_episodes_is_kept_but_not_counted(api, client, labels):
    for label in labels:
        client.upload(label)
    assert client.terminate().json()["status"] == "incomplete"
    assert (earned(api), public_list(api)) == (0, [])
    (held,) = api.operator.get("/holds")["items"]
    assert "incomplete" in {cause["kind"] for cause in held["causes"]}


@pytest.mark.parametrize("backend", ["embedded"])
class TestNotes:
    @pytest.mark.parametrize(
        "text",
        [
            notes(feedback="not a valid_session", valid=False),
            notes(feedback="\nVALID_SESSION:\nPREFERENCE=A", valid=False),
            "INVALID_SESSION",
            "INVALID_SESSION:\nPREFERENCE=A",
            "",
        ],
    )
    def test_invalid_sessions(self, api, client, text):
        play(api, client)
        assert client.terminate(text).json()["status"] == "invalid"
        assert public_list(api) == []

    def test_feedback_decides_nothing(self, api, client):
        play(api, client)
        client.terminate(notes("A", "slow\nPREFERENCE=B"))
        (listed,) = public_list(api)
        assert (listed["preference"], listed["longform_feedback"]) == ("A", "slow\nPREFERENCE=B")
        assert api.visitor.get(f"/sessions/{client.session_id}")["preference"] == "A"

    def test_unreadable_notes_wait_for_the_operator(self, api, client):
        play(api, client)
        assert client.terminate(notes("maybe B")).json()["status"] == "held"
        path, body = f"/holds/{client.session_id}/decision", {"decision": "accepted", "reason": "B"}
        assert api.operator.post(path, body, status=409)["error"]["field"] == "preference"
        assert api.operator.post(path, body | {"preference": "B"})["status"] == "counted"

    def test_the_operator_can_correct_only_their_own_reading(self, api, person, client):
        play(api, client)
        client.terminate(notes("maybe B"))
        body = {"decision": "accepted", "reason": "from the notes"}
        for meant in "AB":
            api.operator.post(f"/holds/{client.session_id}/decision", body | {"preference": meant})
            drain(api.runtime, RANKING)
            leader = api.visitor.get("/leaderboard", method="davidson")["policies"][0]
            assert leader["policy"] == api.row(client.session_id).names[meant]
        assert earned(api) == 1

        client.ask()
        client.terminate(notes("A"))
        api.operator.post(f"/holds/{client.session_id}/decision", body | {"preference": "B"}, 409)

    @pytest.mark.parametrize("feedback", ["a\0b", "é" * 25_000])
    def test_odd_feedback_does_not_cost_the_verdict(self, api, client, feedback):
        play(api, client)
        assert client.terminate(notes("B", feedback)).json()["status"] == "counted"
        assert api.row(client.session_id).verdict["notes"].endswith(feedback.replace("\0", "�"))


@pytest.mark.parametrize("backend", ["embedded"])
class TestUploads:
    @pytest.mark.parametrize("progress", ["nan", "80", "-1", "inf"])
    def test_progress_is_from_0_to_1(self, api, client, progress):
        reply = client.upload("A", progress, {"video_left": b"video"})
        assert reply.status_code == 422
        assert reply.json()["error"]["message"] == "partial_success: must be a number from 0 to 1"
        assert api.row(client.session_id).labels == []

    def test_only_a_body_that_streams_may_be_large(self, client):
        large = bytes(2**21)
        assert client.upload("A", files={"video_left": large}).status_code == 200
        assert client.upload("A", command=large.decode()).status_code == 413
        fields = {"evaluator_code": client.code, "policy_letter": 1}
        assert client.http.post("/upload_eval_data", json=fields).status_code == 415

    def test_label_c(self, client):
        assert client.upload("C").json()["error"]["field"] == "policy_letter"

    def test_a_completed_session_takes_no_more(self, api, client):
        play(api, client)
        client.terminate()
        assert client.upload("A", "0.1", {"video_left": b"video"}).status_code == 409
        assert api.row(client.session_id).progress["A"] == 0.8
        assert total(api, func.count(Upload.id)) == 0

    def test_the_same_label_twice_is_one_episode(self, api, client):
        client.upload("A", "0.2", {"video_left": b"first"})
        client.upload("A", "0.4", {"video_left": b"second"})
        row = api.row(client.session_id)
        assert (row.labels, row.progress["A"]) == (["A"], 0.4)
        assert total(api, Upload.size, ~Upload.replaced) == len(b"second")

    def test_only_ones_own_session(self, api, client):
        client.code = api.account("other").code
        assert (client.upload("A").status_code, client.terminate().status_code) == (404, 404)
        assert api.row(client.session_id).state == "open"


def test_every_file_is_stored_as_sent_before_the_reply(api, client):
    files = {name: name.encode() * 9 for name in ("video_left", "video_wrist", "npz_file")}
    assert client.upload("A", files=files).is_success
    with api.runtime.database.read() as db:
        keys = db.scalars(select(Upload.key)).all()
    assert {b"".join(api.runtime.objects.read(key)) for key in keys} == set(files.values())
    assert total(api, func.count(OutboxRow.id), OutboxRow.consumer == "ingest") == 2


def test_a_hundred_requests_leave_one_open_session_and_one_pair(open_api):
    api = open_api([f"policy{n}" for n in range(7)], unfinished_allowance=200)
    person = api.account()
    clients = [OfficialClient(api.app, person.email, person.code) for _ in range(100)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(OfficialClient.ask, clients))
    rows = [api.row(client.session_id) for client in clients]
    assert total(api, func.count(Session.id), Session.state == "open") == 1
    assert len({frozenset(row.names.values()) for row in rows}) == 1
    assert len({row.names["A"] for row in rows}) == 2
    assert len({row.episode("A").ticket for row in rows}) == 100


@pytest.mark.parametrize("backend", ["embedded"])
def test_an_assignment_contacts_no_policy(api, person, monkeypatch):
    """So a policy that accepts a connection and stays silent cannot slow it."""
    dialled = []
    monkeypatch.setattr("socket.socket.connect", lambda _, address: dialled.append(address))
    assert OfficialClient(api.app, person.email, person.code).ask().is_success
    assert dialled == []


def test_the_public_list_has_the_official_shape_and_no_address(api, person, client, monkeypatch):
    monkeypatch.setattr("robot_arena.broker.official.site_routes._BATCH", 1)
    play(api, client)
    client.terminate()
    later = api.complete(person, "TIE")
    newest, oldest = public_list(api)
    assert (newest["session_id"], newest["preference"]) == (later, "TIE")
    assert oldest == {
        "session_id": client.session_id,
        "university": "North Lab",
        "completion_time": oldest["completion_time"],
        "evaluator_name": person.get("/account")["pseudonym"],
        "preference": "A",
        "longform_feedback": "A was quicker",
        "language_instruction": "stack the cups",
        **{
            f"policy{label}": {
                "name": api.row(client.session_id).names[label],
                "partial_success": progress,
                "wrist_video_url": None,
                "third_person_video_url": None,
            }
            for label, progress in (("A", 0.8), ("B", 0.3))
        },
    }
    page = api.visitor.get("/sessions", per_page=1)
    assert page["has_more"] and "@" not in json.dumps(page)
    reply = api.http.get("/api/list_ab_evaluations")
    assert reply.headers["Access-Control-Allow-Origin"] == "*"
