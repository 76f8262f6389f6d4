import contextlib
import io
import json
import subprocess

import av
import numpy as np
import pytest
from werkzeug.test import Client

from robot_arena.broker.service import application
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.driver import Driver
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.rig import Rig
from robot_arena.ingest import tasks as ingest
from robot_arena.serving.lerobot import LeRobotSource
from robot_arena.web.app import create_app
from robot_arena.wire.platforms import read_platform
from tests.robots.conftest import ROOT
from tests.serving.clients import served as serving
from tests.support.rows import drain
from tests.support.stack import ARENA
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

EXAMPLE = ROOT / "examples" / "mujoco"
CHECKPOINTS = ["step-1000", "step-4000"]


@pytest.fixture
def simulate(tmp_path, lerobot_python, stand_ins):
    with contextlib.ExitStack() as stack:

        def connect(**options):
            config = Config(
                folder=tmp_path, robot="gymnasium", python=lerobot_python, robot_options=options
            )
            driver = stack.enter_context(contextlib.closing(Driver.load(config)))
            rig = Rig(config, driver, lambda name, own: own)
            rig.connect()
            return rig

        yield connect


def gap_at_start(rig, seed, **conditions):
    rig.set_scene("reach", seed, conditions)
    rig.reset()
    rig.reset()
    return rig.observe()[1]["scene.gap"][0]


def test_the_platform_scene_and_progress_come_from_the_environment(simulate):
    rig = simulate(id="toy_envs:Reach-v0")

    assert rig.platform.to_mapping() == {
        "name": "REACH-V0",
        "rate": 20,
        "cameras": ["top"],
        "state": {"scene.gap": 1},
        "actions": {"action": {"low": [-1], "high": [1], "tolerance": 10}},
    }
    assert rig.unattended and not rig.real_time and rig.stated_steps == 500
    assert gap_at_start(rig, 1) != gap_at_start(rig, 2) == gap_at_start(rig, 2)
    assert gap_at_start(rig, 2, extra="3") == pytest.approx(gap_at_start(rig, 2) + 3)
    outcomes = [(rig.driver.act(np.ones(1)), rig.driver.progress()) for _ in range(2)]
    assert outcomes == [(False, 0), (True, 1)]


def test_an_environment_that_ignores_its_seed_is_caught_or_made_anew(simulate):
    deaf = {"id": "toy_envs:Reach-v0", "options": {"ignores_seed": True}}
    with pytest.raises(EvaluationError, match=r"the same seed gave another scene\.gap"):
        gap_at_start(simulate(**deaf), 1)

    rig = simulate(**deaf, seed_option="made_with")
    assert gap_at_start(rig, 1) != gap_at_start(rig, 2) == gap_at_start(rig, 2)


def test_discrete_actions_and_progress_by_reward(simulate):
    rig = simulate(id="CartPole-v1", options={"render_mode": None}, returns=[0, 100])
    steps = next(step for step in range(1, 100) if rig.driver.act(np.float32([0.9])))

    assert (rig.platform.cameras, rig.platform.state) == ((), {"state": 4})
    assert rig.driver.progress() == pytest.approx(steps / 100)


@pytest.mark.parametrize("name", ["Plain", "Sized", "Undrawn"])
def test_an_environment_need_not_draw_or_know_of_drawing(simulate, name):
    rig = simulate(id=f"toy_envs:{name}-v0", rate=10)

    assert (rig.platform.cameras, rig.platform.state) == ((), {"state": 1})


def test_limits_widen_and_holding_keeps_targets_and_only_what_is_wanted_is_rendered(simulate):
    rig = simulate(id="toy_envs:Counted-v0", limits=[-2, 2], velocities=[0])
    rig.reset()
    state, row = rig.observe(video=False)[1], np.float32([1.5, 3])
    action = rig.command("action", row, state, None)
    assert action.tolist() == [1.5, 2] and rig.was_limited("action", row, action)
    assert not rig.was_limited("action", action, rig.command("action", action, state, None))

    rig.driver.act(action)
    rig.hold()
    assert rig.observe(video=False)[1]["state"].tolist() == [0, 2, 2, 0]
    assert list(rig.observe()[0]) == ["render"]


