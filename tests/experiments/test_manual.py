"""Stations whose robot the arena does not drive: commands, the lab's loop, and by hand."""

import io
import json
import re
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from robot_arena.client import loop, run_experiment
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.policy import RolloutCut
from robot_arena.evaluator.recording import recording
from robot_arena.ingest.tasks import CONSUMER as INGEST
from tests.evaluator.test_amendments import raising
from tests.support.api import OPERATOR_TOKEN
from tests.support.rows import drain
from tests.support.stack import ARENA, environment
from tests.support.waiting import wait_for

pytestmark = pytest.mark.parametrize("backend", ["embedded"])

NAMES = re.compile(r"\b(oak|elm)\b")
ODD = "a cup; $(touch hacked) {seed}"
TASK = {"instruction": "put {object} away", "scenes": {"object": [ODD, "sponge"]}}
# It starts a child in a session of its own, as roslaunch does.
STUBBORN = "setsid sleep 600 & echo $$ $! > pids.part; mv pids.part pids; exec sleep 600"


def commands(script, *arguments):
    return {name: {"command": ["sh", "-c", script, name, *arguments]} for name in ("oak", "elm")}


def started(folder):
    return [int(pid) for pid in wait_for(lambda: "".join(map(read, folder.glob("pids")))).split()]


def read(path):
    return path.read_text()


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def rounds_of(bench):
    (found,) = bench.arena.api.operator.get("/experiments")["items"]
    return bench.arena.api.operator.get(f"/experiments/{found['experiment_id']}/rounds")["items"]


@pytest.fixture
def own_loop(bench, monkeypatch):
    """The bench's arena is the configured one, and its workers run before each request."""
    bench.write(station="manual", policies=["oak", "elm"], tasks=[TASK])
    bench.work_before_requests()
    for name, value in {"URL": bench.arena.url, "TOKEN": OPERATOR_TOKEN}.items():
        monkeypatch.setenv(f"ARENA_{name}", value)
    monkeypatch.setenv("ARENA_HOME", str(bench.path.with_name("home")))
    return bench


def test_commands_get_their_scene_as_text_and_the_evaluator_hears_no_name(bench, tmp_path, capfd):
    script = 'printf "%s\\n" "$0|$1|$2|$3" | tee -a calls; echo "$0" >&2'
    policies = commands(script, "{task}", "--object={object}", '{"seed": {seed}}')
    bench.write(station="manual", policies=policies, tasks=[TASK])
    bench.person.failure = "dropped it"
    experiment = bench.run()

    calls = [line.split("|") for line in (tmp_path / "calls").read_text().splitlines()]
    assert sorted(call[:3] for call in calls) == sorted(
        [name, f"put {thing} away", f"--object={thing}"]
        for name in ("oak", "elm")
        for thing in (ODD, "sponge")
    )
    rounds = rounds_of(bench)
    assert {json.loads(call[3])["seed"] for call in calls} == {each["seed"] for each in rounds}
    episodes = [episode for each in rounds for episode in each["episodes"]]
    assert {(e["progress"], e["failure"], e["ended"]) for e in episodes} == {
        (1, None, "finished"), (0.3, "dropped it", "finished"),
    }  # fmt: skip
    assert [e["policy"] for e in episodes if e["label"] == "A"] == [calls[0][0], calls[2][0]]
    assert experiment.blind and experiment.state == "spent" and not (tmp_path / "hacked").exists()
    assert not NAMES.search(
        bench.person.heard + " ".join(bench.person.asked) + capfd.readouterr().err
    )
    assert "oak|put" in (tmp_path / "pick-sessions/commands/oak.log").read_text()


