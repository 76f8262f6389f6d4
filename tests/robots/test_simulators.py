"""The real LIBERO and gym-aloha, as their built-in platforms."""

import contextlib

import numpy as np
import pytest

from robot_arena.evaluator.config import Config
from robot_arena.evaluator.driver import Driver
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.rig import Rig
from robot_arena.wire.platforms import BUILT_IN

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

TASK = "open the middle drawer of the cabinet"


@pytest.fixture
def connect(tmp_path, simulators_python, stand_ins, monkeypatch):
    monkeypatch.setenv("LIBERO_CONFIG_PATH", str(tmp_path / "libero"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with contextlib.ExitStack() as stack:

        def connect(**keys):
            config = Config(folder=tmp_path, python=simulators_python, **keys)
            driver = stack.enter_context(contextlib.closing(Driver.load(config)))
            rig = Rig(config, driver, lambda name, own: own)
            rig.connect()
            return rig

        yield connect


def play(rig, space, row, steps):
    """The state afterwards, and whether the limits changed a step."""
    row, changed = np.float32(row), False
    for _ in range(steps):
        action = rig.command(space, row, rig.observe(video=False)[1], None)
        changed |= rig.was_limited(space, row, action)
        rig.driver.act(action)
    return next(iter(rig.observe(video=False)[1].values())), changed


def test_libero_has_its_instructions_initial_states_and_step_limit(connect):
    rig = connect(robot="libero", robot_options={"suite": "libero_goal"})
    assert rig.platform is BUILT_IN["LIBERO"] and rig.unattended and rig.stated_steps == 300

    def start(seed, **conditions):
        rig.set_scene(TASK, seed, conditions)
        rig.reset()
        return rig.observe(video=False)[1]["state"]

    third, fourth = start(53), start(53, initial_state="4")
    assert abs(third - fourth).max() > 1e-3
    assert start(3) == pytest.approx(third, abs=1e-6)
    assert third == pytest.approx(rig.platform.rest["state"], abs=0.1)
    image = rig.look()["image"]
    # Upside down, as the simulator renders it: the pale table is at the top.
    assert image.shape == (256, 256, 3) and image[:20].mean() > image[-20:].mean()

    after, changed = play(rig, "cartesian_velocity", [0, 0, -1, 0, 0, 0, 1], 5)
    assert after[2] < third[2] - 0.02 and after[6] < third[6] and not changed
    assert not rig.hold() and rig.driver.progress() == 0
    with pytest.raises(EvaluationError, match=rf"(?s)no task 'wave'.*{TASK}"):
        rig.set_scene("wave", 0, {})


def test_gym_aloha_takes_joint_angles_past_one_radian(connect):
    options = {"id": "gym_aloha:gym_aloha/AlohaTransferCube-v0"}
    rig = connect(robot="gymnasium", platform="aloha", robot_options=options)
    assert rig.platform is BUILT_IN["ALOHA"] and rig.cameras.names == ("cam_high",)
    assert rig.stated_steps == 300 and rig.frames["cam_high"].std() > 10

    state, changed = play(rig, "joint_position", [0, -1.2, 1.4, 0, -0.3, 0, 1] * 2, 30)
    assert state[[1, 2]] == pytest.approx([-1.2, 1.4], abs=0.05) and not changed

    derived = connect(robot="gymnasium", robot_options=options).platform
    assert min(derived.actions["action"].high) > 3
