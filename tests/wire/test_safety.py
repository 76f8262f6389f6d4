import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from robot_arena.wire.codec import MAX_FRAME_BYTES, pack, unpack
from robot_arena.wire.config import MalformedConfig, PolicyConfig, checked_config
from robot_arena.wire.platforms import Platform
from robot_arena.wire.safety import (
    MAX_PROMPT_LENGTH,
    MalformedObservation,
    UnsafeActions,
    accepted_actions,
    checked_observation,
)
from tests.support.platforms import checked_actions
from tests.support.policy_servers import CONFIG, DROID, observation

JOINTS = checked_config(CONFIG, DROID)


@pytest.mark.parametrize(
    ("space", "width"),
    [("joint_position", 8), ("joint_velocity", 8), ("cartesian_position", 7),
     ("cartesian_velocity", 7)],
)  # fmt: skip
def test_each_action_space_takes_its_own_width(space, width):
    config = PolicyConfig(action_space=space)
    row = np.int8([0, 0, 0, -1, 0, 1, 0, 0][:width])
    for given_as in (row / 1, row.tolist(), [row / 1], row[None]):
        actions = accepted_actions({"actions": given_as}, config, DROID, {})
        np.testing.assert_array_equal(actions, np.float32([row]), strict=True)
    with pytest.raises(UnsafeActions, match="shape"):
        checked_actions({"actions": np.ones((10, 15 - width))}, config, DROID)


@pytest.mark.parametrize(
    ("actions", "cause"),
    [
        (None, "not nothing"),
        ([], "empty"),
        (np.zeros((0, 8)), "empty"),
        (np.zeros((1, 10, 8)), "shape (1, 10, 8)"),
        ([[0] * 8, [0] * 7], "different lengths"),
        (["0"] * 8, "numbers"),
        (np.zeros(8, bool), "numbers"),
        ({"arm": np.zeros(7)}, "is a map"),
        (np.zeros((401, 8)), "401 rows"),
        ([0] * 7 + [np.nan], "not finite"),
        ([-np.inf] + [0] * 7, "not finite"),
        ([1e39] * 8, "not finite as float32"),
        ([0, 0, -11, 0, 0, 0, 0, 0], "-11 in column 2"),
        (np.full(8, -128, np.int8), "-128 in column 0"),
    ],
)
def test_unsafe_actions_are_refused_with_the_cause(actions, cause):
    with pytest.raises(UnsafeActions, match=re.escape(cause)):
        checked_actions({"actions": actions}, JOINTS, DROID)


@given(arrays.arrays(arrays.floating_dtypes() | arrays.integer_dtypes(), (2, 8)))
def test_a_chunk_passes_exactly_when_it_is_within_the_limits(chunk):
    with np.errstate(all="ignore"):
        safe = all(-10 <= value <= 10 for value in chunk.astype(np.float32).ravel().tolist())
    if safe:
        assert np.allclose(
            checked_actions({"actions": chunk}, JOINTS, DROID), np.clip(chunk.astype(float), -1, 1)
        )
    else:
        with pytest.raises(UnsafeActions):
            checked_actions({"actions": chunk}, JOINTS, DROID)


def test_degrees_are_refused_on_droid_but_other_platforms_have_their_own_units():
    reply, config = {"actions": np.full(8, 90)}, PolicyConfig(action_space="joint_position")
    degrees = {"joint_position": {"low": [-180] * 8, "high": [180] * 8}}
    assert (
        checked_actions(reply, config, Platform(name="arm", rate=30, actions=degrees)).max() == 90
    )
    with pytest.raises(UnsafeActions):
        checked_actions(reply, config, DROID)


def test_an_observation_keeps_only_what_the_policy_asked_for():
    extra = {"session_id": "x", "lab": "North", "observation/exterior_image_2_left": None}
    sent = observation(**extra, **{"observation/gripper_position": 0.5})

    kept = checked_observation(sent, JOINTS, DROID)

    assert kept.keys() == observation().keys() - {"endpoint"}
    assert kept["observation/gripper_position"].tolist() == [0.5]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("prompt", b"bytes"),
        ("prompt", "x" * 4001),
        ("observation/joint_position", np.zeros(6)),
        ("observation/joint_position", np.full(7, -128, np.int8)),
        ("observation/cartesian_position", [np.nan] * 6),
        ("observation/gripper_position", None),
        ("observation/wrist_image_left", np.zeros((8, 8, 3))),
        ("observation/wrist_image_left", np.zeros((3, 8, 8), np.uint8)),
        ("observation/exterior_image_1_left", None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_malformed_observation_names_its_key(key, value):
    with pytest.raises(MalformedObservation, match=key):
        checked_observation(observation() | {key: value}, JOINTS, DROID)


def test_a_configuration_may_hold_numpy_values_and_loses_other_keys():
    stated = CONFIG | {"image_resolution": np.array([8, 8]), "n_external_cameras": np.int64(1)}
    stated |= {"needs_wrist_camera": np.True_, "name": "alpha"}
    assert checked_config(unpack(pack(stated)), DROID) == JOINTS


@pytest.mark.parametrize(
    "change",
    [
        {"action_space": "torque"},
        {"action_space": np.zeros(3)},
        {"image_resolution": [100_000, 100_000]},
        {"image_resolution": [0, 8]},
        {"image_resolution": [1920, 1920], "needs_stereo_camera": True},
    ],
)
def test_a_configuration_past_the_limits_is_refused(change):
    with pytest.raises(MalformedConfig, match=next(iter(change))):
        checked_config(CONFIG | change, DROID)


def test_the_largest_observation_that_can_be_asked_for_fits_in_a_frame():
    largest = {
        "image_resolution": [720, 1280],
        "n_external_cameras": 2,
        "needs_stereo_camera": True,
    }
    assert len(pack(observation(CONFIG | largest, "𝄞" * MAX_PROMPT_LENGTH))) <= MAX_FRAME_BYTES