@pytest.mark.parametrize("end", ["success", "lost console", "Ctrl-C", "limit"])
def test_a_command_and_its_children_end_with_the_rollout(bench, tmp_path, monkeypatch, end):
    def wants_stop():
        if end == "limit" or not (tmp_path / "pids").exists():
            return None
        if end == "success":
            return end
        raise KeyboardInterrupt if end == "Ctrl-C" else RolloutCut("The page went silent.")

    # A shell has its background jobs ignore Ctrl-C, and they would get five seconds.
    script = STUBBORN.replace("setsid", "setsid env --default-signal")
    bench.write(
        station="manual", policies=commands(script), max_seconds=1 if end == "limit" else 60
    )
    bench.person.wants_stop = wants_stop
    bench.person.before["progress A"] = raising(KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        bench.run()

    assert not any(map(alive, started(tmp_path)))
    rollout = bench.person.entry.record.rollouts.get("A")
    assert (rollout and (rollout.ended or rollout.cut_reason)) == {
        "lost console": "The page went silent.", "Ctrl-C": None,
    }.get(end, end)  # fmt: skip


def test_a_command_that_cannot_start_pauses_the_round_and_costs_nothing(bench, tmp_path):
    def write(text):
        program.write_text(text)
        program.chmod(0o700)

    def repair():
        states.append(bench.arena.api.operator.get("/experiments")["items"][0]["state"])
        write("#!/bin/sh\nexit 7")
        bench.person.before["progress A"] = program.unlink
        bench.person.on_wait = lambda: (bench.work(), write("#!/bin/sh\nexit 7"))

    program, states = tmp_path / "run", []
    policies = {name: {"command": ["./run", name]} for name in ("oak", "elm")}
    bench.write(station="manual", policies=policies, budget=2)
    with pytest.raises(EvaluationError, match=r"there is no program .*run"):
        bench.run()
    write("no interpreter")
    bench.person.before["resume"], bench.person.scores = repair, {"A": 0, "B": 100}
    bench.run()

    assert bench.person.asked[:4] == ["ready A", "resume", "ready A", "progress A"]
    assert states == ["paused"] and "A policy's program is missing" in bench.person.heard
    assert not NAMES.search(bench.person.heard) and len(bench.episodes()) == 2
    ends = {each["label"]: each["ended"] for each in rounds_of(bench)[0]["episodes"]}
    assert ends == {"A": "crashed", "B": "finished"}


def test_by_hand_the_evaluator_is_told_the_name_and_the_result_says_so(bench):
    bench.write(station="manual", policies=["oak", "elm"], budget=2)
    bench.person.wants_stop = lambda: "stopped"
    experiment = bench.run()

    assert bench.person.asked[0] == f"ready A {bench.name_of('A')}"
    assert not experiment.blind and experiment.result["blind"] is False
    assert all(each["seconds"] > 0 for each in rounds_of(bench)[0]["episodes"])


def test_a_loop_that_raises_or_skips_gets_the_same_rollout_again(own_loop, capfd):
    def play(rollout):
        seen.append((rollout.round, rollout.label, rollout.policy, rollout.task, rollout.seed))
        if len(seen) == 2:
            raise RuntimeError
        if len(seen) != 3:
            rollout.record(np.bool_(rollout.policy == "oak"), seconds=np.float32(2), video="gone")

    seen = []
    with pytest.raises(RuntimeError):
        for rollout in run_experiment(own_loop.path):
            play(rollout)
    for rollout in (rollouts := run_experiment(own_loop.path)):
        play(rollout)

    assert seen[1] == seen[2] == seen[3] and len(set(seen)) == 4 == len(seen) - 2
    assert [(p.policy, p.rollouts, p.mean) for p in rollouts.result.policies] == [
        ("oak", 2, 1), ("elm", 2, 0),
    ]  # fmt: skip
    assert [row[4] for row in own_loop.episodes() if row[4]] == [
        "The station was stopped during the rollout.", "The loop recorded no result.",
    ]  # fmt: skip
    before_the_result, _, _ = capfd.readouterr().err.partition("The experiment has ended")
    assert "without its video" in before_the_result and not NAMES.search(before_the_result)
    assert not list(run_experiment(own_loop.path))


def test_a_loops_mistakes_are_named(own_loop, monkeypatch):
    rollouts = run_experiment(own_loop.path)
    rollout = next(rollouts)
    for score, measures, message in [
        (80, {}, "score: must be a number from 0 to 1"),
        (float("nan"), {}, "score: must be"),
        (None, {}, "call ask"),
        (1, {"second": 3}, "second: is not a known key"),
    ]:
        with pytest.raises(ValueError, match=message):
            rollout.record(score, **measures)
    rollout.record(1)
    with pytest.raises(ValueError, match="record each one once"):
        rollout.record(0)
    monkeypatch.setattr(loop, "_MOST_SKIPS", 2)
    with pytest.raises(EvaluationError, match=r"must call record\(\) or ask"):
        list(rollouts)


def test_a_loops_video_is_ingested_and_shows_the_scene_next_time(own_loop, tmp_path, monkeypatch):
    with recording(tmp_path, 10, "small", real_time=False) as episode:
        for step in range(5):
            episode.add({"own": np.full((48, 64, 3), 200, np.uint8)}, step / 10, {}, [0], step / 10)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"s\n" * 9)))
    for rollout in run_experiment(own_loop.path):
        assert rollout.ask(video=tmp_path / "own.mp4") == 1
    drain(own_loop.arena.runtime, INGEST)

    videos = [v for each in rounds_of(own_loop) for e in each["episodes"] for v in e["videos"]]
    assert [video["state"] for video in videos] == ["ready"] * 4
    own_loop.write(name="later", station="manual", policies=["oak", "ash"], tasks=[TASK])
    own_loop.run(live=False)
    assert own_loop.person.asked.count("earlier scene") == 2


