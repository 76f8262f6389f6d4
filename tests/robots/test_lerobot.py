"""LeRobot's real SO-101 driver, against imitation servos."""

import contextlib
import subprocess

import numpy as np
import psutil
import pytest
import yaml
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from robot_arena.evaluator.check import check_station
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.driver import Driver, NotArrived
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.rig import Rig
from robot_arena.wire.platforms import parse_platform
from tests.evaluator.console import Console
from tests.robots.servos import RANGE, REST, Servos
from tests.support.policy_servers import PolicyServer
from tests.support.stack import ARENA
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

# Wider than the arm's own limits, and with no max_step.
PLATFORM = {
    "name": "so101_follower",
    "rate": 30,
    "cameras": ["front"],
    "state": {"joint_position": 6},
    "actions": {"joint_position": {"low": [-180] * 6, "high": [180] * 6}},
}
TENTH = (RANGE[1] - RANGE[0]) / 10


@pytest.fixture
def servos(tmp_path):
    with Servos() as running:
        running.save_calibration(tmp_path / "mine.json")
        yield running


@pytest.fixture
def keys(servos, tmp_path, lerobot_python, stand_ins):
    robot = {
        "type": "so101_follower",
        "port": servos.port,
        "id": "mine",
        "calibration_dir": str(tmp_path),
        "cameras": {"front": {"type": "plain", "width": 64, "height": 48, "fps": 30}},
    }
    return {"robot": robot, "python": lerobot_python}


@pytest.fixture
def arena(open_arena):
    arena = open_arena()
    arena.api.operator.put("/platforms/so101_follower", PLATFORM)
    return arena


def admit(arena, name, url=None, **values):
    if url is None:
        reply = {"actions": [[120, 60, 60, 60, 60, 90]] * 10}
        server = PolicyServer(greeting={"action_space": "joint_position"}, reply=reply)
        url = arena.enter_context(server).url
    operator = arena.api.operator
    operator.post("/policies", {"name": name, "url": url, "platform": PLATFORM["name"], **values})
    operator.post(f"/policies/{name}/approve")
    wait_for(lambda: arena.work() or operator.get(f"/policies/{name}")["in_pool"])


@contextlib.contextmanager
def diffusion_server(python, folder):
    subprocess.run([python, "-m", "make_checkpoints", folder], check=True)
    (platform := folder / "platform.yaml").write_text(yaml.safe_dump(PLATFORM))
    command = [*ARENA, "policy", "serve", folder / "diffusion", "--python", python, "--port", "0"]
    command += ["--platform", platform, "--authorization", "Api-Key secret"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
    assert server.returncode == 0


def test_a_session_with_a_served_diffusion_policy_ends_with_the_arm_parked(
    arena, station, servos, keys, tmp_path
):
    with diffusion_server(keys["python"], tmp_path) as url:
        with pytest.raises(InvalidStatus, match="401"):
            connect(url, proxy=None)
        admit(arena, "diffusion", url, authorization="Api-Key secret")
        admit(arena, "leaps")
        station.robot = None
        station.person.before["park"] = lambda: station.person.told.append(f"on: {servos.torque}")
        station.run(arena, **keys)

    (session,) = arena.sessions()
    assert session.status == "counted" and {"A/front", "B/front"} < {*arena.files(session)}
    goals = np.array([[REST] * 6, *servos.goals])
    moves = abs(np.diff(goals, axis=0)).max(axis=1)
    # Only a policy's 24 steps may be quick.
    assert moves.max() == pytest.approx(TENTH, abs=3) and sum(moves > TENTH / 10) <= 24
    assert goals.max() == pytest.approx(RANGE[1], abs=1)
    assert goals[-1] == pytest.approx(REST, abs=1)
    assert "on: {1}" in station.person.told and servos.torque == {0}


def test_a_killed_client_leaves_the_arm_holding_and_the_next_finds_its_way_back(
    arena, station, servos, keys
):
    admit(arena, "one")
    admit(arena, "two")
    with Console(station.configure(arena, **keys, max_steps=5000)) as console:
        console.answer_until("clear")
        assert "a raised arm falls" in console.text and servos.torque == {0}
        console.type("")
        console.answer_until("ready A")
        console.type("")
        wait_for(lambda: servos.goals[-1][0] > 3000)
        (child,) = psutil.Process(console.process.pid).children()
        console.process.kill()
        console.process.wait()
        sent = len(servos.goals)
        wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)

    # One that was on its way when the client died may still arrive.
    assert len(servos.goals) <= sent + 1 and servos.goals[-1][0] > 3000 and servos.torque == {1}

    def note_pose():
        poses.append(servos.goals[-1])

    poses, station.robot, station.person.before["ready A"] = [], None, note_pose
    station.run(arena, sessions=0, **keys, max_steps=1)
    assert poses[0] == pytest.approx([REST] * 6, abs=1)
    assert "holding its pose" in station.person.heard and servos.torque == {1}


@pytest.mark.parametrize("version", ["lerobot_python", "lerobot044"])
def test_the_check_derives_the_platform_and_sends_no_target(
    servos, keys, tmp_path, request, version
):
    config = Config(folder=tmp_path, **keys | {"python": request.getfixturevalue(version)})
    report = check_station(config, tmp_path)

    assert report.platform.name == "SO101_FOLLOWER"
    assert parse_platform(PLATFORM).mismatch(report.platform) is None
    limits = report.platform.actions["joint_position"]
    assert (*limits.low[4:], *limits.high[4:]) == pytest.approx([-90, 0, 90, 100], abs=0.1)
    assert limits.max_step[4:] == pytest.approx([18, 10], abs=0.1)
    assert report.pictures["front"].exists() and not servos.goals
    assert limits.units[4:] == ("deg", "0..100") and limits.names[0] == "shoulder_pan.pos"
    with pytest.raises(EvaluationError, match=r"holding its pose\. Connecting turns"):
        check_station(config, tmp_path)


def test_a_blocked_arm_is_not_parked_and_can_be_asked_again(servos, keys, tmp_path, lerobot044):
    config = Config(folder=tmp_path, **keys | {"python": lerobot044})
    with contextlib.closing(Driver.load(config)) as driver:
        rig = Rig(config, driver, lambda name, own: own)
        rig.connect()
        rig.reset()
        driver.start("joint_position")
        driver.act(np.float32(rig.observe()[1]["joint_position"] + [0, 15, 0, 0, 0, 0]))
        # A write has no reply, so only a read shows that the servos have taken it.
        assert rig.observe()[1]["joint_position"][1] == pytest.approx(-59, abs=1)
        servos.blocked = True
        with pytest.raises(NotArrived, match=r"shoulder_lift\.pos stopped at -59.* to -74"):
            rig.park()
        assert servos.torque == {1} and rig.was_left_holding

        servos.blocked = False
        rig.park()
    assert servos.goals[-1] == pytest.approx([REST] * 6, abs=2)
    assert servos.torque == {0} and not rig.was_left_holding


def test_a_missing_calibration_names_the_command(servos, keys, tmp_path):
    (tmp_path / "mine.json").unlink()
    command = (
        f"lerobot-calibrate --robot.type=so101_follower --robot.port={servos.port} --robot.id="
    )
    with pytest.raises(EvaluationError, match=command):
        check_station(Config(folder=tmp_path, **keys), tmp_path)
