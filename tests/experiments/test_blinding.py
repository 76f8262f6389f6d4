"""If two labels of an open round change policies, nothing that anyone can fetch may change."""

import itertools
import re

import pytest
from sqlalchemy import select
from werkzeug.test import Client

from robot_arena.broker.service import application
from robot_arena.core.clock import now
from robot_arena.core.database.tables.relay import CheckSchedule, Rollout
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.evaluator.console import RunAgain
from robot_arena.web.app import create_app as create_site
from tests.evaluator.test_amendments import raising
from tests.evaluator.test_rollouts import SLIDER, Slider
from tests.experiments.bench import SCORES
from tests.support.policy_servers import Hangup
from tests.support.waiting import wait_for

QUERIES = ("?mine=true&status=any", "?status=open", "?all=true", "?status=any&policy=oak")


def every_path(api, experiment_id, session_id):
    site = create_site(api.app, api.runtime.settings)
    rules = [rule for app in (api.app, site) for rule in app.url_map.iter_rules()]
    patterns = {rule.rule for rule in rules if "GET" in rule.methods}
    known = {
        "experiment_id": [experiment_id],
        "session_id": [session_id],
        "name": [*SCORES, f"{experiment_id}/elm"],
    }
    paths = set()
    for pattern in patterns - {"/get_policies_to_compare"}:
        values = [known.get(name, ["1"]) for name in re.findall(r"(\w+)>", pattern)]
        paths |= {re.sub("<.*?>", "{}", pattern).format(*v) for v in itertools.product(*values)}
    lists = [path for path in paths if path.endswith(("sessions", "export"))]
    # Those count this test's own requests.
    return {*paths, *(path + query for path in lists for query in QUERIES)} - {"/metrics"}


def fetch(app, secret, paths):
    whole = Client(app)
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', whole.get("/sign-in").text)
    whole.post("/sign-in", data=dict(hidden) | {"token": secret})
    headers = {"Authorization": f"Bearer {secret}"} if secret else {}
    bodies = {path: whole.get(path, headers=headers, buffered=True).data for path in paths}
    return {path: re.sub(rb'name="csrf\w*" value="[^"]*"', b"", bodies[path]) for path in paths}


def unchecked_failures(runtime):
    with runtime.database.read() as db:
        return sum(db.scalars(select(CheckSchedule.failures)))


def swap_labels(runtime):
    with runtime.database.write() as db:
        episodes = db.scalars(select(Episode)).all()
        one, other = {episode.version for episode in episodes}
        for episode in episodes:
            episode.version_id = one.id + other.id - episode.version_id
        for rollout in db.scalars(select(Rollout)):
            rollout.policy_id = one.policy_id + other.policy_id - rollout.policy_id
        if (session := db.scalars(select(Session)).one()).first_policy_id:
            session.first_policy_id = one.policy_id + other.policy_id - session.first_policy_id


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["embedded"])
def test_no_role_can_tie_a_label_to_a_policy(open_bench, monkeypatch):
    # The report says when it was written.
    began = now()
    monkeypatch.setattr("robot_arena.web.pages.report.now", lambda: began)
    bench = open_bench(policy_check_seconds=3600, failed_sign_ins_per_minute=10_000)
    api, person = bench.arena.api, bench.person
    owner = api.account("owner")
    api.operator.put("/platforms/SLIDER", SLIDER)
    # One of the arena's policies, which has pages of its own, and one of the experiment's.
    owner.post("/policies", {"name": "oak", "url": bench.servers["oak"].url, "platform": "slider"})
    bench.write(policies={"oak": "oak", "elm": bench.servers["elm"].url})
    bench.token, bench.robot = owner.secret, Slider()

    def fail_b():
        server = bench.servers[bench.name_of("B")]
        server.script = [server.reply, Hangup(), Hangup()]

    person.before = {
        "progress A": raising(RunAgain("A", "bumped")),
        "ready B": fail_b,
        "note": raising(KeyboardInterrupt),
    }
    with pytest.raises(KeyboardInterrupt):
        bench.run()
    owner.put(f"/experiments/{person.entry.record.experiment}/publication", {"published": True})
    # The relay checks a server that has failed, and then leaves it alone.
    wait_for(lambda: not unchecked_failures(api.runtime))
    bench.work()

    record = person.entry.record
    paths = every_path(api, record.experiment, record.assignment.session_id)
    roles = {
        "visitor": "",
        "access code": owner.code,
        "its evaluator": owner.secret,
        "a colleague": api.account("colleague", roles=["submitter"]).secret,
        "another lab": api.account("rival", "South Lab").secret,
        "operator": api.operator.secret,
    }
    app = application(api.runtime, create_site)
    before = {role: fetch(app, secret, paths) for role, secret in roles.items()}
    first = bench.name_of("A")
    swap_labels(api.runtime)

    assert bench.name_of("A") != first
    assert b"oak" in before["visitor"][f"/api/v1/experiments/{record.experiment}"]
    assert b"owner@example.org" in before["its evaluator"]["/account"]
    for role, secret in roles.items():
        after = fetch(app, secret, paths)
        assert {path for path in paths if after[path] != before[role][path]} == set(), role
    at_the_station = person.heard + record.model_dump_json()
    assert not re.search(r"\b(oak|elm)\b", at_the_station)
    assert not any(server.url in at_the_station for server in bench.servers.values())
