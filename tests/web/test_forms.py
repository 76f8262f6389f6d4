import pytest

from robot_arena.core.clock import now
from robot_arena.core.database.tables.policies import Policy
from robot_arena.web.pages import openpi_form
from tests.support.api import Caller

SERVER = "ws://127.0.0.1:9"


def test_a_refused_submission_keeps_what_was_typed_except_the_secret(site):
    owner = site.visitor(site.api.account().secret)
    form = {"name": "gamma", "description": "Long\r\nnotes", "authorization": "Api-Key hush"}
    page = owner.post("/account/submit", 422, url="http://127.0.0.1:9", **form)
    assert "must look like ws://" in page.text and "Long notes" in page.text
    assert page.values("input", "value", name="name") == ["gamma"]
    assert "hush" not in page.reply.text

    made = owner.post("/account/submit", url=SERVER, **form).reply.location
    assert "The format check starts now" in owner.open(made).text
    assert "hush" not in owner.open(made).reply.text
    assert "already a policy" in owner.post("/account/submit", 409, url=SERVER, **form).text
    assert "may hold" in owner.post("/account/submit", 413, description="x" * 300_000).text


def test_a_plain_openpi_server_is_described_in_the_form(site):
    config = {"action_space": "joint_position", "n_external_cameras": "2", "height": "224"}
    operator, form = site.operator(), {"name": "gamma", "url": SERVER, **config}
    assert "Image height and width: must" in operator.post("/account/submit", 422, **form).text
    operator.post(
        "/account/submit", width="320", needs_wrist_camera="yes", needs_stereo_camera="no", **form
    )
    with site.runtime.database.read() as db:
        stored = db.get_one(Policy, 1).openpi_config
    assert (stored["image_resolution"], stored["n_external_cameras"]) == ([224, 320], 2)
    assert stored["needs_wrist_camera"] and not stored["needs_stereo_camera"]


def test_only_a_change_of_server_takes_a_policy_out_of_the_pool(site, judge):
    owner, url = site.visitor(judge.secret), "/account/policies/alpha"
    owner.post(url, url=SERVER, description="Now described", open_source="yes")
    policy = judge.get("/policies/alpha")
    assert policy["in_pool"] and policy["open_source"] and policy["description"] == "Now described"
    assert "Not saved" in owner.post(url, 422, url="nonsense").text
    owner.post(url, url=f"{SERVER}/v2", authorization="Api-Key hush")
    assert not judge.get("/policies/alpha")["in_pool"]
    owner.post(url, no_authorization="yes")
    assert not judge.get("/policies/alpha")["server"]["has_authorization"]


def test_an_owner_manages_a_policy_and_nobody_else_sees_its_server(site, judge):
    owner, other = site.visitor(judge.secret), site.visitor(site.api.account("other").secret)
    assert SERVER not in other.open("/account/policies/alpha", 403).reply.text
    assert SERVER not in other.open("/policies/alpha").reply.text
    other.post("/account/pause/alpha", 403)
    owner.post("/account/approve/alpha", 403)
    for action, status in ("pause", "paused"), ("resume", "approved"), ("retire", "retired"):
        owner.open(owner.post(f"/account/{action}/alpha").reply.location)
        assert judge.get("/policies/alpha")["status"] == status


def test_an_owner_reads_the_tracebacks_of_closed_sessions(site, judge):
    session_id = site.api.complete(judge)
    site.api.relay_saw(session_id, failed_at=now(), error="Traceback: <out of memory>")
    assert "<out of memory>" in site.visitor(judge.secret).open("/account/policies/alpha").text
    site.settle()
    public = site.visitor().open("/policies/alpha").text
    assert "Failure rate 100.0%" in public and "out of memory" not in public


def test_an_arena_without_credit_says_so(open_site):
    assert "does not use credit" in open_site(credits=False).operator().open("/account").text


def test_the_operator_changes_roles_and_replaces_secrets(site, judge):
    operator = site.operator()
    clash = operator.post("/operator/accounts", 409, email=judge.email, organization="North Lab")
    assert clash.values("input", "value", id="email") == [judge.email]
    operator.post("/operator/accounts/rights", email=judge.email, roles="submitter", trained="yes")
    account = judge.get("/account")
    assert (account["roles"], account["trained"]) == (["submitter"], True)

    page = operator.post("/operator/accounts/credentials", 200, email=judge.email, kind="token")
    assert page.reply.headers["Cache-Control"] == "no-store"
    judge.get("/account", status=401)
    token = next(word for word in page.text.split() if word.startswith("token_"))
    assert judge.email in site.visitor(token).open("/account").text


