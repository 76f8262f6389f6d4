"""`arena up`, the operator's commands, and a session as the official client runs it."""

import io
import json

import httpx
from PIL import Image

from robot_arena.wire.client import ArenaClient
from tests.support.official import OfficialClient, notes
from tests.support.policy_servers import PolicyServer
from tests.support.stack import Stack
from tests.support.videos import mp4
from tests.support.waiting import wait_for


def balance(stack, account):
    return ArenaClient(stack.url, account["token"]).get("/credits")["balance"]


def test_one_session_moves_the_board_the_report_and_both_balances(stores):
    with Stack(stores, min_comparisons=1) as stack, PolicyServer() as one, PolicyServer() as two:
        api = stack.client
        owner = stack.json("user", "add", "owner@example.org", "--org", "South Lab")
        person = api.post("/accounts", {"email": "lab@example.org", "organization": "North Lab"})
        stack.run("policy", "add", "alpha", one.url, "--owner", owner["email"])
        api.post("/policies", {"name": "beta", "url": two.url, "owner": owner["email"]})
        api.post("/policies/beta/approve")
        assert stack.json("policy", "approve", "alpha")["in_pool"]
        wait_for(lambda: api.get("/policies/beta")["in_pool"])
        wait_for(lambda: balance(stack, owner) == balance(stack, person) == 10)

        client = OfficialClient(stack.url, person["email"], person["code"])
        steps = (client.check_version, client.validate, client.ask)
        heard = [step().raise_for_status().text for step in steps]
        heard += client.run_episodes([mp4(1), mp4(2)])
        for giveaway in ("alpha", "beta", f":{one.port}", f":{two.port}"):
            assert giveaway not in str(heard)
        assert balance(stack, owner) == 10
        assert client.terminate(notes("A", "A was quicker")).json()["status"] == "counted"

        wait_for(lambda: (balance(stack, owner), balance(stack, person)) == (9, 11))
        path = f"/sessions/{client.session_id}"
        winner, loser = api.get(path)["policy_a"], api.get(path)["policy_b"]
        board = wait_for(lambda: api.get("/leaderboard")["policies"])
        assert [row["policy"] for row in board] == [winner, loser]
        official = httpx.get(f"{stack.url}/api/leaderboard", trust_env=False).json()
        assert [row["policy"] for row in official["board"]] == [winner, loser]

        frame_url = wait_for(lambda: api.get(path)["episodes"][0]["videos"][0]["frame_url"])
        frame = httpx.get(stack.url + frame_url, trust_env=False).content
        assert Image.open(io.BytesIO(frame)).format == "JPEG"
        wait_for(lambda: api.http.get(f"/policies/{winner}/report").is_success)
        (record,) = api.get(f"/policies/{winner}/report")["by_opponent"]
        assert (record["opponent"], record["wins"]) == (loser, 1)
        assert winner in httpx.get(stack.url, trust_env=False).text

        assert stack.stop() == 0
        logs = {log.stem: log.read_text() for log in (stack.home / "logs").iterdir()}
    entries = [json.loads(line) for text in logs.values() for line in text.splitlines()]
    (request,) = (entry for entry in entries if entry.get("route") == "/terminate_session")
    followed = {
        entry["service"] for entry in entries if entry.get("trace_id") == request["trace_id"]
    }
    assert {"broker", "ranking", "ledger"} <= followed
    tickets = [side["ip"].partition("@")[0][2:] for side in client.policies.values()]
    for secret in (person["code"], person["token"], stack.token, *tickets):
        assert not any(secret in text for text in logs.values())
