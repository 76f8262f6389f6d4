"""How a policy's chunks are played: what the relay passes on, and what it lays over a handshake."""

import asyncio
import json
import time

import numpy as np
import pytest

from robot_arena.core.database.tables.experiments import IN_EXPERIMENT
from robot_arena.relay.addresses import ANYWHERE
from robot_arena.relay.format_check import check_format
from robot_arena.relay.records import policy_server
from robot_arena.relay.upstream import PolicyServer as Reach
from robot_arena.wire.config import OVERLAP, PLAYBACK_HEADER, STATION_HEADERS, too_short
from robot_arena.wire.openpi import OpenpiConfig
from robot_arena.wire.platforms import BUILT_IN
from tests.support import rows
from tests.support.policy_servers import PolicyServer

CHUNK = np.full((15, 8), 0.25, np.float32)
JOINTS, GRIPPER = CHUNK[None, :, :7], CHUNK[None, :, 7:]
DROID_PRESET = {"openpi_config": {"preset": "droid", "image_resolution": [8, 8]}}


def check(server, platform="DROID", **stated):
    reach = Reach(
        url=server.url, authorization=None, platform=BUILT_IN[platform], networks=ANYWHERE,
        openpi_config=OpenpiConfig(**stated) if stated else None, connect_seconds=9,
        reply_seconds=9,
    )  # fmt: skip
    return asyncio.run(check_format(reach, 10))


def test_an_entrys_settings_replace_the_servers_and_its_rows_stay_untold(rig):
    playback = {"execution": "overlap", "blend": 2, "rows": 6}
    server = rig.admitted(values={"playback": playback})
    client = rig.connect(rig.session(), additional_headers=STATION_HEADERS)

    assert (client.config["execution"], client.config["blend"]) == ("overlap", 2)
    assert "rows" not in client.config
    assert len(client.infer()["actions"]) == 6
    assert json.loads(server.requests[0].headers[PLAYBACK_HEADER]) == playback
    assert OVERLAP in rig.health().needs


@pytest.mark.parametrize(
    ("playback", "problem"),
    [({"execution": "rtc"}, "does not offer rtc"), ({"blend": 2}, "needs `execution: overlap`")],
)
def test_a_setting_that_the_server_lacks_fails_its_check(rig, playback, problem):
    rig.start()
    rig.register(rig.server().url, playback=playback)
    assert problem in rig.checked().error


@pytest.mark.parametrize(
    ("asks", "passed"), [({"execution": "rtc", "takes_seed": True}, 3), ({}, 0)]
)
def test_unplayed_rows_and_the_seed_reach_only_a_policy_that_asks(rig, asks, passed):
    server, sent = rig.admitted(**asks), {"unplayed": CHUNK[:4], "delay": 2, "seed": 7}
    client = rig.connect(rig.session(), additional_headers=STATION_HEADERS)
    assert len(client.infer(**sent)["actions"]) == 10

    [seen] = server.observations
    assert sum(key in seen and np.array_equal(seen[key], sent[key]) for key in sent) == passed
    if passed:
        assert "unplayed has shape" in client.infer(**sent | {"unplayed": CHUNK[:, :3]})


@pytest.mark.parametrize(("playback", "played"), [(None, 8), ({"execution": "overlap"}, 15)])
def test_overlap_gets_all_of_openpis_chunk(rig, playback, played):
    values = DROID_PRESET | {"playback": playback}
    rig.admitted(values=values, openpi=True, reply={"actions": CHUNK})
    client = rig.connect(rig.session(), additional_headers=STATION_HEADERS)
    assert len(client.infer()["actions"]) == played


def test_our_station_gets_the_rows_unchanged_and_the_official_client_clipped(rig):
    rig.admitted(reply={"actions": np.full((1, 8), 1.05)})
    trial = rig.session()
    assert rig.connect(trial, additional_headers=STATION_HEADERS).infer()["actions"].min() > 1
    assert rig.connect(trial, "B").infer()["actions"].max() == 1


def test_a_policy_that_loads_on_demand_does_so_before_the_greeting(rig):
    server = rig.admitted(loads_on_demand=True)
    client = rig.connect(rig.session(), additional_headers=STATION_HEADERS)
    assert len(server.resets) == 1
    assert "loads_on_demand" not in client.config


@pytest.mark.parametrize(("operator", "reached"), [(True, True), (False, False)])
def test_only_an_operators_experiment_reaches_the_operators_networks(runtime, operator, reached):
    settings = runtime.settings.model_copy(update={"operator_networks": "127.0.0.1"})
    with runtime.database.write() as db:
        owner = rows.account(db, "owner@example.org")
        owner.operator = operator
        for status in (IN_EXPERIMENT, "approved"):
            policy = rows.policy(db, status, url="ws://127.0.0.1")
            policy.owner, policy.status = owner, status
            networks = policy_server(policy, BUILT_IN["DROID"], settings).networks
            assert bool(networks) == (reached and status == IN_EXPERIMENT)


@pytest.mark.parametrize(
    ("reply", "stated"),
    [
        (CHUNK, {}),
        (CHUNK[None], {}),
        ({"gripper_position": GRIPPER, "eef_9d": JOINTS, "joint_velocity": JOINTS}, {}),
        ({"actions": {"hand": GRIPPER[0], "arm": JOINTS[0]}}, {"action_keys": ["arm", "hand"]}),
    ],
)
def test_vllm_omnis_replies_pass_through_the_openpi_protocol(reply, stated):
    with PolicyServer(openpi=True, greeting={"needs_session_id": True}, reply=reply) as server:
        findings = check(server, preset="droid", **stated)
    assert findings.error is None
    assert "(8, 8)" in findings.steps[3].message
    assert "session_id" in server.observations[0]


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ({"type": "error", "message": "Internal inference error"}, "an error:\nInternal inference"),
        (
            {"arm": JOINTS, "hand": GRIPPER},
            "the reply has arm, hand: send 'actions', or give action_",
        ),
    ],
)
def test_vllm_omnis_failures_are_explained(reply, problem):
    with PolicyServer(openpi=True, reply=reply) as server:
        assert problem in check(server, preset="droid").error


def test_openpis_reset_pose_becomes_the_starting_pose_if_it_is_within_the_limits():
    def stay(observation):
        return {"actions": observation["state"]}

    pose = [0, -1.5, 1.5, 0, 0, 0]
    with PolicyServer(openpi=True, greeting={"reset_pose": pose}, reply=stay) as server:
        assert check(server, "ALOHA", preset="aloha").config.start_pose == (*pose, 1) * 2
        server.greeting = {"reset_pose": [9] * 6}
        assert "start_pose: must be 14 positions" in check(server, "ALOHA", preset="aloha").error


def test_the_rate_that_a_chunk_can_hold_at_300_ms():
    assert too_short(18, 30, 0.3) is None
    assert too_short(10, 30, 0.3).endswith(
        "10 rows is too short to cover 300 ms: it can hold 16.7 Hz, not 30"
    )


def test_the_format_check_says_that_a_chunk_is_too_short():
    def slowly(observation):
        time.sleep(0.05)
        return {"actions": CHUNK[:1]}

    with PolicyServer(execution="overlap", reply=slowly) as server:
        findings = check(server)
    assert findings.error is None
    assert "a chunk of 1 rows is too short" in findings.steps[-1].message
