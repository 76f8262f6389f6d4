"""Every address here is a server of the test's own, on loopback."""

import ssl

import numpy as np
import pytest
import trustme

from robot_arena.relay import dialling
from robot_arena.wire.codec import RESET_REPLY
from tests.support.policy_servers import CONFIG
from tests.support.waiting import wait_for

TOKEN = "Api-Key s3cr3t-k3y"


@pytest.fixture
def certified(tmp_path, monkeypatch):
    """Makes a server's TLS context, from an authority that the relay trusts."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    dialling._tls.cache_clear()

    def context(name="127.0.0.1", by=authority):
        made = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        by.issue_cert(name).configure_cert(made)
        return made

    yield context
    dialling._tls.cache_clear()


def error_of(rig, url, name="alpha", **values):
    rig.register(url, name, **values)
    return rig.checked(name).error


def test_a_server_behind_wss_a_path_and_a_token(rig, certified):
    server = rig.admitted(
        values={"authorization": TOKEN}, ssl=certified(), path="/v1/ws?m=2", authorization=TOKEN
    )

    assert "actions" in rig.connect(rig.session()).infer()
    assert server.url.startswith("wss://")
    assert "Sec-WebSocket-Extensions" not in server.requests[0].headers


def test_the_owner_is_told_what_is_wrong_with_the_address(rig, certified):
    rig.start()
    plain, secure = rig.server(path="/ws", authorization=TOKEN), rig.server(ssl=certified())

    for name, (url, cause) in enumerate(
        [
            (plain.url, "HTTP 401: check the token"),
            (f"{plain.url}/other", "HTTP 404: check the URL's path"),
            (plain.url.replace("ws:", "wss:"), "ws://"),
            (secure.url.replace("wss:", "ws:"), "wss://"),
            (rig.server(ssl=certified(by=trustme.CA())).url, "certificate is not trusted"),
            (rig.server(ssl=certified("other.example")).url, "certificate is not trusted"),
        ]
    ):
        assert cause in error_of(rig, url, str(name))


def test_a_plain_openpi_server_gets_no_endpoint_and_no_reset(rig):
    server = rig.admitted(
        values={"openpi_config": CONFIG, "authorization": TOKEN},
        openpi=True,
        authorization=TOKEN,
        greeting={"reset_pose": [0.0] * 7},
        reply={"actions": np.zeros((15, 8)), "server_timing": {"infer_ms": 70}},
    )
    client = rig.connect(rig.session())

    assert client.config == CONFIG
    assert list(client.infer()) == ["actions"]
    assert client.reset() == RESET_REPLY

    wait_for(lambda: not server.connections)
    (seen,) = server.observations
    assert "endpoint" not in seen


def test_an_action_space_is_never_guessed_or_overruled(rig):
    rig.start()
    plain, other = rig.server(openpi=True), rig.server(action_space="joint_position")

    assert "never guessed" in error_of(rig, plain.url)
    assert "declares joint_position" in error_of(rig, other.url, "beta", openpi_config=CONFIG)
    assert plain.observations == other.observations == []


def test_proxies_in_the_environment_are_ignored(rig, monkeypatch):
    proxy = rig.server()
    for name in ("http_proxy", "https_proxy", "ws_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.port}")

    rig.admitted()

    assert "actions" in rig.connect(rig.session()).infer()
    assert proxy.requests == []


def test_by_default_loopback_is_refused_before_any_connection(rig):
    rig.start(policy_networks="")
    server = rig.server()

    for host in ("127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"):
        assert "ARENA_POLICY_NETWORKS" in error_of(rig, f"ws://{host}:{server.port}", host)

    assert server.requests == []


def test_the_rule_holds_when_a_session_connects_whatever_the_check_found(rig):
    server = rig.admitted()
    trial = rig.session()
    strict = rig.start(policy_networks="")
    rig.replicas[0].stop()

    assert "Policy A failed" in rig.connect(trial, port=strict.port).infer()
    assert server.requests == []


def test_the_rule_holds_across_a_redirect(rig):
    rig.start(policy_networks="127.0.0.1")
    unlisted = rig.server(host="127.0.0.2")

    assert "not public" in error_of(rig, rig.server(redirect=unlisted.url).url)
    assert unlisted.requests == []


def test_a_token_follows_a_redirect_only_within_its_origin(rig):
    rig.start()
    elsewhere, moved = rig.server(), rig.server(redirect="/new", authorization=TOKEN)
    rig.register(rig.server(redirect=elsewhere.url).url, "away", authorization=TOKEN)
    rig.register(moved.url, "moved", authorization=TOKEN)

    assert rig.checked("away").format_ok
    assert rig.checked("moved").format_ok
    assert "Authorization" not in elsewhere.requests[0].headers


def test_a_redirect_may_not_loop_or_leave_tls(rig, certified):
    rig.start()
    plain = rig.server()

    assert "more than 5 times" in error_of(rig, rig.server(redirect="/").url)
    downgrade = rig.server(ssl=certified(), redirect=plain.url)
    assert "not encrypted" in error_of(rig, downgrade.url, "beta")
    assert plain.requests == []
