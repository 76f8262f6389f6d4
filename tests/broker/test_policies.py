import pytest
from sqlalchemy import select

from robot_arena.broker.tasks import CONSUMER as BROKER
from robot_arena.core.database.tables.policies import Policy
from robot_arena.core.events.kinds import PolicyChecked
from robot_arena.core.events.outbox import announce
from tests.support import rows
from tests.support.rows import drain

pytestmark = pytest.mark.parametrize("backend", ["embedded"])

NEW = {"name": "lab/new one", "url": "wss://127.0.0.1:9/serve", "authorization": "Api-Key s3cret"}
PATH = "/policies/lab/new one"


@pytest.fixture
def owner(api):
    owner = api.account("owner", "South Lab")
    assert owner.post("/policies", NEW)["status"] == "submitted"
    return owner


def checked(api, name=NEW["name"], after_failure=False, **health):
    api.set_health(name, **health)
    with api.runtime.database.write() as db:
        policy_id = db.scalar(select(Policy.id).filter_by(name=name))
        announce(db, PolicyChecked(policy_id, after_failure))
    drain(api.runtime, BROKER)
    return api.visitor.get(f"/policies/{name}")["status"]


def last_action(api):
    return api.operator.get("/operator-log")["items"][0]["action"]


def test_admission_by_check_trial_and_approval(api, owner, person):
    trained = api.account("trained", trained=True)
    assert checked(api, format_ok=False) == "submitted"
    trained.post("/sessions", {"instruction": "x", "trial": True}, 409)
    assert checked(api) == "checked"
    person.post("/sessions", {"instruction": "x", "trial": True}, 403)

    trial = api.row(api.complete(trained, trial=True))
    assert (trial.status, trial.payer_id) == ("trial", None)
    assert NEW["name"] in trial.names.values()
    assert api.visitor.get("/sessions")["items"] == []
    assert (owner.get(PATH)["status"], owner.get(PATH)["comparisons"]) == ("trialled", 0)

    owner.post(f"{PATH}/approve", status=403)
    assert api.operator.post(f"{PATH}/approve")["in_pool"]
    assert last_action(api) == "policy.approve"


def test_an_invalid_trial_does_not_pass(api, owner):
    checked(api)
    trained = api.account("trained", trained=True)
    trained.put(f"/sessions/{api.start(trained, trial=True)}/verdict", {"valid": False})
    assert owner.get(PATH)["status"] == "checked"


def test_approving_without_a_trial_is_recorded_and_waives_no_check(api, owner):
    assert not api.operator.post(f"{PATH}/approve")["in_pool"]
    assert last_action(api) == "policy.approve-without-trial"
    checked(api)
    assert owner.get(PATH)["in_pool"]


def test_a_new_address_needs_a_new_check(api, owner):
    api.operator.post(f"{PATH}/approve")
    checked(api)
    assert owner.call("PATCH", PATH, {"description": "faster"})["in_pool"]
    assert not owner.call("PATCH", PATH, {"url": "ws://127.0.0.1:10"})["in_pool"]


def test_an_imported_policy_that_is_given_a_server_keeps_what_is_known_of_it(api, person):
    with api.runtime.database.write() as db:
        rows.policy(db, NEW["name"], status="inactive", open_source=True)
    person.post("/policies", NEW, 409)
    refusal = api.operator.post("/policies", NEW | {"platform": "ALOHA"}, 409)
    assert refusal["error"]["field"] == "platform"

    policy = api.operator.post("/policies", NEW)
    assert (policy["status"], policy["open_source"]) == ("submitted", True)


def test_only_a_failed_check_after_a_failure_pauses(api):
    assert checked(api, "alpha", healthy=False) == "approved"
    assert checked(api, "alpha", after_failure=True) == "approved"
    assert checked(api, "alpha", after_failure=True, healthy=False) == "paused"


def test_an_owner_cannot_undo_the_operators_pause(api, owner):
    api.operator.post(f"{PATH}/approve")
    owner.post(f"{PATH}/pause")
    assert owner.post(f"{PATH}/resume")["status"] == "approved"
    api.operator.post(f"{PATH}/pause", {"reason": "unsafe"})
    owner.post(f"{PATH}/pause")
    owner.post(f"{PATH}/resume", status=403)
    assert owner.post(f"{PATH}/retire")["status"] == "retired"
    api.operator.post(f"{PATH}/approve", status=409)


def test_the_address_is_for_the_owner_and_the_token_for_nobody(api, owner, person):
    assert person.get(PATH)["server"] is None and api.visitor.get(PATH)["server"] is None
    assert owner.get(PATH)["server"]["url"] == NEW["url"]
    shown = [owner.get(PATH), api.operator.get("/policies"), api.operator.get("/operator-log")]
    assert "s3cret" not in str(shown)
    person.call("PATCH", PATH, {"url": "ws://127.0.0.1:10"}, 403)
    person.get(f"{PATH}/failures", 403)


@pytest.mark.parametrize(
    ("change", "status", "field"),
    [
        ({"name": "ALPHA"}, 409, "name"),
        ({"name": "alpha."}, 409, "name"),
        ({"name": "\N{FULLWIDTH LATIN SMALL LETTER A}lpha"}, 409, "name"),
        ({"name": "../x"}, 422, "name"),
        ({"name": "alpha/report"}, 422, "name"),
        ({"name": "two\nlines"}, 422, "name"),
        ({"url": "http://127.0.0.1:9"}, 422, "url"),
        ({"url": "ws://user:word@127.0.0.1:9"}, 422, "url"),
        ({"url": "ws://127.0.0.1:99999"}, 422, "url"),
        ({"authorization": "a\r\nHost: x"}, 422, "authorization"),
        ({"baseline": True}, 403, "baseline"),
        ({"owner": "operator@localhost"}, 403, "owner"),
        ({"openpi_config": {}}, 422, "openpi_config"),
        ({"openpi_config": {"action_space": "joint_velocity", "wrist": 0}}, 422, "openpi_config"),
    ],
)
def test_bad_registrations(api, person, change, status, field):
    assert person.post("/policies", NEW | change, status)["error"]["field"].startswith(field)
    assert len(api.visitor.get("/policies")["items"]) == 2