def test_a_void_is_confirmed_only_from_its_own_dry_run(site, judge):
    for _ in range(3):
        session_id = site.api.complete(judge)
    site.settle()
    operator = site.operator()
    asked = {"change": "void", "scope": "organization", "target": "Nowhere Lab"}
    assert "Nowhere Lab" in operator.post("/operator/dry-runs", 404, **asked).text

    asked |= {"scope": "session_id", "target": session_id, "since": "2020-01-01T00:00"}
    url = operator.post("/operator/dry-runs", **asked).reply.location
    waiting = operator.open(url).text
    assert "Refitting" in waiting and "Void now" not in waiting
    site.settle()
    assert "from 3 to 2 comparisons" in operator.open(url).text
    assert site.api.row(session_id).status == "counted"

    colleague = site.visitor(site.api.account("colleague", roles=["operator"]).secret)
    colleague.post(url, 404, reason="not my dry run")
    assert "Nothing was changed" in operator.post(url, 422, reason=" ").text
    operator.post(url, reason="a rehearsal")
    assert site.api.row(session_id).status == "voided"
    assert "does not count" in site.visitor().open(f"/sessions/{session_id}").text


@pytest.mark.parametrize(("change", "status"), [("accept", "counted"), ("reject", "rejected")])
def test_a_held_session_is_decided_after_a_dry_run(site, judge, change, status):
    session_id = site.hold(judge)
    operator = site.operator()
    assert "The relay saw no rollout" in operator.open("/operator/holds").text
    watched = f"/sessions/{session_id}"
    assert operator.open(watched).values("input", "value", name="change") == ["accept", "reject"]
    assert "Preview" not in site.visitor(judge.secret).open(watched).text
    url = operator.post("/operator/dry-runs", change=change, target=session_id).reply.location
    site.settle()
    assert f"{change.title()} now" in operator.open(url).text
    operator.post(url, reason="looked into it")
    assert site.api.row(session_id).status == status
    assert ("looked into it" in site.visitor().open("/transparency").text) == (change == "reject")


def test_reloading_new_credentials_keeps_the_token_just_copied(site, judge):
    operator, url = site.operator(), "/operator/accounts/credentials"
    form = operator.open("/operator/accounts").form(url, email=judge.email, kind="token")
    page = operator.post(url, 200, **form)
    token = next(word for word in page.text.split() if word.startswith("token_"))
    reloaded = operator.post(url, 409, **form)
    assert "Nothing was replaced" in reloaded.text and "token_" not in reloaded.text
    assert judge.email in site.visitor(token).open("/account").text


def test_a_stale_roles_form_does_not_give_back_a_role(site):
    person = site.api.account("former", roles=["operator"])
    operator, url = site.operator(), "/operator/accounts/rights"
    stale = operator.open("/operator/accounts").form(url, email=person.email)
    site.api.operator.call("PATCH", f"/accounts/{person.email}", {"roles": ["evaluator"]})
    assert "have changed since" in operator.post(url, 409, **stale, trained="yes").text
    assert person.get("/account")["roles"] == ["evaluator"]


def test_one_button_revokes_an_account(site, judge):
    operator, url = site.operator(), "/operator/accounts/revocation"
    page = operator.open("/operator/accounts")
    assert f"Revoke the account {judge.email}" in page.text
    forms = [fields for action, fields in page.forms() if action.startswith(url)]
    (both,) = [form for form in forms if form["email"] == judge.email and "kind" not in form]
    assert "both stopped working" in operator.open(operator.post(url, **both).reply.location).text
    for secret in judge.secret, judge.code:
        Caller(site.api.app, secret).post("/sessions", {"instruction": "once more"}, 401)


