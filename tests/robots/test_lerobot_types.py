"""Every robot class in LeRobot, with imitation hardware."""

import json
import os
import subprocess

import pytest

from robot_arena.wire.platforms import parse_platform
from tests.robots.conftest import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

DEGREES, NORMALISED = {"deg", "0..100"}, {"-100..100", "0..100"}
# The units, and whether the arm goes limp when its process ends.
DRIVEN = {
    "bi_openarm_follower": ({"deg"}, None),
    "bi_rebot_b601_follower": ({"deg"}, None),
    "bi_so_follower": (DEGREES, False),
    "bi_yam_follower": (DEGREES, True),
    "earthrover_mini_plus": ({"throttle"}, None),
    "hope_jr_arm": ({"-100..100"}, False),
    "hope_jr_hand": ({"0..100"}, False),
    "koch_follower": (NORMALISED, False),
    "omx_follower": (NORMALISED, False),
    "openarm_follower": ({"deg"}, None),
    "rebot_b601_follower": ({"deg"}, None),
    "so100_follower": (DEGREES, False),
    "so101_follower": (DEGREES, False),
    "yam_follower": (DEGREES, True),
}
REFUSED = {
    "lekiwi": "limits: lekiwi states none for x.vel, y.vel, theta.vel",
    "lekiwi_client": "units: lekiwi_client states none for arm_shoulder_pan.pos",
    "sim": "sim cannot be driven",
    "unitree_g1": "unitree_g1 cannot be driven",
}


@pytest.fixture(scope="module")
def found(lerobot_python, tmp_path_factory):
    script = ROOT / "tests/robots/stand_ins/lerobot_robots.py"
    command = [lerobot_python, script, tmp_path_factory.mktemp("robots")]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "clients")}
    done = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def test_every_type_has_known_units_or_is_refused_by_name(found):
    assert found["types"].keys() == {*DRIVEN, *REFUSED}
    for kind, message in REFUSED.items():
        assert message in found["types"][kind]
    for kind, expected in DRIVEN.items():
        outcome = found["types"][kind]
        assert not isinstance(outcome, str), outcome
        (limits,) = parse_platform(outcome["platform"]).actions.values()
        assert ({*limits.units}, outcome["limp"]) == expected, kind
    assert "torques" in found["stated"]["torques"]
    assert "wrist_roll.pos is in deg, not rad" in found["stated"]["contradicted"]


def test_a_mobile_base_stops_while_its_arm_keeps_its_target(found):
    for kind in ("lekiwi", "lekiwi_client"):
        platform = parse_platform(found["stated"][kind]["platform"])
        assert platform.actions["action"].units[4:] == ("deg", "0..100", "m/s", "m/s", "deg/s")
        command = platform.command("action", [80] + [0] * 8, {"state": [10] + [0] * 8})
        assert command[0] == pytest.approx(28, abs=0.1)
    assert found["base"] == [[5, 0.2], [5, 0], [5, 0]]


def test_a_slow_arm_reaches_its_start_and_its_rest_before_the_torque_is_cut(found):
    assert found["slow arm"] == {"angles": pytest.approx([45, 0], abs=1), "torque": False}


def test_other_units_are_another_platform_and_another_rest_pose(found):
    degrees = found["types"]["so101_follower"]["platform"]
    normalised = found["stated"]["normalised"]["platform"]
    for stored, robot in ((degrees, normalised), (normalised, degrees)):
        # As the release before units stored it.
        limits = {k: v for k, v in stored["actions"]["joint_position"].items() if k != "units"}
        earlier = stored | {"actions": {"joint_position": limits}}
        for description in (stored, earlier):
            assert "column 0 is in" in parse_platform(description).mismatch(parse_platform(robot))
            assert parse_platform(description).mismatch(parse_platform(stored)) is None
    assert "rest-pose.json may be in other units" in found["other units"]
