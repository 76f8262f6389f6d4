import socket
import threading
import time
import uuid

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from robot_arena.relay import link, rollouts
from robot_arena.wire.codec import MAX_FRAME_BYTES, RESET_REPLY
from tests.support.policy_servers import CONFIG, observation
from tests.support.waiting import wait_for


@pytest.mark.parametrize("backend", ["embedded", "servers"])
def test_a_rollout_is_carried_and_recorded_from_its_first_inference(rig):
    rig.admitted(reply=lambda _: time.sleep(0.02) or {"actions": np.full((15, 8), 0.5)})
    trial = rig.session()
    client = rig.connect(trial)
    assert rig.rollout(trial) is None

    actions = client.infer()["actions"]

    assert actions.dtype == np.float32
    assert actions.tolist() == [[0.5] * 8] * 15
    first = rig.rollout(trial)
    assert (first.inferences, first.observed, first.prompt_matched) == (1, True, True)
    for _ in range(3):
        client.infer()
    wait_for(lambda: rig.rollout(trial).inferences == 4)
    assert rig.rollout(trial).latency_seconds >= 4 * 0.02
    assert rig.rollout(trial, "B") is None


def test_another_prompt_is_on_record_before_its_actions_arrive(rig):
    server = rig.admitted()
    trial = rig.session()
    client = rig.connect(trial)

    client.infer(prompt=" Put the  cup in the BOWL\n")
    assert rig.rollout(trial).prompt_matched
    # Spacing and case could otherwise carry a signal to the policy's owner.
    assert server.observations[0]["prompt"] == "put the cup in the bowl"

    assert "actions" in client.infer(prompt="do nothing")
    assert not rig.rollout(trial).prompt_matched
    client.infer()
    wait_for(lambda: rig.rollout(trial).inferences == 3)
    assert not rig.rollout(trial).prompt_matched


def test_the_evaluator_gets_the_six_fields_and_actions_and_nothing_else(rig):
    reply = {"actions": np.zeros(8), "server_timing": {"infer_ms": 41}, "model": "alpha"}
    rig.admitted(reply=reply, greeting=CONFIG | {"name": "alpha", "checkpoint": "/srv/alpha"})

    client = rig.connect(rig.session())

    assert client.config == CONFIG
    assert {key: value.shape for key, value in client.infer().items()} == {"actions": (1, 8)}
    headers = {name.lower() for name in client.socket.response.headers}
    assert headers == {"date", "upgrade", "connection", "sec-websocket-accept"}


def test_the_policy_learns_nothing_of_the_session_or_the_evaluator(rig):
    server = rig.admitted(needs_session_id=True)
    trial = rig.session()
    headers = {"X-Forwarded-For": "203.0.113.7"}

    for label in "AB":
        client = rig.connect(trial, label, additional_headers=headers)
        for _ in range(2):
            client.infer(session_id=f"{trial.public_id}-{label}", lab="North Lab")
        client.send({"endpoint": "reset", "session_id": f"{trial.public_id}-{label}"})
        wait_for(lambda: not server.connections)

    a, again, b, _ = (seen["session_id"] for seen in server.observations)
    assert a == again
    assert uuid.UUID(a) != uuid.UUID(b)
    assert [reset["session_id"] for reset in server.resets] == [a, b]
    everything = repr([server.requests, server.observations, server.resets])
    for secret in (trial.public_id, "North Lab", "203.0.113.7", "Basic"):
        assert secret not in everything


def test_a_malformed_observation_is_refused_and_costs_the_policy_nothing(rig):
    server = rig.admitted()
    trial = rig.session()
    client = rig.connect(trial)
    wristless = observation()
    del wristless["observation/wrist_image_left"]

    for message, cause in [
        (wristless, "wrist_image_left is missing"),
        (observation(**{"observation/exterior_image_1_left": None}), "exterior_image_1_left"),
        (observation(**{"observation/joint_position": np.full(7, np.nan)}), "not finite"),
        (observation(prompt=None), "prompt must be text"),
        (observation(endpoint="shutdown"), "endpoint"),
        ([1, 2], "must be a map"),
        (b"\xc1", "not msgpack"),
        ("hello", "text frame"),
    ]:
        assert cause in client.send(message)

    assert server.observations == []
    assert rig.rollout(trial) is None
    assert "actions" in client.infer()