VOID = {"change": "void", "scope": "organization", "target": "North Lab"}
BACKWARDS = {"since": "2025-02-01T00:00", "until": "2025-01-01T00:00"}
MISTAKES = [
    ("/operator/voids", VOID | {"target": " "}, "Which one: must be filled in."),
    ("/operator/voids", VOID | {"until": "soon"}, "Before: must be like 2027-03-01"),
    ("/operator/voids", VOID | BACKWARDS, "changed. The period must start before it ends."),
    (
        "/operator/accounts",
        {"email": "ann", "organization": "x" * 201},
        "E-mail address: must be an e-mail address. Organization: must have at most 200",
    ),
    ("/account/submit", {"url": SERVER}, "Name: must be filled in."),
    ("/account/submit", {"name": "a", "url": "ws://a b"}, "Server address: holds a space"),
]


def test_form_errors_use_the_forms_own_labels(site):
    operator = site.operator()
    for url, form, says in MISTAKES:
        assert says in operator.post(url, 422, **form).text
    assert "Open source: must be true or false" in operator.open("/?open_source=x", 422).text


STATED = [
    {"preset": "droid", "rows": 4, "pad_images": False},
    {
        "action_space": "joint_position", "image_resolution": [180, 320], "n_external_cameras": 0,
        "needs_wrist_camera": True, "needs_stereo_camera": False, "needs_session_id": True,
    },
]  # fmt: skip


@pytest.mark.parametrize("stated", STATED)
def test_saving_one_field_of_a_policy_changes_that_field_alone(site, stated):
    person, url = site.api.account(), "/account/policies/plain"
    site.api.policy("plain", person, openpi_config=stated)
    owner = site.visitor(person.secret)

    def save(**typed):
        owner.post(url, **owner.open(url).form(url) | typed)
        policy = person.get("/policies/plain")
        return policy["server"]["openpi_config"], policy["in_pool"]

    assert save(description="Now described") == (stated, True)
    assert save(height="96", width="128") == (stated | {"image_resolution": [96, 128]}, False)
    assert save(**dict.fromkeys(openpi_form.FIELDS, ""))[0] is None
    assert "or a preset" in owner.post(url, 422, rows="3").text


def test_a_stale_policy_page_changes_nothing(site, judge):
    site.api.policy("new", judge, approve=False)
    operator, url = site.operator(), "/account/policies/new"
    seen, listed = operator.open(url), operator.open("/operator")
    judge.call("PATCH", "/policies/new", {"description": "Changed", "openpi_config": STATED[0]})
    for page in seen, listed:
        operator.post("/account/approve/new", 409, **page.form("/account/approve/new"))
    refused = operator.post(url, 409, **seen.form(url), description="Mine")
    assert "has changed this policy" in refused.text and refused.form(url)["preset"] == "droid"
    policy = judge.get("/policies/new")
    assert (policy["status"], policy["description"]) == ("submitted", "Changed")


def test_a_server_that_has_gone_down_shows_no_passed_check(site, judge):
    passed = [{"name": "handshake", "ok": True, "message": "It answered."}]
    owner, url = site.visitor(judge.secret), "/account/policies/alpha"
    site.api.set_health("alpha", steps=passed)
    assert "passed" in owner.open(url).text
    for health in {"healthy": False}, {"format_ok": False}:
        site.api.set_health("alpha", steps=passed, error="Something broke", **health)
        page = owner.open(url).text
        assert "passed" not in page and "✗ failed" in page and "Something broke" in page
        assert [step["ok"] for step in judge.get("/policies/alpha")["server"]["steps"]] == [False]


def test_an_owner_is_offered_nothing_that_is_refused(site, judge):
    owner, url = site.visitor(judge.secret), "/account/policies/alpha"
    judge.post("/policies/alpha/pause")
    owner.post("/account/resume/alpha", **owner.open(url).form("/account/resume/"))
    site.api.operator.post("/policies/alpha/pause", {"reason": "unsafe motion"})
    page = owner.open(url)
    assert "only an operator can resume it" in page.text
    actions = [action for action, _ in page.forms()[1:]]  # the first signs out
    for action in sorted(actions, key=lambda action: "/retire/" in action):
        owner.post(
            action, **owner.open(url).form(action) | {"new_version": "2", "new_name": "alpha"}
        )

    site.api.operator.call("PATCH", f"/accounts/{judge.email}", {"roles": ["evaluator"]})
    for path in "/policies/beta", "/account/policies":
        assert owner.open(path).links("/account/policies/") == []