@pytest.mark.parametrize(("options", "counted"), [({}, [1.5]), ({"limits": [-1, 1]}, [1.1, 1.5])])
def test_a_small_overshoot_of_the_robots_own_range_is_not_counted(simulate, options, counted):
    rig = simulate(id="toy_envs:Reach-v0", **options)
    for value in (1, 1.1, 1.5):
        action = rig.command("action", row := np.float32([value]), rig.observe()[1], None)
        assert action == 1 and rig.was_limited("action", row, action) == (value in counted)


def test_batched_tensors_and_cameras_that_end_in_the_same_key(simulate):
    rig = simulate(id="toy_envs:Batched-v0")
    images, state = rig.observe()

    shades = {name: image[0, 0, 0] for name, image in images.items()}
    assert shades == {"base_camera": 1, "hand_camera": 2} and state["agent.qpos"].shape == (9,)
    assert rig.driver.act(np.zeros(1)) and rig.driver.progress() == 1 and rig.platform.rate == 20


def test_the_example_puts_the_block_where_the_conditions_say(simulate, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLE))
    rig = simulate(id="pick_place:PickPlace-v0")
    for seed in range(5):
        rig.set_scene("place it", seed, {"reach": "far", "side": "left"})
        rig.reset()
        x, y, *_ = rig.observe(video=False)[1]["environment_state"]
        assert x > 0.225 and y > 0.033


def test_learned_checkpoints_do_in_the_arena_what_they_do_without_it(
    open_arena, station, lerobot_python, monkeypatch, tmp_path
):
    def run(*command):
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLE))
    arena, folders = open_arena(), [EXAMPLE / "checkpoints" / name for name in CHECKPOINTS]
    options = {"id": "pick_place:PickPlace-v0"}
    config = station.configure(
        arena, robot="gymnasium", robot_options=options, python=lerobot_python, max_steps=None
    )
    run(*ARENA, "station", "check", config)
    platform, operator = read_platform(station.folder / "check/platform.yaml"), arena.api.operator
    operator.put(f"/platforms/{platform.name}", platform.to_mapping())
    with contextlib.ExitStack() as servers:
        for folder in folders:
            source = LeRobotSource(lerobot=str(folder), python=lerobot_python)
            served = servers.enter_context(serving(source, platform, folder))
            policy = {"name": folder.name, "url": served.url, "platform": platform.name}
            operator.post("/policies", policy)
            operator.post(f"/policies/{folder.name}/approve")
            wait_for(
                lambda url=f"/policies/{folder.name}": arena.work() or operator.get(url)["in_pool"]
            )
        run(*ARENA, "evaluate", config, "--task", "place it", "--sessions", "3", "--seed", "10000")

    lines = run(lerobot_python, EXAMPLE / "measure.py", *folders, "--seeds", "3").splitlines()
    alone = {row["checkpoint"]: row for row in map(json.loads, lines)}
    assert {success for row in alone.values() for success in row["successes"]} == {True, False}
    drain(arena.runtime, ingest.CONSUMER)
    arena.work()
    assert [session.status for session in arena.sessions()] == ["counted"] * 3
    site = Client(application(arena.runtime, create_app))
    for scene, session in enumerate(arena.sessions()):
        for episode in arena.api.visitor.get(f"/sessions/{session.public_id}")["episodes"]:
            expected = alone[episode["policy"]]
            assert episode["success"] == expected["successes"][scene]
            assert episode["steps"] == expected["steps"][scene]
            (video,) = episode["videos"]
            assert video["state"] == "ready"
            source = f"/media/{video['id']}/video"
            assert f'<video src="{source}"' in site.get(f"/sessions/{session.public_id}").text
            with av.open(io.BytesIO(site.get(source, follow_redirects=True).data)) as film:
                frames = [frame.to_ndarray() for frame in film.decode(video=0)]
            assert len(frames) == episode["steps"] and (frames[0] != frames[-1]).any()
