import json

import httpx
import pytest
from structlog.testing import capture_logs
from typer.testing import CliRunner

from robot_arena.broker.tasks import CONSUMER as BROKER
from robot_arena.cli.main import app
from robot_arena.cli.people import credits
from robot_arena.ingest.tasks import CONSUMER as INGEST
from robot_arena.ledger.tasks import CONSUMER as LEDGER
from robot_arena.wire.client import ArenaClient
from tests.support.api import Api, Caller
from tests.support.rows import drain
from tests.support.videos import mp4

embedded = pytest.mark.parametrize("backend", ["embedded"])


def arena(runtime, **policy):
    api = Api(runtime)
    api.judge, api.owner = api.account("judge"), api.account("owner", "South Lab")
    for name in ("alpha", "beta"):
        api.policy(name, api.owner, **policy)
    return api


def balances(api):
    drain(api.runtime, LEDGER)
    return tuple(person.get("/credits")["balance"] for person in (api.judge, api.owner))


def history(person):
    entries = person.get("/credits/entries")["items"]
    return [(entry["kind"], entry["amount"], entry["session_id"]) for entry in entries]


def test_a_session_a_void_and_a_restore(runtime):
    api = arena(runtime)
    session = api.complete(api.judge)
    assert balances(api) == (11, 9)
    void = api.operator.post("/voids", {"evaluator": api.judge.email, "reason": "a check"})
    assert balances(api) == (10, 10)
    api.operator.post(f"/voids/{void['id']}/restoration", {"reason": "all was well"})
    assert balances(api) == (11, 9)
    assert history(api.owner) == [
        ("charge", -1, session),
        ("charge-reversal", 1, session),
        ("charge", -1, session),
        ("opening", 10, None),
    ]


@embedded
def test_an_open_or_abandoned_session_shows_in_no_balance(runtime):
    api = arena(runtime)

    def seen():
        drain(runtime, LEDGER)
        return api.owner.get("/credits"), history(api.owner)

    before = seen()
    api.play(api.judge, session := api.start(api.judge))
    assert api.row(session).payer_id is not None
    assert seen() == before
    api.judge.post(f"/sessions/{session}/abandonment")
    assert seen() == before


@embedded
def test_an_owner_out_of_credit_is_not_overdrawn_however_far_the_ledger_lags(open_runtime):
    api = arena(open_runtime(credit_opening=3))
    for number in range(6):
        api.complete(api.judge)
        if number == 1:
            assert balances(api) == (5, 1)
    assert balances(api) == (9, 0)


@embedded
def test_baselines_are_free(runtime):
    api = arena(runtime, baseline=True)
    api.complete(api.judge)
    assert balances(api) == (11, 10)


@embedded
def test_a_session_with_a_copied_video_is_unpaid_and_not_named_to_the_payer(runtime):
    api = arena(runtime)
    api.complete(api.judge, videos=[mp4(1)])
    copy = api.complete(api.judge, videos=[mp4(1)])
    assert balances(api) == (12, 8)
    drain(runtime, INGEST, BROKER)
    assert balances(api) == (11, 9)
    assert history(api.judge)[0] == ("reward-reversal", -1, copy)
    assert history(api.owner)[0] == ("charge-reversal", 1, None)


@embedded
def test_a_new_account_shows_its_opening_grant_before_the_ledger_has_run(runtime, calendar):
    api = arena(runtime)
    shown = api.judge.get("/credits")
    assert (shown["balance"], shown["next_grant"]) == (10, 5)
    assert shown["next_grant_at"] == "2026-01-12T00:00:00Z"
    drain(runtime, LEDGER)
    assert api.judge.get("/credits") == shown


@embedded
def test_credits_off(open_runtime):
    api = arena(open_runtime(credits=False))
    api.complete(api.judge)
    assert balances(api) == (0, 0)
    assert api.judge.get("/credits")["enabled"] is False


@embedded
def test_only_an_operator_sees_another_account(runtime):
    api = arena(runtime)
    api.complete(api.judge)
    drain(runtime, LEDGER)
    path = f"/accounts/{api.owner.email}/credits"
    for suffix in ("", "/entries"):
        assert api.operator.get(path + suffix) == api.owner.get(f"/credits{suffix}")
        api.judge.get(path + suffix, 403)
        api.visitor.get(f"/credits{suffix}", 401)
        Caller(api.app, api.judge.code).get(f"/credits{suffix}", 403)
        api.operator.get(f"/accounts/nobody@example.org/credits{suffix}", 404)
    pages = [api.owner.get("/credits/entries", per_page=1, page=page) for page in (1, 2)]
    assert [(page["items"][0]["kind"], page["has_more"]) for page in pages] == [
        ("charge", True),
        ("opening", False),
    ]


@embedded
def test_the_command(runtime, monkeypatch):
    api = arena(runtime)
    api.complete(api.judge)
    drain(runtime, LEDGER)
    client = ArenaClient("http://127.0.0.1", api.operator.secret)
    transport = httpx.WSGITransport(app=api.app)
    old = client.http
    client.http = httpx.Client(transport=transport, base_url=old.base_url, headers=old.headers)
    monkeypatch.setattr(credits, "connect", lambda: client)

    def run(*arguments):
        # The broker is in this process too, and logs to the same output.
        with capture_logs():
            return CliRunner().invoke(app, ["credits", *arguments], catch_exceptions=False).stdout

    assert json.loads(run(api.judge.email, "--format", "json"))["earned"] == 1
    assert "operator@localhost" in run()
    assert ",charge,-1," in run(api.owner.email, "--history", "--format", "csv")
