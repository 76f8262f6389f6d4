import base64

import pytest
from websockets.exceptions import ConnectionClosed

from robot_arena.wire.codec import RESET_REPLY
from tests.relay.rig import readiness, refusal
from tests.support.waiting import poller, wait_for


def test_a_wrong_ticket_is_refused(rig):
    server = rig.admitted()
    trial, other, direct = rig.session(), rig.session(), rig.session(relayed=False)
    at = f"127.0.0.1:{rig.replicas[0].port}"

    for credentials in [
        "",
        "A:nonsense@",
        f"A:{trial.public_id}_{'0' * 32}@",
        f"A:{trial.public_id}_{other.tickets['A'][-32:]}@",
        f"A:{trial.tickets['B']}@",
        f"C:{trial.tickets['B']}@",
        f"A:{direct.tickets['A']}@",
    ]:
        assert refusal(lambda given=credentials: rig.open(f"ws://{given}{at}"))[0] == 401
    for raw in (b"A:\xff\xfe", b"A:a\0b_c", b"A"):
        header = {"Authorization": f"Basic {base64.b64encode(raw).decode()}"}
        assert poller.get(f"http://{at}", headers=header).status_code == 401

    assert server.requests == []


def test_the_ticket_of_a_session_that_is_over_is_refused(rig):
    server = rig.admitted()
    trial = rig.session()

    for state in ("expired", "completed", "invalid", "restarted", "abandoned", "policy-failed"):
        rig.close_session(trial, state)
        status, text = refusal(lambda: rig.connect(trial))
        assert status == 403
        assert state in text

    assert server.requests == []


def test_after_expiry_an_open_socket_carries_no_inference_but_still_answers_reset(rig):
    server = rig.admitted()
    trial = rig.session()
    client = rig.connect(trial)
    client.infer()

    rig.close_session(trial, "expired")

    wait_for(lambda: not server.connections)
    assert "expired" in client.infer()
    assert client.reset() == RESET_REPLY
    assert (len(server.observations), len(server.resets)) == (1, 1)


def test_a_ticket_carries_one_rollout_at_a_time(rig):
    server = rig.admitted()
    trial = rig.session()
    first, second = rig.connect(trial), rig.connect(trial)

    assert "newer connection" in first.infer()
    assert first.reset() == RESET_REPLY
    assert "actions" in second.infer()

    for _ in range(7):
        rig.connect(trial)
    with pytest.raises(ConnectionClosed):
        first.reset()
    wait_for(lambda: len(server.connections) == 1)


def test_a_full_relay_refuses_until_a_finished_session_can_give_way(rig):
    rig.start(relay_max_connections=2)
    server = rig.admitted()
    earlier, later = rig.session(), rig.session()
    clients = [rig.connect(earlier, label) for label in "AB"]

    assert refusal(lambda: rig.connect(later)) == (503, "This relay is full. Try again.\n")
    assert "actions" in clients[0].infer()
    assert readiness(rig.replicas[0].port) == 200

    rig.close_session(earlier, "completed")
    wait_for(lambda: not server.connections)
    assert "actions" in rig.connect(later).infer()


def test_a_draining_relay_serves_side_b_of_its_sessions_and_no_others(rig):
    rig.admitted()
    (replica,), begun, new = rig.replicas, rig.session(), rig.session()
    rig.connect(begun).socket.close()

    replica.drain()

    assert refusal(lambda: rig.connect(new))[0] == 503
    assert "actions" in rig.connect(begun, "B").infer()
    rig.close_session(begun, "completed")
    wait_for(lambda: not replica.thread.is_alive())


def test_draining_has_a_time_limit_which_is_no_failure_of_the_policy(rig):
    replica = rig.start(relay_drain_seconds=0.1)
    rig.admitted()
    trial = rig.session()
    rig.connect(trial).infer()

    replica.drain()

    wait_for(lambda: not replica.thread.is_alive())
    assert rig.rollout(trial).failed_at is None
