import io

import pytest
from sqlalchemy import func, select

from robot_arena.core.database.tables.sessions import Session, Upload
from robot_arena.core.objects.store import StoreUnavailable
from tests.support.api import Caller

pytestmark = pytest.mark.parametrize("backend", ["embedded"])


def count(api, table):
    with api.runtime.database.read() as db:
        return db.scalar(select(func.count(table.id)))


@pytest.fixture
def file_path(api, person):
    api.play(person, session_id := api.start(person))
    return f"/sessions/{session_id}/episodes/A/files/left"


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("{}", 422, "instruction: is required"),
        ('{"instruction": "  "}', 422, "instruction: must not be empty"),
        ('{"instruction": "%s"}' % ("x" * 2001), 422, "at most 2000"),
        ('{"instruction": "a\\u0000"}', 422, "instruction: must not contain a NUL"),
        ('{"instruction": "\\ud800"}', 400, "not JSON"),
        ('{"instruction": "x", "platfrom": "y"}', 422, "platfrom: is not a known key"),
        ('{"instruction": "x", "station": {"external_cameras": 3}}', 422, "external_cameras"),
        ("[]", 422, ""),
        ("{", 400, "not JSON"),
        ("[" * 100_000, 400, "not JSON"),
        (" " * 2**21, 413, "may hold 1048576 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_names_its_cause_and_changes_nothing(api, person, body, status, words):
    reply = person.call("POST", "/sessions", None, status, data=body, mimetype="application/json")
    assert words in reply["error"]["message"] and reply["error"]["code"]
    assert count(api, Session) == 0


@pytest.mark.parametrize(
    "path", ["/nowhere", "/sessions/%00", "/media/99999999999999999999999/video", "/policies/none"]
)
def test_unknown_things_have_the_same_error_shape(api, path):
    assert set(api.visitor.get(path, 404)["error"]) == {"code", "message", "field"}


def test_an_upload_past_the_limit_is_refused_unread(open_api):
    api = open_api(max_upload_bytes=1000)
    api.play(person := api.account(), session_id := api.start(person))
    path, body = f"/sessions/{session_id}/episodes/A/files/left", io.BytesIO(bytes(1001))
    person.put(path, status=413, input_stream=body)
    person.post(f"{path}/target", {"size": 1001}, 413)
    assert (body.tell(), count(api, Upload)) == (0, 0)
    person.put(path, data=bytes(1000))


def test_an_upload_that_stops_short_is_not_recorded(api, person, file_path):
    person.put(file_path, status=400, data=bytes(10), environ_overrides={"CONTENT_LENGTH": "99"})
    assert count(api, Upload) == 0


def test_an_upload_is_not_acknowledged_unless_stored(api, person, file_path, monkeypatch):
    def full(*_):
        raise StoreUnavailable("no space")

    monkeypatch.setattr(api.runtime.objects, "put", full)
    reply = person.send("PUT", file_path, data=b"video")
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "3")
    assert count(api, Upload) == 0


def test_request_rates_are_limited_for_each_caller(open_api):
    api = open_api(requests_per_minute=10)
    person = api.account()
    assert [person.send("GET", "/arena").status_code for _ in range(11)] == [200] * 10 + [429]
    api.visitor.get("/arena")


def test_guessing_is_limited_but_locks_nobody_out(open_api):
    api = open_api(failed_sign_ins_per_minute=3)
    codes = [Caller(api.app, f"guess{n}").send("GET", "/account").status_code for n in range(4)]
    assert codes == [401, 401, 401, 429]
    api.operator.get("/account")


def test_reads_are_conditional(api):
    first = api.visitor.send("GET", "/policies")
    again = {"headers": {"If-None-Match": first.headers["ETag"]}}
    assert api.visitor.send("GET", "/policies", **again).status_code == 304
    api.policy("gamma")
    assert api.visitor.send("GET", "/policies", **again).status_code == 200
