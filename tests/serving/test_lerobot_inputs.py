"""Matching a checkpoint's inputs with a platform."""

import numpy as np
import pytest

from robot_arena.foreign.errors import DriverError
from robot_arena.serving.lerobot_inputs import match_inputs, uncertain_cameras
from robot_arena.wire.platforms import BUILT_IN
from tests.support.platforms import ARM

STATE, SCENE = "observation.state", "observation.environment_state"


def about(inputs, kind="act", trained=None):
    known = {"trained": trained or {}, "renamed": [], "pads_state": kind != "act"}
    found = {"type": kind, "inputs": inputs, **known}
    return found | {"optional": uncertain_cameras(found)}


def images(*names):
    return {f"observation.images.{name}": [3, 4, 4] for name in names}


@pytest.mark.parametrize(
    ("sizes", "named", "parts"),
    [
        ({"joint_position": 6}, [], ["joint_position"]),
        ({"joint_position": 6, "state": 6}, [], ["state"]),
        ({"arm": 5, "gripper": 1}, [], ["arm", "gripper"]),
        ({"arm": 6, "force": 3}, [], ["arm"]),
        ({"gripper": 1, "arm": 5, "force": 3}, ["arm", "gripper"], ["arm", "gripper"]),
    ],
)
def test_the_state_is_found_by_name_or_size(sizes, named, parts):
    inputs = match_inputs(about({STATE: [6], SCENE: [6]}), None, {}, named)
    assert inputs.sources(sizes | {"environment_state": 6}) == {
        STATE: parts,
        SCENE: ["environment_state"],
    }


def test_an_ambiguous_state_is_refused():
    with pytest.raises(DriverError, match=r"has 6 values.*--state names the parts"):
        match_inputs(about({STATE: [6]}), None, {}, []).sources({"left": 6, "right": 6})


def test_cameras_are_renamed_and_each_gets_its_own_size():
    shapes = {"observation.images.top": [3, 4, 6], "observation.images.cam_low": [3, 2, 2]}
    inputs = match_inputs(about(shapes), BUILT_IN["ALOHA"], {"top": "cam_high"}, [])
    image = np.zeros((*inputs.resolution, 3), np.uint8)

    taken = inputs.taken_from({"observation/cam_high": image, "observation/cam_low": image})
    assert [taken[name].shape for name in shapes] == [(4, 6, 3), (2, 2, 3)]
    with pytest.raises(DriverError, match="cameras are top, cam_low, not side"):
        match_inputs(about(shapes), None, {"side": "cam_high"}, [])


def test_a_fine_tune_without_statistics_takes_the_cameras_and_state_that_there_are():
    inputs = match_inputs(about({STATE: [32], **images("front", "spare")}, "pi05"), ARM, {}, [])
    image = np.zeros((6, 8, 3), np.uint8)

    taken = inputs.taken_from(
        {"observation/joint_position": np.ones(3), "observation/front": image}
    )
    assert {name: values.shape for name, values in taken.items()} == {
        STATE: (3,),
        "observation.images.front": (6, 8, 3),
    }


def test_a_fine_tune_of_another_arm_is_refused():
    with pytest.raises(DriverError, match="has 6 values"):
        match_inputs(about({STATE: [32]}, "pi05", {STATE: [6]}), ARM, {}, [])


def test_liberos_images_are_turned_as_lerobot_turns_them():
    checkpoint = about({STATE: [8], **images("image", "image2")}, "pi05")
    image = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    step = {"observation/state": np.zeros(8), "observation/wrist_image": image}

    taken = match_inputs(checkpoint, BUILT_IN["LIBERO"], {}, []).taken_from(step)
    assert np.array_equal(taken["observation.images.image2"], np.rot90(image, 2))
