"""Overlap, true time and recording: the schedule alone, then in the control loop."""

import threading
from types import SimpleNamespace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.overlap import JITTER, LATENCIES, RATES, cases_like_lerobot, rows_for
from robot_arena.evaluator import Observation, recording, rollout
from robot_arena.evaluator.config import DEFAULT_STEPS, Config
from robot_arena.evaluator.driver import Driver
from robot_arena.evaluator.execution import Schedule
from robot_arena.evaluator.policy import Answer, connected
from robot_arena.evaluator.rig import Rig
from robot_arena.evaluator.rollout import Settings, roll_out
from robot_arena.wire.config import PolicyConfig
from robot_arena.wire.platforms import ActionLimits, parse_platform
from tests.evaluator.test_rollouts import GREETING, SLIDER, Slider, clock  # noqa: F401
from tests.robots.conftest import lerobot_python  # noqa: F401
from tests.support.policy_servers import PolicyServer

WIDE = ActionLimits(low=[-1000], high=[1000])


def ramp(start, rows):
    return np.arange(start, start + rows, dtype=np.float32)[:, None]


def played(schedule, count):
    return [schedule.play().tolist() for _ in range(count)]


@given(
    st.booleans(),
    st.lists(st.tuples(st.integers(0, 40), st.integers(1, 40)), min_size=1, max_size=12),
)
def test_whatever_the_delays_a_steady_plan_is_played_with_no_skip_and_no_swing_back(
    overlap, answers
):
    schedule, rows, due, asked = Schedule(WIDE, 30, overlap=overlap), [], None, 0
    for tick in range(300):
        if schedule.should_ask:
            assert due is None and (overlap or not schedule.left)
            delay, length = answers[asked % len(answers)]
            due, chunk, asked = tick + delay, ramp(len(rows), length), asked + 1
            schedule.ask()
        if tick == due:
            schedule.answer(chunk, delay / 30)
            due = None
        assert schedule.left or due is not None or schedule.should_ask
        if schedule.left:
            rows += schedule.play().tolist()
    assert rows and rows == list(range(len(rows)))


def test_it_asks_when_the_rows_left_just_cover_a_round_trip_and_forgets_a_cold_start():
    schedule, asked_with = Schedule(WIDE, 10, overlap=True), []
    for round_trip in (3.0, 0.8, 0.1, 0.1):
        asked_with.append((schedule.left, schedule.ask().delay))
        schedule.answer(ramp(0, 50), round_trip)
        while not schedule.should_ask:
            schedule.play()
    assert asked_with == [(0, 0), (31, 30), (9, 8), (9, 8)]


def test_a_blend_fades_only_what_is_continuous():
    limits = ActionLimits(low=[-10, -3.2, 0], high=[10, 3.2, 1], binary=[2])
    schedule = Schedule(limits, 10, overlap=True, blend=3)
    schedule.ask()
    schedule.answer(np.float32([[0, 3, 0.375]] * 5), 0.1)
    schedule.play()
    schedule.ask()
    schedule.answer(np.float32([[2, -3, 0.625]] * 5), 0.1)
    assert played(schedule, 4) == [[position, -3, 0.625] for position in (0.5, 1, 1.5, 2)]


@pytest.mark.slow
def test_the_rows_played_are_those_of_lerobots_scheduler(lerobot_python):  # noqa: F811
    assert cases_like_lerobot(lerobot_python) == [True] * 60


def onwards(request, rows=10):
    """Goes on from the observed position, by an eighth a step."""
    return {"actions": request["observation/position"] + ramp(1, rows) * [0.125, 0]}


@pytest.fixture
def server():
    with PolicyServer(greeting=GREETING, reply=onwards) as running:
        yield running


def rig_of(robot, folder, steps):
    config = Config(folder=folder).model_copy(update={"max_steps": steps})
    rig = Rig(config, Driver.of(robot), lambda *_: parse_platform(robot.describe_platform()))
    rig.connect()
    return rig


@pytest.fixture
def run(tmp_path, server):
    def run_on(robot, settings=None, steps=40, wants_stop=lambda: None, **handshake):
        server.greeting = GREETING | handshake
        rig = rig_of(robot, tmp_path, steps)
        with connected(server.url, rig.platform, "alias", 7) as policy:
            outcome = roll_out(rig, policy, "go", tmp_path, wants_stop, Settings(**settings or {}))
        return outcome.measures

    return run_on


def video_times(path):
    with av.open(path) as video:
        return video.duration / av.time_base, [frame.time for frame in video.decode(video=0)]


