"""The control loop, and sessions of any number of labels, with policies reached directly."""

import contextlib
import threading
import uuid
from types import SimpleNamespace

import av
import numpy as np
import pytest

from robot_arena.evaluator import Observation, pace, recording
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.driver import Driver
from robot_arena.evaluator.episodes import Episodes
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.journal import Journal, Record
from robot_arena.evaluator.robot_player import RobotPlayer
from robot_arena.evaluator.station import Station
from robot_arena.wire.platforms import parse_platform
from tests.evaluator.stand_ins import TASK, Person, Robot
from tests.support.policy_servers import PolicyServer, Silence

SLIDER = {
    "name": "slider",
    "rate": 50,
    "cameras": ["front"],
    "state": {"position": 2},
    "actions": {"position": {"low": [-10, -10], "high": [10, 10], "max_step": 1}},
}
GREETING = {"action_space": "position", "image_resolution": [8, 8]}


class Slider(Robot):
    def __init__(self):
        super().__init__()
        self.position, self.picture = np.zeros(2), np.zeros((16, 16, 3), np.uint8)

    def describe_platform(self):
        return SLIDER

    def observe(self):
        self.picture[:] = len(self.actions) % 256
        return Observation(images={"front": self.picture}, position=self.position)

    def act(self, action):
        super().act(action)
        self.position = action


class Simulator(Slider):
    def set_scene(self, task, seed):
        self.calls.append((task, seed))

    def progress(self):
        return len(self.actions) / 100


@pytest.fixture
def server():
    with PolicyServer(greeting=GREETING, reply={"actions": [[5, -0.5]] * 4}) as running:
        yield running


@pytest.fixture
def person():
    return Person()


@pytest.fixture
def play(tmp_path, server, person):
    def play_on(robot, labels="A", steps=4, stored=SLIDER):
        config = Config(folder=tmp_path, max_steps=steps)
        player = RobotPlayer(
            config, person, lambda *_: parse_platform(stored), lambda _: Driver.of(robot)
        )
        sides = [{"label": label, "url": server.url} for label in labels]
        assignment = {"session_id": str(uuid.uuid4()), "sides": sides}
        record = Record(instruction=TASK, assignment=assignment, seed=7)
        entry = Journal(tmp_path, True).begin(record)
        broker = SimpleNamespace(send_episodes=lambda _: None)
        episodes = Episodes(Station(person, None, broker), player, entry)
        while side := episodes.next_side():
            episodes.play(side)
        return entry

    return play_on


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + max(seconds, 1e-9))
    monkeypatch.setattr(pace, "time", clock)
    return clock


def test_each_label_is_run_and_scored(play, person):
    record = play(Slider(), "ABC").record

    assert person.asked == [
        "clear", "ready A", "progress A", "scene", "ready B", "progress B", "scene", "ready C",
        "progress C",
    ]  # fmt: skip
    assert record.scores == {"A": 100, "B": 30, "C": 50}


def test_a_robot_that_sets_its_scene_and_scores_itself_needs_nobody(play, person):
    record = play(robot := Simulator(), "AB").record

    episode = ["reset", "position", *["act"] * 4, "stop"]
    assert robot.calls == [(TASK, 7), *episode, *episode]
    assert not person.asked and record.scores == {"A": 4, "B": 8}


@pytest.mark.parametrize(
    ("lacks", "questions"),
    [
        ("progress", ["clear", "ready A", "progress A", "ready B", "progress B"]),
        ("set_scene", ["clear", "ready A", "clear", "scene", "ready B"]),
    ],
)
def test_with_only_one_of_the_two_it_does_not_move_unattended(play, person, lacks, questions):
    play(type("Partial", (Simulator,), {lacks: None})(), "AB")
    assert person.asked == questions


def test_an_unattended_session_is_counted_with_the_higher_score_preferred(arena, station):
    station.robot.set_scene = lambda task, seed: None
    station.robot.progress = iter([0.25, 1]).__next__
    station.run(arena)

    (session,) = arena.sessions()
    assert (session.status, session.preference) == ("counted", "B")
    assert station.person.asked == ["task"]


