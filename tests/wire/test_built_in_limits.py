"""What the built-in platforms let through to a robot."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_arena.wire.config import PolicyConfig
from robot_arena.wire.platforms import BUILT_IN, observation_key
from robot_arena.wire.safety import UnsafeValues, limited

DROID, ALOHA = BUILT_IN["DROID"], BUILT_IN["ALOHA"]
POSITIONS = [(DROID, "joint_position"), (DROID, "cartesian_position"), (ALOHA, "joint_position")]


def from_rest(platform, space, rows):
    observation = {observation_key(name): values for name, values in platform.rest.items()}
    return limited(np.float32(rows), PolicyConfig(action_space=space), platform, observation)


@pytest.mark.parametrize(
    ("platform", "space", "row"),
    [
        (DROID, "joint_position", [6] * 7 + [0]),
        (DROID, "cartesian_position", [0.36, 0, -2.5, 3.14, 0, 0, 0]),
        (ALOHA, "joint_position", [6] * 14),
    ],
)
def test_a_target_that_the_arm_cannot_reach_is_refused(platform, space, row):
    with pytest.raises(UnsafeValues):
        from_rest(platform, space, [row])


@pytest.mark.parametrize(
    ("platform", "space", "step"),
    [(*POSITIONS[0], 0.3), (*POSITIONS[1], 0.12), (*POSITIONS[2], 0.4)],
)
def test_a_leap_is_shortened_in_the_relay_and_at_the_station(platform, space, step):
    row = np.nan_to_num(platform.position(space, platform.rest))
    start, row[0] = row[0], 0.95
    assert from_rest(platform, space, [row])[0, 0] == pytest.approx(start + step)
    assert platform.command(space, row, platform.rest)[0] == pytest.approx(start + step)


def test_motion_at_the_robots_own_top_speed_is_untouched():
    steps = np.arange(1, 6)[:, None]
    joints = [*DROID.rest["joint_position"], 0] + steps * 0.2
    hand = [*DROID.rest["cartesian_position"], 0] + steps * np.repeat([0.075, 0.15], [3, 4])
    arms = ALOHA.rest["joint_position"] + steps * np.pi / 50
    arms[:, 6] = 1.2, -0.1, 1, 0, 1
    for (platform, space), rows in zip(POSITIONS, (joints, hand, arms), strict=True):
        np.testing.assert_array_equal(from_rest(platform, space, rows), np.float32(rows))


@given(st.floats(-np.pi, np.pi), st.floats(-np.pi, np.pi))
def test_a_hand_turns_the_short_way_round(here, target):
    def turn(angle, origin):
        return abs(np.angle(np.exp(1j * (angle - origin))))

    state = {"cartesian_position": [0.4, 0, 0.4, here, 0, 0]}
    roll = DROID.command("cartesian_position", [0.4, 0, 0.4, target, 0, 0, 0], state)[3]

    assert turn(roll, here) <= 0.5001
    assert turn(roll, target) == pytest.approx(max(turn(target, here) - 0.5, 0), abs=1e-5)
    assert turn(target, here) > 0.4999 or roll == np.float32(target)