@pytest.mark.parametrize(
    ("execution", "waited", "rate"), [("wait", 0.32, 39 / 1.02), ("overlap", 0.08, 50)]
)
def test_a_simulator_charges_the_latency_and_its_video_shows_the_pauses(
    run, tmp_path, execution, waited, rate
):
    measures = run(Slider(), {"latency": 0.08}, execution=execution)

    assert (measures.steps, measures.ended, measures.limited) == (40, "limit", 0)
    assert (measures.inference_median, measures.inference_max) == (0.08, 0.08)
    assert (measures.waited, measures.seconds) == pytest.approx((waited, 0.8 + waited))
    assert measures.rate == pytest.approx(rate, abs=0.01)
    trajectory = np.load(tmp_path / "trajectory.npz")
    assert trajectory["action"][:, 0].tolist() == [step / 8 for step in range(1, 41)]
    length, times = video_times(tmp_path / "front.mp4")
    assert length == pytest.approx(measures.seconds, abs=0.002)
    assert times == pytest.approx([0, *trajectory["seconds"][1:]])


def test_a_simulator_charges_nothing_unless_asked_and_can_charge_what_it_measures(run, server):
    server.reply = lambda request: threading.Event().wait(0.05) or onwards(request)
    free = run(Slider(), steps=10)
    assert (free.waited, free.seconds, free.rate) == (0, 0.2, 50) and free.inference_max >= 0.05

    charged = run(Slider(), {"latency": "measured"}, steps=10)
    assert charged.waited == pytest.approx(charged.inference_max, abs=0.011)


def test_rtc_is_told_the_unplayed_rows_the_delay_and_the_seed(run, server):
    run(Slider(), {"latency": 0.08}, execution="rtc", takes_seed=True)

    first, second, *_ = server.observations
    assert "unplayed" not in first and first["seed"] == 7
    assert second["unplayed"][:, 0].tolist() == [step / 8 for step in range(2, 11)]
    assert second["delay"] == 4


def test_max_seconds_counts_waits_and_takes_the_place_of_the_default_steps(run, tmp_path, server):
    timed = run(Slider(), {"max_seconds": 0.5, "latency": 0.1}, steps=None)
    assert (timed.seconds, timed.steps, timed.ended) == (0.5, 15, "limit")

    waiting = run(Slider(), {"max_seconds": 2, "latency": 1}, steps=None)
    assert video_times(tmp_path / "front.mp4")[0] == pytest.approx(waiting.seconds) == 2
    assert run(Slider(), {"max_seconds": 0.5, "latency": 1}).steps == 1
    server.reply = {"actions": np.zeros((400, 2))}
    long = {"max_seconds": (DEFAULT_STEPS + 1) / 50, "video": "none"}
    assert run(Slider(), long, steps=None).steps == DEFAULT_STEPS + 1


def test_how_often_the_limits_changed_an_action_is_counted(run, server):
    server.reply = {"actions": [[3, 0]] * 8}
    assert run(Slider(), steps=8).limited == 2 / 8


@pytest.mark.parametrize("stop", ["stopped", "success"])
def test_the_ending_says_who_ended_it(run, stop):
    robot = Slider()
    measures = run(robot, wants_stop=lambda: stop if len(robot.actions) == 3 else None)
    assert (measures.ended, measures.steps, measures.seconds) == (stop, 3, 0.06)

    robot.episode_over = lambda: True
    assert run(robot).ended == "finished"


class Arm(Slider):
    real_time = True


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("latency", LATENCIES)
def test_on_a_scripted_clock_overlap_never_pauses(tmp_path, monkeypatch, clock, rate, latency):  # noqa: F811
    def ask(*_):
        # Scaling and sending three images adds to the policy's own time.
        seconds = latency * random.uniform(1 - JITTER, 1 + JITTER) + 0.012
        due, answer = clock.now + seconds, Answer(np.zeros((rows_for(latency, rate), 2)), seconds)
        return SimpleNamespace(due=due, done=lambda: clock.now >= due, result=lambda: answer)

    def wait(requests, seconds):
        clock.sleep(min(seconds, requests[0].due - clock.now))
        return SimpleNamespace(done=requests[0].done())

    robot, random, times = Arm(), np.random.default_rng(0), []
    robot.describe_platform = lambda: SLIDER | {"rate": rate}
    robot.observe = lambda: clock.sleep(0.002) or Arm.observe(robot)
    robot.act = lambda _: times.append(clock.now)
    monkeypatch.setattr(rollout, "wait", wait)
    config = PolicyConfig(action_space="position", execution="overlap")
    policy, rig = SimpleNamespace(config=config, ask=ask), rig_of(robot, tmp_path, 900)
    roll_out(rig, policy, "go", tmp_path, lambda: None, Settings(video="none"))

    assert np.mean(np.diff(times) * rate <= 1.2) >= 0.99
    assert times[-1] - times[0] <= 1.02 * 899 / rate