def test_the_arenas_limits_and_the_robots_own_both_hold(play):
    wide = {"low": [-99, -99], "high": [99, 99]}
    play(robot := Slider(), stored=SLIDER | {"actions": {"position": wide}})
    assert np.array(robot.actions).tolist() == [[step, -0.5] for step in (1, 2, 3, 4)]

    play(robot := Slider(), stored=SLIDER | {"actions": {"position": wide | {"max_step": 0.25}}})
    assert robot.actions[-1].tolist() == [1, -0.5]


def test_a_robot_of_another_shape_than_the_arenas_platform_never_moves(play):
    with pytest.raises(EvaluationError, match="rate is 50, where SLIDER has 30"):
        play(robot := Slider(), stored=SLIDER | {"rate": 30})
    assert not robot.calls


def test_a_policy_gets_the_consecutive_observations_that_it_asks_for(play, server):
    server.greeting = GREETING | {"history": 2}
    play(Slider(), steps=5)

    first, second = server.observations
    assert first["history"][0]["observation/position"].tolist() == [0, 0]
    assert [step["observation/front"].max() for step in (*second["history"], second)] == [3, 4]
    assert "session_id" in server.resets[0]


def test_another_thread_sees_the_frames_and_stops_a_rollout_that_awaits_its_policy(
    play, person, server, monkeypatch
):
    def stall(_):
        seen.append(person.view.frames["front"].max())
        stop.set()
        return Silence()

    seen, stop = [], threading.Event()
    server.script = [server.reply, stall]
    person.wants_stop = lambda: "stopped" if stop.is_set() else None
    monkeypatch.setattr("robot_arena.evaluator.policy.RESET_SECONDS", 0.01)
    entry = play(robot := Slider(), steps=100)

    assert seen == [4] and entry.record.rollouts["A"].steps == len(robot.actions) == 4


@pytest.mark.parametrize(("observing", "rate"), [(0.015, 50), (0.04, 25)])
def test_the_rate_is_recorded_and_a_slow_robot_says_so(play, person, clock, observing, rate):
    class Slow(Slider):
        real_time = True

        def observe(self):
            clock.sleep(observing)
            return super().observe()

    assert play(Slow()).record.rollouts["A"].rate == pytest.approx(rate)
    assert ("ran at 25.0 Hz and cannot hold the platform's rate of 50" in person.heard) == (
        rate < 50
    )


@pytest.mark.parametrize(("asking", "interval"), [(0.005, 0.02), (0.3, 0.3)])
def test_a_quick_policy_costs_no_time_and_a_slow_one_is_not_the_robots_fault(
    clock, asking, interval
):
    steps, times = pace.Pace(50, list, real_time=True), []
    for _ in range(5):
        steps.await_observation(True)
        steps.observed()
        with steps.awaiting_policy():
            clock.sleep(asking)
        steps.await_action()
        times.append(clock.now)

    assert np.diff(times) == pytest.approx(interval, abs=0.02 if asking > 0.02 else 1e-6)
    assert steps.robot_rate == pytest.approx(50)


@pytest.mark.parametrize(
    ("delay", "intervals"),
    [(3, [23, 17, 20, 20, 20]), (10, [30, 16, 16, 18, 20]), (25, [45, 20, 20, 20, 20])],
)
def test_only_a_short_delay_is_made_up_and_never_in_a_burst(clock, delay, intervals):
    steps, times = pace.Pace(50, list, real_time=True), []
    for step in range(6):
        steps.await_observation(False)
        if step == 1:
            clock.now = (20 + delay) / 1000
        steps.await_action()
        times.append(clock.now * 1000)

    assert np.diff(times) == pytest.approx(intervals, abs=1e-3)


def test_a_busy_encoder_costs_frames_and_neither_time_nor_memory(tmp_path, monkeypatch):
    encode, free = recording.Recording._encode, threading.Event()
    monkeypatch.setattr(recording.Recording, "_encode", lambda *call: free.wait() and encode(*call))
    with (
        recording.recording(tmp_path, 50, "small", real_time=True) as episode,
        contextlib.ExitStack() as end,
    ):
        end.callback(free.set)
        for step in range(100):
            episode.add({"front": np.zeros((16, 16, 3), np.uint8)}, step / 50, {}, [0], step)

    assert episode.frames_left_out == 100 - recording.MAX_BACKLOG - 1
    with av.open(tmp_path / "front.mp4") as video:
        assert list(video.decode(video=0))[-1].time == pytest.approx(99 / 50)
    assert len(np.load(tmp_path / "trajectory.npz")["seconds"]) == 100
