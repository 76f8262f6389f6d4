"""Everything that an evaluator can fetch while a session is open."""

import re

import pytest
from werkzeug.test import Client

from robot_arena.broker.service import application
from robot_arena.broker.tasks import CONSUMER as BROKER
from robot_arena.ingest.tasks import CONSUMER as INGEST
from robot_arena.ledger.tasks import CONSUMER as LEDGER
from robot_arena.ranking.tasks import CONSUMER as RANKING
from robot_arena.reports.tasks import CONSUMER as REPORTS
from robot_arena.web.app import create_app as create_site
from tests.support.api import Caller
from tests.support.rows import drain
from tests.support.videos import mp4

NAMES = ("walrus", "heron", "lynx")
HOST = "127.0.0.77"
QUERIES = ("", "?mine=true&status=any", "?mine=true&status=open", "?status=any", "?all=true")


def settle(api):
    drain(api.runtime, BROKER, INGEST, LEDGER, REPORTS, RANKING)


@pytest.fixture
def api(open_api):
    """The evaluator owns a policy and the others are paid for, so that balances could tell."""
    api = open_api((), min_comparisons=1, conflict_rule="off")
    api.person, owner = api.account(), api.account("owner", "South Lab")
    for name in NAMES:
        api.policy(name, api.person if name == "lynx" else owner, url=f"ws://{HOST}:9/{name}")
    for _ in range(4):
        api.complete(owner)
    settle(api)
    return api


def fetch_all(api, secret, session_id):
    """Every GET route of the API and the site, with every argument that the evaluator knows."""
    whole = Client(application(api.runtime, create_site))
    site = create_site(api.app, api.runtime.settings)
    form = whole.get("/sign-in").text
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form))
    whole.post("/sign-in", data=hidden | {"token": secret})
    rules = [rule for app in (api.app, site) for rule in app.url_map.iter_rules()]
    patterns = {rule.rule for rule in rules if "GET" in rule.methods} - {"/get_policies_to_compare"}
    paths = {
        re.sub("<.*?>", value, pattern)
        for pattern in patterns
        for value in (session_id, "1", "2", *NAMES)
    }
    paths |= {
        path + query for path in paths for query in QUERIES if path.endswith(("sessions", "export"))
    }
    paths |= {f"/api/v1/sessions?mine=true&status=any&policy={name}" for name in NAMES}
    replies = {
        path: whole.get(path, headers={"Authorization": f"Bearer {secret}"}, buffered=True)
        for path in paths
    }
    return {path: reply.get_data().decode("latin-1") for path, reply in replies.items()}


def open_and_play(api, caller):
    assignment = caller.post("/sessions", {"instruction": "stack the cups"})
    base = f"/sessions/{assignment['session_id']}/episodes/A"
    api.play(caller, assignment["session_id"], [mp4(1), mp4(2)])
    settle(api)
    replies = [
        caller.put(base, {"progress": 0.5}),
        caller.post(f"{base}/files/wrist/target", {"size": 9}),
        caller.post(f"{base}/files/wrist/confirmation", {"upload_id": "0" * 32}, 409),
    ]
    return assignment["session_id"], str([assignment, replies])


def test_an_access_code_fetches_no_name_and_no_address(api):
    session_id, replies = open_and_play(api, Caller(api.app, api.person.code))
    fetched = fetch_all(api, api.person.code, session_id)
    assert '"state":"open"' in fetched[f"/api/v1/sessions/{session_id}/receipt"]
    for path, text in (fetched | {"/api/session": replies}).items():
        assert HOST not in text, path
        # The site ignores the code, and shows what it shows to any visitor.
        assert not (path.startswith("/api/") and any(name in text for name in NAMES)), path


@pytest.mark.parametrize("backend", ["embedded"])
@pytest.mark.slow
def test_nothing_that_a_token_fetches_changes_when_a_session_opens(api):
    """The pool's names are public, so what must not show is which two are in the session."""
    stand_in = "00000000-0000-4000-8000-000000000000"
    before = fetch_all(api, api.person.secret, stand_in)
    session_id, _ = open_and_play(api, api.person)
    after = fetch_all(api, api.person.secret, session_id)
    assert api.person.email in after["/account"]

    def steady(text):
        # A refusal repeats a platform's name in capitals.
        text = re.sub(session_id, stand_in, text, flags=re.IGNORECASE)
        return re.sub(r'name="csrf\w*" value="[^"]*"', "", text)

    changed = {path for path in after if steady(after[path]) != steady(before[steady(path)])}
    own = {
        f"/api/v1/sessions/{session_id}/{end}"
        for end in ("receipt", f"earlier-picture/{session_id}")
    }
    assert changed == own and not any(name in after[path] for path in own for name in NAMES)
    assert not any(f"{HOST}:9/{name}" in str(after) for name in ("walrus", "heron"))