SCRIPT = """\
import os, pathlib
from robot_arena.client import run_experiment
for rollout in run_experiment("pick.yaml"):
    if rollout.label == "B" and not pathlib.Path("killed").exists():
        pathlib.Path("killed").touch()
        os.kill(os.getpid(), 9)
    rollout.record(rollout.policy == "oak", seconds=3)
"""


@pytest.mark.slow
def test_a_script_that_is_killed_in_mid_round_goes_on(own_loop, tmp_path):
    env = environment({"url": own_loop.arena.url, "token": OPERATOR_TOKEN, "home": tmp_path / "h"})
    options = {"cwd": tmp_path, "env": env, "input": "", "capture_output": True, "text": True}
    killed, done = (subprocess.run([sys.executable, "-c", SCRIPT], **options) for _ in range(2))

    assert (killed.returncode, done.returncode) == (-9, 0), done.stderr
    assert sorted(row[2:4] for row in own_loop.episodes() if not row[4]) == [
        ("elm", 0), ("elm", 0), ("oak", 1), ("oak", 1),
    ]  # fmt: skip
    assert not NAMES.search(killed.stderr + done.stderr.partition("The experiment has ended")[0])


@pytest.mark.slow
def test_a_killed_station_takes_its_command_along_and_goes_on(own_loop, tmp_path):
    script = f'echo "$0"; [ -e first ] && [ ! -e pids ] || {{ touch first; exit; }}; {STUBBORN}'
    own_loop.write(station="manual", policies=commands(script), budget=2)
    env = environment({"url": own_loop.arena.url, "token": OPERATOR_TOKEN, "home": tmp_path / "h"})
    command = [*ARENA, "experiment", "run", own_loop.path, "--require"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=env, text=True, **pipes) as station:
        print("\ns\n", file=station.stdin, flush=True)
        pids = started(tmp_path)
        time.sleep(0.1)
        station.kill()
        heard = station.stderr.read()
    wait_for(lambda: not any(map(alive, pids)))
    done = subprocess.run(command, env=env, input="\nf\n\n\n", capture_output=True, text=True)

    assert done.returncode == 3, done.stderr
    assert [row[1::2] for row in own_loop.episodes()] == [("A", 1), ("B", None), ("B", 0)]
    assert not NAMES.search(heard + done.stderr.partition("The experiment has ended")[0])
