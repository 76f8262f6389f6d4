"""What changes between the draw and a rollout: the server, its weights, the evaluator's access."""

import numpy as np
import pytest

from robot_arena.core.clock import now
from robot_arena.core.database.tables.policies import PolicyVersion
from robot_arena.relay import gateway
from robot_arena.wire.codec import RESET_REPLY
from tests.relay.rig import refusal
from tests.relay.test_with_broker import Arena
from tests.support.policy_servers import Silence
from tests.support.waiting import wait_for


def test_a_changed_address_gets_no_rollout_before_its_check(rig, monkeypatch):
    monkeypatch.setattr(gateway, "CHECK_WAIT_SECONDS", 0)
    rig.admitted()
    trial, moved = rig.session(), rig.server(reply=Silence())
    rig.change(url=moved.url)
    wait_for(lambda: moved.observations)

    status, text = refusal(lambda: rig.connect(trial))

    assert (status, len(moved.requests), rig.rollout(trial)) == (503, 1, None)
    assert "not yet checked" in text


def test_a_connection_waits_for_that_check_and_then_uses_the_new_address(rig, monkeypatch):
    monkeypatch.setattr(gateway, "CHECK_WAIT_SECONDS", 9)
    rig.admitted()
    trial, moved = rig.session(), rig.server(reply={"actions": np.full((2, 8), 0.5)})
    rig.change(url=moved.url)

    assert rig.connect(trial).infer()["actions"].tolist() == [[0.5] * 8] * 2
    assert len(moved.observations) == 3 + 1


def test_an_address_that_failed_its_check_never_moves_the_robot(rig):
    rig.admitted()
    trial, moved = rig.session(), rig.server()
    moved.reset_reply = "Traceback"
    rig.change(url=moved.url)
    rig.checked(format_ok=False)

    assert "Policy A failed" in rig.connect(trial).infer()
    assert not rig.rollout(trial).observed


def test_checks_record_a_fingerprint_that_evaluators_never_see(rig):
    rig.start(policy_check_seconds=0.05)
    server = rig.admitted(fingerprint="first weights")
    assert rig.health().fingerprint == "first weights"
    announced = len(rig.events("policy.checked"))

    server.config["fingerprint"] = "second weights"

    rig.checked(fingerprint="second weights")
    assert len(rig.events("policy.checked")) == announced + 1
    assert "weights" not in str(rig.connect(rig.session()).config)


@pytest.mark.parametrize("fingerprint", ["second weights", None])
def test_other_weights_than_those_checked_get_no_rollout_and_are_recorded(rig, fingerprint):
    server = rig.admitted(fingerprint="first weights")
    trial = rig.session()
    server.config["fingerprint"] = fingerprint

    assert "Policy A failed" in rig.connect(trial).infer()

    assert "fingerprint" in rig.rollout(trial).error
    assert not rig.rollout(trial).observed
    rig.checked(fingerprint=fingerprint)


def test_a_version_that_was_replaced_after_the_draw_gets_no_rollout(rig):
    rig.admitted()
    trial = rig.session()
    with rig.database.write() as db:
        old = db.get_one(PolicyVersion, 1)
        old.replaced_at, old.title = now(), "alpha@1"
        db.flush()
        db.add(PolicyVersion(policy_id=old.policy_id, name="2", title="alpha"))

    assert "Policy A failed" in rig.connect(trial).infer()
    assert "another version" in rig.rollout(trial).error


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/revocation", {}),
        ("POST", "/credentials", {"kinds": ["code"]}),
        ("PATCH", "", {"roles": ["submitter"]}),
    ],
)
def test_an_evaluator_who_loses_access_drives_neither_policy(rig, open_runtime, method, path, body):
    arena = Arena(rig, open_runtime)
    arena.open()
    running = rig.open(arena.urls[0])
    assert "actions" in running.infer()

    arena.operator.call(method, f"/accounts/{arena.evaluator.email}{path}", body)

    for url in arena.urls:
        assert refusal(lambda url=url: rig.open(url))[0] == 403
    wait_for(lambda: isinstance(running.infer(), str))
    assert "revoked" in running.infer()
    assert running.reset() == RESET_REPLY
