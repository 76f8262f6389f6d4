"""Reading experiments on loopback is no publication."""

import pytest

from robot_arena.core.settings import Settings
from robot_arena.local.arena import reaches_only_this_machine
from tests.experiments.lab import Lab
from tests.support.api import Api


@pytest.mark.parametrize(
    "opened",
    [{"host": "0.0.0.0"}, {"trusted_proxies": 1}, {"relay_url": "wss://relay.example.org"}],
)
def test_an_arena_with_a_proxy_or_another_address_reaches_further(opened):
    assert reaches_only_this_machine(Settings())
    assert not reaches_only_this_machine(Settings(**opened))


@pytest.mark.parametrize("backend", ["embedded"])
def test_only_this_machine_reads_them_and_only_until_the_arena_is_opened(open_runtime):
    api = Api(open_runtime(open_on_loopback=True))
    lab = Lab(api)
    (round_,) = lab.play(1)
    paths = (lab.path, f"{lab.path}/export", f"/sessions/{round_['session_id']}")

    def statuses(api, **headers):
        return {api.visitor.send("GET", path, headers=headers).status_code for path in paths}

    assert statuses(api) == statuses(api, Origin="http://localhost") == {200}
    shown = api.visitor.get(lab.path)
    assert not (shown["published"] or shown["needs_sign_in"] or shown["manageable"])
    for header, value in {
        "Host": "arena.example.org",
        "Origin": "https://example.org",
        "X-Forwarded-For": "192.0.2.1",
        "Forwarded": "for=192.0.2.1",
    }.items():
        assert statuses(api, **{header: value}) == {404}, header
    assert statuses(Api(open_runtime())) == {404}
