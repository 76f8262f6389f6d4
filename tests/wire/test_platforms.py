import json
import re

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from robot_arena.wire.config import checked_config
from robot_arena.wire.platforms import (
    BUILT_IN,
    PlatformError,
    local_platform,
    parse_platform,
    read_platform,
)
from robot_arena.wire.safety import UnsafeValues
from tests.support.platforms import (
    ARM,
    ARM_FILE,
    ARM_GREETING,
    arm_file,
    arm_observation,
    checked_actions,
)

CONFIG = checked_config(ARM_GREETING, ARM)


def played(rows, platform=ARM, position=(10, 20, 30)):
    return checked_actions({"actions": rows}, CONFIG, platform, arm_observation(position))


@pytest.mark.parametrize("platform", [ARM, *BUILT_IN.values()], ids=lambda each: each.name)
def test_a_platform_survives_its_file_form(tmp_path, platform):
    (path := tmp_path / "robot.yaml").write_text(platform.to_yaml())
    assert read_platform(path) == platform


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [yaml.safe_dump(ARM_FILE), json.dumps(ARM_FILE, indent="\t")])
def test_a_file_is_read_as_editors_save_it(tmp_path, text, encoding):
    (tmp_path / "arm.yml").write_text(text.replace("100", "1e2"), encoding, newline="\r\n")
    assert local_platform("arm.yml", tmp_path) == ARM


def test_a_key_left_empty_is_left_out():
    assert parse_platform(ARM_FILE | {"cameras": None}).cameras == ()


def test_a_name_is_built_in_in_any_case_or_else_left_to_the_arena(tmp_path):
    assert local_platform(" aloha", tmp_path) is BUILT_IN["ALOHA"]
    assert local_platform("so101", tmp_path) is None
    assert local_platform("~nobody-at-all/" + "x" * 300, tmp_path) is None
    with pytest.raises(PlatformError, match=r"missing\.yaml: No such file"):
        local_platform("missing.yaml", tmp_path)


def test_a_file_cannot_widen_a_built_in_platform(tmp_path):
    (tmp_path / "arm.json").write_text(json.dumps(ARM_FILE | {"name": "droid"}))
    with pytest.raises(PlatformError, match="name: DROID is built in"):
        local_platform("arm.json", tmp_path)


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        (ARM_FILE | {"camera": []}, "unknown key 'camera'; did you mean cameras?"),
        (arm_file(maxstep=3), "actions.joint_position: unknown key 'maxstep'"),
        (arm_file(low=[0, 0]), "actions.joint_position: low has 2 values and high has 3"),
        (arm_file(low=[0, 95, 0]), "joint_position: low (95) is above high (90) in column 1"),
        (arm_file(high=[1, 1, float("inf")]), "actions.joint_position.high.2"),
        (arm_file(high=[1, 1, float("nan")]), "actions.joint_position.high.2"),
        (arm_file(low=[[0, 0, 0]]), "actions.joint_position.low.0"),
        (arm_file(max_step=0), "max_step must be above 0"),
        (arm_file(max_step=True), "max_step.0: must be a number"),
        (arm_file(max_step=[1, 2]), "max_step has 2 values; give 1 or 3"),
        (arm_file(tolerance=-1), "tolerance must not be negative"),
        (arm_file(binary=[3]), "binary: 3 is not a column"),
        (ARM_FILE | {"actions": {}}, "actions: "),
        (ARM_FILE | {"actions": {"joint_position": {}}}, "actions.joint_position.low"),
        (ARM_FILE | {"rate": 0}, "rate: must be greater than or equal to 0.1"),
        (ARM_FILE | {"state": {"joint_position": 0}}, "state.joint_position"),
        (ARM_FILE | {"state": {"joint_position": 4}}, "the state of the same name, which has 4"),
        (ARM_FILE | {"cameras": ["front", "Front"]}, "front is named twice"),
        (ARM_FILE | {"cameras": ["joint_position"]}, "joint_position is named twice"),
        (ARM_FILE | {"cameras": ["trajectory"]}, "cameras: trajectory"),
        (ARM_FILE | {"cameras": ["../front"]}, "cameras.0: holds a space or another"),
        (ARM_FILE | {"rest": {"joint_position": [0]}}, "rest.joint_position"),
        (ARM_FILE | {"official_keys": True}, "official_keys: the cameras must be"),
    ],
)
def test_a_faulty_description_is_refused_by_name(description, cause):
    with pytest.raises(PlatformError, match=re.escape(cause)):
        parse_platform(description)


def test_a_value_is_clipped_within_the_tolerance_and_refused_past_it():
    lenient = parse_platform(arm_file(tolerance=[0, 0, 5], max_step=None))
    assert played([[90, 0, -5]], lenient).tolist() == [[90, 0, 0]]
    with pytest.raises(UnsafeValues, match=r"90\.5 in column 0, where the limits are -90 to 90"):
        played([[90.5, 0, 0]], lenient)


@pytest.mark.parametrize("space", ["joint_velocity", "cartesian_velocity"])
def test_droid_gets_no_velocity_that_its_own_assertion_would_refuse(space):
    droid = BUILT_IN["DROID"]
    row = np.resize([1.02, -1.02], droid.actions[space].width)
    sent = checked_actions({"actions": row}, checked_config({"action_space": space}, droid), droid)
    assert sent.tolist() == [np.sign(row).tolist()]


def test_a_policy_may_leave_an_arm_where_it_rests_outside_its_limits():
    assert played([[92, 0, 0]], position=(92, 0, 0)).tolist() == [[90, 0, 0]]
    with pytest.raises(UnsafeValues):
        played([[93, 0, 0]], position=(92, 0, 0))


def test_a_jump_becomes_steps_from_the_state_and_then_from_the_last_target():
    assert played([[60, 25, 0]] * 3).tolist() == [[30, 25, 10], [50, 25, 0], [60, 25, 0]]


@given(
    arrays(float, (5, 3), elements=st.floats(0, 90)), arrays(float, 3, elements=st.floats(0, 90))
)
def test_no_step_is_longer_than_max_step_and_checking_twice_changes_nothing(rows, position):
    once = played(rows, position=position)
    assert abs(np.diff(once, axis=0, prepend=[position])).max() <= 20 + 1e-4
    np.testing.assert_allclose(played(once, position=position), once, atol=1e-4)


def test_a_command_stays_near_the_live_state_or_without_one_near_the_last_target():
    space, target = "joint_position", np.array([90, 0, 100], np.float32)
    assert ARM.command(space, target, {space: [0, 0, 95]}, [80, 0, 0]).tolist() == [20, 0, 100]
    blind = parse_platform(ARM_FILE | {"state": {}})
    assert blind.command(space, target, {}, [0, 0, 0]).tolist() == [20, 0, 20]
    assert blind.command(space, target, {}).tolist() == target.tolist()


def test_droids_gripper_is_open_or_closed():
    command = BUILT_IN["DROID"].command("joint_velocity", [0.6] * 8, {})
    np.testing.assert_allclose(command, [0.6] * 7 + [1])


def test_a_robot_may_differ_from_its_platform_only_in_limits_and_missing_cameras():
    assert ARM.mismatch(parse_platform(arm_file(low=[0, 0, 0]) | {"cameras": ["hand"]})) is None
    for key, value in (("rate", 15), ("cameras", ["top"]), ("state", {"joint_position": 2})):
        assert ARM.mismatch(parse_platform(ARM_FILE | {key: value})).startswith(key)
    assert "actions" in ARM.mismatch(parse_platform(arm_file(low=[0] * 4, high=[1] * 4)))
