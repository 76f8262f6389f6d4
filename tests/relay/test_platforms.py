"""Rollouts and checks on platforms other than DROID, and openpi's presets."""

import json

import numpy as np
import pytest

from robot_arena.cli.output import CommandError, Format
from robot_arena.cli.policies.policy_check import check
from robot_arena.core.database.tables.platforms import PlatformDescription
from robot_arena.wire.config import STATION_HEADERS
from robot_arena.wire.platforms import BUILT_IN
from tests.relay.rig import refusal
from tests.support.platforms import ARM, ARM_GREETING, arm_observation, hold_still
from tests.support.policy_servers import CONFIG, PolicyServer, observation

NOTICE = "Policy A failed"


@pytest.fixture
def arm(rig):
    with rig.database.write() as db:
        db.add(PlatformDescription(name=ARM.name, description=ARM.to_mapping()))
    return rig.admitted(values={"platform": "ARM"}, greeting=ARM_GREETING, reply=hold_still)


def openpi(rig, preset, rows, width):
    values = {"platform": preset.upper(), "openpi_config": {"preset": preset}}
    chunk = np.linspace(0, 1, rows)[:, None].repeat(width, 1)
    return rig.admitted(values=values, openpi=True, reply={"actions": chunk, "server_timing": {}})


def failed_step(capsys, server, **options):
    with pytest.raises(CommandError):
        check(server.url, output=Format.JSON, **options)
    (failed,) = (s for s in json.loads(capsys.readouterr().out)["steps"] if not s["ok"])
    return failed


def test_a_stored_platform_gives_its_keys_and_limits_to_the_relay(rig, arm):
    client = rig.connect(trial := rig.session())
    arm.script = [{"actions": [[90, 20, 30]] * 2}, *[{"actions": [[9000, 0, 0]]}] * 2]

    assert client.config["cameras"] == ["front", "hand"]
    assert "observation/joint_position has shape (7,)" in client.send(observation())
    assert client.send(arm_observation())["actions"].tolist() == [[30, 20, 30], [50, 20, 30]]
    assert arm.observations[0].keys() == {"endpoint", *arm_observation()}
    assert NOTICE in client.send(arm_observation())
    assert rig.rollout(trial).observed


def test_a_policy_that_a_state_out_of_range_leads_astray_does_not_forfeit(rig, arm):
    client = rig.connect(trial := rig.session())
    arm.reply = lambda seen: {"actions": seen["observation/joint_position"] + 1}

    assert NOTICE in client.send(arm_observation((500, 0, 0)))
    assert not rig.rollout(trial).observed


def test_a_platform_without_limits_gets_no_check_and_no_rollout(rig):
    rig.start()
    stranded = rig.server()
    rig.register(stranded.url, "stranded", platform="FRANKA")
    rig.admitted()

    status, text = refusal(lambda: rig.connect(rig.session("stranded", "stranded")))

    assert (status, stranded.requests) == (403, [])
    assert "FRANKA has no limits" in text


def test_a_velocity_a_little_past_one_is_clipped_for_droid(rig):
    rig.admitted(action_space="cartesian_velocity", reply={"actions": np.full((3, 7), 1.02)})
    assert rig.connect(rig.session()).infer()["actions"].tolist() == [[1] * 7] * 3


def test_the_droid_preset_pads_for_the_official_client_and_plays_eight_rows(rig):
    server, trial = openpi(rig, "droid", 15, 8), rig.session()
    official = rig.connect(trial)
    white = np.full((126, 224, 3), 255, np.uint8)

    reply = official.infer(**{"observation/wrist_image_left": white})

    assert official.config == CONFIG | {"image_resolution": [126, 224]}
    np.testing.assert_allclose(reply["actions"][:, 0], np.arange(8) / 14, atol=1e-6)
    seen = server.observations[0]["observation/wrist_image_left"]
    np.testing.assert_array_equal(seen, np.pad(white, ((49, 49), (0, 0), (0, 0))))
    ours = rig.connect(trial, "B", additional_headers=STATION_HEADERS)
    assert (ours.config["image_resolution"], ours.config["pad_images"]) == ([224, 224], True)
    assert "actions" in ours.infer()


