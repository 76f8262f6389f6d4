"""Every route, for every role, in a public and in a private arena."""

import re

import pytest

from tests.support.api import Caller

ANYONE = """
GET /healthz
GET /readyz
GET /api/v1/arena
GET /api/v1/openapi.json
POST /version_check
"""
READERS = """
GET /api/leaderboard
GET /api/list_ab_evaluations
GET /api/policy_analysis.json
GET /api/v1/experiments
GET /api/v1/experiments/1
GET /api/v1/experiments/1/behaviours
GET /api/v1/experiments/1/export
GET /api/v1/experiments/1/rounds
GET /api/v1/experiments/1/summary
GET /api/v1/export
GET /api/v1/holds
GET /api/v1/leaderboard
GET /api/v1/leaderboard/filters
GET /api/v1/leaderboard/history
GET /api/v1/leaderboard/pairs
GET /api/v1/leaderboard/results
GET /api/v1/media/1/frame
GET /api/v1/media/1/original
GET /api/v1/media/1/video
GET /api/v1/organizations
GET /api/v1/platforms
GET /api/v1/platforms/1
GET /api/v1/policies
GET /api/v1/policies/1
GET /api/v1/policies/1/reliability
GET /api/v1/policies/1/report
GET /api/v1/series/1
GET /api/v1/sessions
GET /api/v1/sessions/1
GET /api/v1/sessions/1/label
GET /api/v1/snapshots
GET /api/v1/snapshots/1
GET /api/v1/snapshots/1/input
GET /api/v1/transparency
GET /api/v1/voids
"""
ACCOUNTS = """
GET /api/v1/account
GET /api/v1/credits
GET /api/v1/credits/entries
PUT /api/v1/experiments/1/publication
POST /api/v1/experiments/1/rounds/1/void
POST /api/v1/experiments/1/stop
"""
EVALUATORS = """
POST /api/v1/experiments/1/pause
POST /api/v1/experiments/1/rounds
POST /api/v1/experiments/1/rounds/recover
GET /api/v1/sessions/1/earlier-picture/1
POST /api/v1/sessions
POST /api/v1/sessions/1/abandonment
POST /api/v1/sessions/1/episodes/A
PUT /api/v1/sessions/1/episodes/A
PUT /api/v1/sessions/1/episodes/A/files/left
POST /api/v1/sessions/1/episodes/A/files/left/confirmation
POST /api/v1/sessions/1/episodes/A/files/left/target
POST /api/v1/sessions/1/episodes/A/reruns
GET /api/v1/sessions/1/receipt
PUT /api/v1/sessions/1/verdict
GET /api/v1/station/platforms/1
POST /validate_evaluator_access
GET /get_policies_to_compare
POST /get_policies_to_compare
POST /upload_eval_data
POST /terminate_session
"""
SUBMITTERS = """
POST /api/v1/imports/experiments
POST /api/v1/experiments
POST /api/v1/policies
PATCH /api/v1/policies/1
GET /api/v1/policies/1/failures
POST /api/v1/policies/1/pause
POST /api/v1/policies/1/recheck
POST /api/v1/policies/1/resume
POST /api/v1/policies/1/retire
POST /api/v1/policies/1/rename
POST /api/v1/policies/1/versions
"""
OPERATORS = """
GET /api/v1/accounts
POST /api/v1/accounts
PATCH /api/v1/accounts/1
POST /api/v1/accounts/1/credentials
GET /api/v1/accounts/1/credits
GET /api/v1/accounts/1/credits/entries
POST /api/v1/accounts/1/revocation
POST /api/v1/dry-runs
GET /api/v1/dry-runs/1
GET /api/v1/corrections
POST /api/v1/corrections/1/decision
GET /api/v1/findings
POST /api/v1/holds/1/decision
GET /api/v1/imports/rows
POST /api/v1/imports/sessions
PUT /api/v1/imports/sessions/1/episodes/A/files/left
GET /api/v1/operator-log
POST /api/v1/organizations
POST /api/v1/organizations/aliases
POST /api/v1/organizations/relations
GET /api/v1/parked-events
POST /api/v1/parked-events/1/retry
PUT /api/v1/platforms/1
POST /api/v1/policies/1/approve
POST /api/v1/policies/1/hide
POST /api/v1/policies/1/unhide
POST /api/v1/sessions/1/take-down
POST /api/v1/sessions/1/take-down/restoration
POST /api/v1/voids
POST /api/v1/voids/1/restoration
"""
FORMS = {"/upload_eval_data", "/terminate_session"}
TOKENS = {"evaluator", "submitter", "operator", "no role"}

pytestmark = pytest.mark.parametrize("backend", ["embedded"])


def allowed(private):
    rules = {
        ANYONE: TOKENS | {"visitor"},
        READERS: TOKENS if private else TOKENS | {"visitor"},
        ACCOUNTS: TOKENS,
        EVALUATORS: {"evaluator", "access code"},
        "POST /api/v1/sessions/1/corrections": {"evaluator", "access code", "operator"},
        SUBMITTERS: {"submitter", "operator"},
        OPERATORS: {"operator"},
    }
    return {route: roles for text, roles in rules.items() for route in text.strip().splitlines()}


def example(rule):
    return re.sub(
        r"<.*?(\w+)>", lambda name: {"label": "A", "kind": "left"}.get(name[1], "1"), rule
    )


def test_no_route_is_missing_from_this_file(api):
    routes = {
        f"{method} {example(rule.rule)}"
        for rule in api.app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }
    assert routes == allowed(False).keys()


@pytest.mark.parametrize("private", [False, True])
def test_each_role_gets_in_where_it_should_and_nowhere_else(open_api, private):
    api = open_api(private=private, failed_sign_ins_per_minute=1000)
    callers = {role: api.account(role, roles=[role]) for role in TOKENS - {"no role"}}
    revoked = api.account("revoked", roles=["operator", "evaluator"])
    api.operator.post(f"/accounts/{revoked.email}/revocation")
    callers |= {
        "no role": api.account("none", roles=[]),
        "access code": Caller(api.app, api.account("all", roles=list(callers)).code),
        "revoked": revoked,
        "visitor": api.visitor,
    }
    wrong = []
    for route, roles in allowed(private).items():
        method, path = route.split()
        for role, caller in callers.items():
            if path.startswith("/api/"):
                headers = {"Authorization": f"Bearer {caller.secret}"} if caller.secret else {}
                query = {"decision": "rejected"} if path.endswith("holds") else {}
                sent = {"headers": headers, "query_string": query, "json": {}}
            else:
                body = "data" if path in FORMS else "json"
                sent = {body: {"evaluator_code": caller.secret}}
            status = api.http.open(path, method=method, **sent).status_code
            admitted = status not in (401, 403)
            # A route that is open to anyone may ignore a secret, or refuse a wrong one.
            either = route in ANYONE.splitlines() and role in ("revoked", "access code")
            if status >= 500 or (admitted != (role in roles) and not either):
                wrong.append((route, role, status))
    assert wrong == []