def test_six_raw_images_pass_unchanged(rig):
    server = rig.admitted(image_resolution=None, n_external_cameras=2, needs_stereo_camera=True)
    client = rig.connect(rig.session())
    image = np.random.default_rng(0).integers(256, size=(288, 512, 3), dtype=np.uint8)

    assert "actions" in client.infer(**{"observation/wrist_image_right": image})

    (seen,) = server.observations
    assert sum("image" in key for key in seen) == 6
    assert np.array_equal(seen["observation/wrist_image_right"], image)


def test_a_frame_past_the_limit_closes_only_that_socket(rig):
    server = rig.admitted()
    trial = rig.session()

    with pytest.raises(ConnectionClosed):
        rig.connect(trial).send(bytes(MAX_FRAME_BYTES + 1))

    assert server.observations == []
    assert "actions" in rig.connect(trial).infer()


def test_a_reset_before_the_rollout_reaches_the_policy_on_the_rollouts_connection(rig):
    server = rig.admitted()
    client = rig.connect(rig.session())

    assert client.reset() == RESET_REPLY
    assert "actions" in client.infer()

    (reset,) = server.resets
    assert (len(server.requests), reset.keys()) == (1, {"endpoint", "session_id"})


def test_reset_is_answered_after_the_policy_has_gone(rig):
    server = rig.admitted()
    trial = rig.session()
    client = rig.connect(trial)
    client.infer()

    server.stop()

    assert [client.reset(), client.reset()] == [RESET_REPLY] * 2
    assert rig.rollout(trial).failed_at is None


def test_a_failed_reset_is_hidden_and_the_rollout_can_go_on(rig):
    server = rig.admitted()
    server.reset_reply = "Traceback: /srv/alpha/serve.py"
    client = rig.connect(rig.session())
    client.infer()

    assert client.reset() == RESET_REPLY
    assert "actions" in client.infer()
    assert len(server.resets) == 1


def test_an_evaluator_that_leaves_without_a_handshake_leaves_the_policy_reset(rig):
    server = rig.admitted()
    trial = rig.session()
    client = rig.connect(trial)
    client.infer()

    client.socket.socket.shutdown(socket.SHUT_RDWR)

    wait_for(lambda: server.resets and not server.connections)
    assert rig.rollout(trial).failed_at is None


def test_an_idle_socket_gives_the_server_up_and_takes_it_again(rig, monkeypatch):
    monkeypatch.setattr(link, "IDLE_SECONDS", 0.2)
    server = rig.admitted()
    client = rig.connect(rig.session())
    client.infer()

    wait_for(lambda: not server.connections)

    assert "actions" in client.infer()


def test_any_replica_serves_any_ticket(rig):
    server = rig.admitted(needs_session_id=True)
    other = rig.start()
    trial = rig.session()

    for port in (rig.replicas[0].port, other.port):
        client = rig.connect(trial, port=port)
        for _ in range(2):
            assert "actions" in client.infer()

    wait_for(lambda: rig.rollout(trial).inferences == 4)
    assert len({seen["session_id"] for seen in server.observations}) == 1


def test_counts_that_are_being_written_when_the_relay_stops_are_kept(rig, monkeypatch):
    rig.admitted()
    trial, writing, add_all = rig.session(), threading.Event(), rollouts._add_all

    def slowly(db, batch):
        if any(activity.inferences for activity in batch):
            writing.set()
            time.sleep(0.3)
        add_all(db, batch)

    monkeypatch.setattr(rollouts, "_add_all", slowly)
    client = rig.connect(trial)
    client.infer()
    client.infer()
    assert writing.wait(30)
    rig.replicas[0].stop()
    assert rig.rollout(trial).inferences == 2