def test_the_aloha_preset_nests_the_images_that_the_station_has_channels_first(rig):
    server = openpi(rig, "aloha", 50, 14)
    image = np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)
    message = {
        "prompt": "put the cup in the bowl",
        "observation/joint_position": np.arange(14) / 14,
    }
    client = rig.connect(rig.session())

    assert "cam_high is missing" in client.send(message | {"observation/cam_low": image})
    reply = client.send(message | {"observation/cam_high": image})

    assert reply["actions"].shape == (25, 14)
    (seen,) = server.observations
    assert (seen.keys(), seen["images"].keys()) == ({"state", "images", "prompt"}, {"cam_high"})
    np.testing.assert_array_equal(seen["state"], message["observation/joint_position"])
    np.testing.assert_array_equal(seen["images"]["cam_high"], np.moveaxis(image, 2, 0))


def test_the_libero_preset_turns_the_images_and_plays_five_rows(rig):
    server = openpi(rig, "libero", 10, 7)
    image = np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)
    images = dict.fromkeys(("observation/image", "observation/wrist_image"), image)
    message = {"prompt": "put the cup in the bowl", "observation/state": np.zeros(8), **images}

    assert rig.connect(rig.session()).send(message)["actions"].shape == (5, 7)

    assert server.observations[0].keys() == message.keys()
    for key in images:
        np.testing.assert_array_equal(server.observations[0][key], np.rot90(image, 2))


def test_a_configuration_without_a_preset_is_stretched_and_played_whole(rig):
    rig.admitted(values={"openpi_config": CONFIG}, openpi=True)
    client = rig.connect(rig.session())
    assert (client.config, len(client.infer()["actions"])) == (CONFIG, 10)


@pytest.mark.parametrize(
    ("fields", "step", "cause"),
    [
        ({}, "configuration", "ALOHA has joint_position, not joint_velocity"),
        ({"action_space": "joint_position"}, "shapes", "takes (N, 14) on ALOHA"),
        ({"action_space": "joint_position", "platform": "DROID"}, "configuration", "is for DROID"),
    ],
)
def test_a_policy_for_another_platform_fails_its_check(capsys, fields, step, cause):
    with PolicyServer(**fields) as server:
        failed = failed_step(capsys, server, platform="aloha")
    assert failed["name"] == step
    assert cause in failed["message"]


@pytest.mark.parametrize("space", ["joint_position", "cartesian_position"])
def test_velocities_declared_as_positions_fail_the_check(capsys, space):
    width = BUILT_IN["DROID"].actions[space].width
    with PolicyServer(action_space=space, reply={"actions": np.zeros((4, width))}) as server:
        assert "look like velocities" in failed_step(capsys, server)["message"]

        server.reply = lambda seen: {"actions": np.append(seen[f"observation/{space}"] + 0.1, 1)}
        check(server.url)


def test_where_the_pose_is_made_up_only_noise_about_zero_looks_like_velocities(capsys, tmp_path):
    (file := tmp_path / "arm.yaml").write_text(ARM.to_yaml())
    noise = {"actions": [[0.3, -0.2, 0.5], [-0.1, 0.4, 0]]}
    with PolicyServer(greeting=ARM_GREETING, reply=noise) as server:
        assert "look like velocities" in failed_step(capsys, server, platform=str(file))["message"]

        server.reply = {"actions": np.zeros((2, 3))}
        check(server.url, platform=str(file))


@pytest.mark.parametrize(
    "reply",
    [
        {"actions": {b"nd": True, b"type": "<f4", b"shape": [1, 8], b"data": bytes(32)}},
        "Traceback ...\nAttributeError: 'dict' object has no attribute 'shape'",
    ],
)
def test_the_check_names_msgpack_numpys_dialect(capsys, reply):
    with PolicyServer(reply=reply) as server:
        assert "msgpack-numpy package" in failed_step(capsys, server)["message"]