def test_an_answer_that_comes_after_stop_never_moves_the_arm(run, server):
    def late(request):
        stop.set()
        stopped.wait()
        return onwards(request)

    robot, stop, stopped, moved = Arm(), threading.Event(), threading.Event(), []
    robot.stop = lambda: moved.append(len(robot.actions)) or stopped.set()
    server.script = [onwards, late]
    measures = run(robot, wants_stop=lambda: stop.is_set() and "stopped", execution="overlap")

    assert measures.ended == "stopped" and moved == [len(robot.actions)] == [measures.steps]


def test_a_policys_start_pose_is_reached_before_the_clock_starts_and_can_be_stopped(run, server):
    measures = run(robot := Arm(), steps=1, start_pose=[0.5, 0])
    assert server.observations[0]["observation/position"] == pytest.approx([0.5, 0], abs=0.1)
    assert measures.steps == 1 < len(robot.actions)

    robot = Arm()
    measures = run(robot, wants_stop=lambda: robot.actions and "stopped", start_pose=[9, 0])
    assert (measures.steps, len(robot.actions), robot.calls[-1]) == (0, 1, "stop")


def test_a_waiting_robot_is_held_and_limited_from_where_it_then_is(run, server, monkeypatch):
    def slow(request):
        assert held.wait(60)
        return {"actions": [[5, 0]]}

    def hold(rig):
        robot.position = np.array([-3.0, 0])
        threading.Event().wait(0.05)
        held.set()

    robot, held = Arm(), threading.Event()
    monkeypatch.setattr(Rig, "hold", hold)
    server.script = [{"actions": [[0.5, 0]]}, slow]
    measures = run(robot, steps=2)

    assert [action[0] for action in robot.actions] == [0.5, -2] and measures.waited >= 0.04


@pytest.mark.parametrize(("history", "rendered"), [(1, 4), (2, 8)])
def test_without_video_a_simulator_gives_only_the_images_that_are_sent(
    run, server, tmp_path, monkeypatch, history, rendered
):
    def counted(rig, *arguments, **options):
        images, state = observe(rig, *arguments, **options)
        given.extend(images)
        return images, state

    observe, given = Rig.observe, []
    monkeypatch.setattr(Rig, "observe", counted)
    run(Slider(), {"video": "none"}, history=history)

    assert len(given) == rendered and not list(tmp_path.glob("*.mp4"))
    assert [request["observation/front"].max() for request in server.observations] == [
        0,
        10,
        20,
        30,
    ]
    assert np.load(tmp_path / "trajectory.npz")["action"].shape == (40, 2)


class Camera(Slider):
    """Its picture's brightness tells its position."""

    def observe(self):
        picture = np.full((480, 640, 3), 20 + 80 * self.position[0], np.uint8)
        return Observation(images={"front": picture}, position=self.position)


@pytest.mark.parametrize(("video", "size"), [("small", (288, 384)), ("full", (480, 640))])
def test_frames_states_and_actions_line_up_through_pauses(run, tmp_path, video, size):
    run(Camera(), {"video": video, "latency": 0.1}, steps=15)

    trajectory = np.load(tmp_path / "trajectory.npz")
    with av.open(tmp_path / "front.mp4") as file:
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])
    positions = trajectory["position"][:, 0]
    assert frames.shape[1:3] == size and trajectory["frame"].tolist() == list(range(15))
    assert frames.mean(axis=(1, 2, 3)) == pytest.approx(20 + 80 * positions, abs=3)
    assert trajectory["action"][:, 0].tolist() == (positions + 0.125).tolist()


def test_a_step_whose_frame_was_left_out_points_at_the_one_before(tmp_path, monkeypatch):
    room = iter([True, False, True, False, False])
    monkeypatch.setattr(recording.Recording, "_has_room", lambda _: next(room))
    with recording.recording(tmp_path, 10, "full", real_time=True) as episode:
        for step in range(5):
            episode.add({"front": np.zeros((16, 16, 3), np.uint8)}, step / 10, {}, [0], step / 10)

    assert np.load(tmp_path / "trajectory.npz")["frame"].tolist() == [0, 0, 1, 1, 2]
    assert video_times(tmp_path / "front.mp4")[1] == pytest.approx([0, 0.2, 0.4])
