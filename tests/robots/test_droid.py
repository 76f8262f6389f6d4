import contextlib
import json
import sys

import numpy as np
import pytest

from robot_arena.evaluator import check
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.driver import Driver, NotArrived

CAMERAS = {"left": "11", "right": "1", "wrist": "33"}


@pytest.fixture
def events(tmp_path, monkeypatch, stand_ins):
    monkeypatch.setenv("DROID_LOG", str(log := tmp_path / "droid.log"))
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]


@pytest.mark.slow
def test_a_session_under_python_37_uses_one_environment(open_arena, station, python37, events):
    arena = open_arena()
    arena.admit("joints", action_space="joint_velocity", needs_stereo_camera=True)
    arena.admit("hand", action_space="cartesian_velocity", reply={"actions": np.full((5, 7), 4.0)})
    station.robot = None
    station.run(arena, robot="droid", python=python37, cameras=CAMERAS, third_person_camera="right")

    assert arena.sessions()[0].status == "counted"
    assert "the right camera gives no image" in station.person.heard
    assert [event for event in events() if event[0] == "made"] == [["made", "3.7"]]
    assert events().count(["cartesian_velocity", [1] * 7]) == 12
    assert events().count(["joint_velocity", [0.25] * 7 + [0]]) == 12
    assert events()[-1] == ["close"]
    image = arena.policies["joints"].observations[0]["observation/exterior_image_1_right"]
    assert list(image[0, 0]) == [20, 10, 200]


@pytest.mark.slow
def test_every_driver_loads_under_python_37(tmp_path, python37):
    for robot in ("gymnasium", "lerobot", "libero"):
        options = {"suite": "libero_10"} if robot == "libero" else {"id": "Any-v0"}
        config = Config(folder=tmp_path, robot=robot, robot_options=options, python=python37)
        with pytest.raises(check.EvaluationError, match=f"^{robot} cannot be imported by"):
            check.check_station(config, tmp_path)


def test_the_check_does_not_reset_the_arm(tmp_path, events, monkeypatch):
    monkeypatch.setattr(check, "SECONDS", 0)
    config = Config(folder=tmp_path, python=sys.executable, cameras=CAMERAS)
    report = check.check_station(config, tmp_path)

    assert list(report.pictures) == ["left", "wrist"]
    assert [event[0] for event in events()] == ["made", "close"]


def test_a_reset_that_falls_short_is_tried_again_and_then_said(tmp_path, events, monkeypatch):
    monkeypatch.setenv("DROID_RESET_JOINTS", "0.5")
    config = Config(folder=tmp_path, python=sys.executable)
    with contextlib.closing(Driver.load(config, still=True)) as driver:
        driver.connect(CAMERAS)
        with pytest.raises(NotArrived, match=r"joint 1 is 0\.40 rad from the starting pose"):
            driver.reset()
    assert events().count(["reset"]) == 3
