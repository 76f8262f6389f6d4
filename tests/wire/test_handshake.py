import re

import numpy as np
import PIL.Image
import pytest

from robot_arena.wire.codec import UnreadableFrame, pack, unpack
from robot_arena.wire.config import MalformedConfig, checked_config
from robot_arena.wire.images import fitted
from robot_arena.wire.safety import MalformedObservation, checked_observation
from tests.support.platforms import ARM, ARM_GREETING, arm_observation
from tests.support.policy_servers import CONFIG, DROID


def asking(**fields):
    return checked_config(ARM_GREETING | fields, ARM)


def test_a_policy_gets_every_camera_or_those_that_it_declares():
    usual = {"prompt", "observation/joint_position"}
    for declared, cameras in ((None, {"front", "hand"}), (["hand"], {"hand"}), ([], set())):
        sent = checked_observation(arm_observation(), asking(cameras=declared), ARM)
        assert sent.keys() == usual | {f"observation/{camera}" for camera in cameras}


def test_only_an_optional_camera_may_be_missing():
    message = arm_observation() | {"observation/hand": None}
    sent = checked_observation(message, asking(optional_cameras=["hand"]), ARM)
    assert "observation/hand" not in sent
    with pytest.raises(MalformedObservation, match="observation/hand is missing"):
        checked_observation(message, asking(), ARM)


def test_on_droid_declared_cameras_become_the_official_keys():
    config = checked_config(
        {"action_space": "joint_velocity", "cameras": ["wrist", "right"]}, DROID
    )
    assert config.cameras == ("exterior_image_1_left", "wrist_image_left")
    assert config.greeting(DROID) == CONFIG | {"image_resolution": None}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"camera": ["front"]}, "unknown key 'camera'; did you mean cameras?"),
        ({"colour": "blue"}, "unknown key 'colour'"),
        ({"cameras": ["top"]}, "cameras: ARM has front, hand, not top"),
        ({"cameras": "front"}, "cameras: "),
        ({"cameras": ["front"], "optional_cameras": ["hand"]}, "optional_cameras: hand"),
        ({"action_space": "joint_velocity"}, "ARM has joint_position, not joint_velocity"),
        ({"platform": "aloha"}, "platform: the policy is for aloha, not ARM"),
        ({"history": 0}, "history: "),
        ({"history": 8, "image_resolution": [720, 1280]}, "lower image_resolution"),
        ({"image_resolution": [8, 8, 3]}, "image_resolution: "),
        ({"fingerprint": 7}, "fingerprint: must be one line"),
        ({"fingerprint": "a\0b"}, "fingerprint: must be one line"),
    ],
)
def test_a_faulty_handshake_is_refused_by_name(fields, cause):
    with pytest.raises(MalformedConfig, match=re.escape(cause)):
        asking(**fields)


def test_an_official_server_may_add_keys_but_not_misspell_one():
    assert checked_config(CONFIG | {"model": "alpha"}, DROID) == checked_config(CONFIG, DROID)
    with pytest.raises(MalformedConfig, match="did you mean needs_wrist_camera"):
        checked_config(CONFIG | {"need_wrist_camera": False}, DROID)
    with pytest.raises(MalformedConfig, match="has 'actionspace' but no action_space"):
        checked_config({"actionspace": "joint_velocity"}, DROID)


def test_what_is_passed_on_means_the_same_and_names_no_weights():
    config = asking(fingerprint="abc", platform="arm", metadata={"name": "abc"}, history=2)
    assert "abc" not in str(config.greeting(ARM))
    assert checked_config(config.greeting(ARM), ARM) == config


@pytest.mark.parametrize(
    ("earlier", "expected"), [([], [9, 9]), ([8], [8, 8]), ([7, 8], [7, 8]), ([6, 7, 8], [7, 8])]
)
def test_a_history_always_has_its_full_length_oldest_first(earlier, expected):
    history = [arm_observation([step] * 3) for step in earlier]
    message = arm_observation([9] * 3) | {"history": history}

    sent = checked_observation(unpack(pack(message)), asking(history=3, cameras=["hand"]), ARM)

    assert [step["observation/joint_position"][0] for step in sent["history"]] == expected
    assert sent["history"][0].keys() == {"observation/joint_position", "observation/hand"}


@pytest.mark.parametrize("history", [3, [3], [arm_observation([np.nan] * 3)]])
def test_a_history_is_checked_like_the_observation(history):
    with pytest.raises(MalformedObservation):
        checked_observation(arm_observation() | {"history": history}, asking(history=2), ARM)


@pytest.mark.parametrize(
    ("size", "rows", "columns"),
    [((720, 1280), (49, 175), (0, 224)), ((480, 640), (28, 196), (0, 224)),
     ((640, 480), (0, 224), (28, 196))],
)  # fmt: skip
def test_a_padded_image_keeps_its_proportions_between_centred_black_bars(size, rows, columns):
    white, square = np.full((*size, 3), 255, np.uint8), {"image_resolution": [224, 224]}
    expected = np.zeros((224, 224, 3), np.uint8)
    expected[slice(*rows), slice(*columns)] = 255

    np.testing.assert_array_equal(fitted(white, asking(pad_images=True, **square)), expected)
    assert fitted(white, asking(**square)).min() == 255


def test_an_array_in_msgpack_numpys_dialect_is_named():
    array = {b"nd": True, b"type": "<f4", b"kind": b"", b"shape": [1, 2], b"data": bytes(8)}
    with pytest.raises(UnreadableFrame, match="dialect of the msgpack-numpy package"):
        unpack(pack({"actions": array}))


@pytest.mark.parametrize(("official", "kind"), [(True, "LANCZOS"), (False, "BILINEAR")])
def test_only_the_official_platform_is_stretched_with_the_official_clients_filter(official, kind):
    image = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
    expected = PIL.Image.fromarray(image).resize((20, 20), PIL.Image.Resampling[kind])
    found = fitted(image, asking(image_resolution=[20, 20]), official=official)
    np.testing.assert_array_equal(found, expected)
