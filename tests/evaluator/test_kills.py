"""SIGKILL at every step of a session. Nothing that was finished may be lost, or asked again."""

import os
import signal
import subprocess
import sys
from collections import Counter

from tests.evaluator.arena import kept_files
from tests.evaluator.console import QUESTIONS, Console
from tests.evaluator.dying_broker import step_of
from tests.evaluator.stand_ins import REASON, Robot
from tests.support.stack import environment
from tests.support.waiting import free_port, listening, wait_for

EPISODES = [f"sessions episodes {label}" for label in "AB"]
FILES = [f"{episode} files {kind}" for episode in EPISODES for kind in ("left", "trajectory")]
WRITES = {"POST sessions", "PUT sessions verdict", *(f"PUT {path}" for path in EPISODES + FILES)}


def assert_nothing_lost(arena, station):
    *dropped, session = arena.sessions()
    # The reply to the first request for a session never came.
    assert [each.state for each in dropped] == ["restarted"]
    assert (session.status, session.preference, session.feedback) == ("counted", "A", REASON)
    assert [(episode.progress, episode.measures["steps"]) for episode in session.episodes] == [
        (1, 2),
        (0.3, 2),
    ]
    assert len(files := arena.files(session)) == 4 and files == kept_files(station.folder, session)
    assert not station.pending()


def test_the_client_is_killed_at_every_step(open_arena, station):
    arena = open_arena()
    arena.admit("alpha", "beta", needs_wrist_camera=False, reply={"actions": [[0.1] * 8]})
    config = station.configure(arena, cameras=["left"], max_steps=2)
    killed, answered = set(), Counter()

    def kill_once(step):
        if step in killed:
            return False
        killed.add(step)
        console.process.kill()
        console.process.wait()
        return True

    def before_the_reply(app, environ, start_response):
        reply = list(app(environ, start_response))
        if step_of(environ) in WRITES:
            kill_once(step_of(environ))
        return reply

    def in_mid_rollout(name):
        return lambda _: (kill_once(f"rollout of {name}"), {"actions": [[0.1] * 8]})[1]

    arena.front = before_the_reply
    for name, server in arena.policies.items():
        server.script = [server.reply, in_mid_rollout(name)]
    status = None
    while status != 0:
        with Console(config) as console:
            while question := console.question():
                if question == "task" and answered["valid"]:
                    console.type("")
                elif question in ("clear", "task", "go on") or not kill_once(question):
                    answered[question] += 1
                    console.type(QUESTIONS[question][1])
            status = console.process.returncode
            assert status in (0, -signal.SIGKILL), console.text

    once = ["progress A", "progress B", "preference", "reason", "valid"]
    assert killed == {*WRITES, *once, "ready A", "ready B", "rollout of alpha", "rollout of beta"}
    assert [answered[question] for question in once] == [1] * 5
    # Each was started twice, because it was killed half-way once.
    assert answered["ready A"] == answered["ready B"] == 2
    assert_nothing_lost(arena, station)


def test_the_broker_is_killed_at_every_step(open_arena, station, stores, tmp_path, pytestconfig):
    arena = open_arena()
    arena.admit("alpha", "beta", needs_wrist_camera=False)
    port, deaths = free_port(), tmp_path / "deaths"
    deaths.mkdir()
    broker = subprocess.Popen(
        [sys.executable, "-m", "tests.evaluator.dying_broker", str(port), deaths],
        env=environment(stores | arena.settings),
        cwd=pytestconfig.rootpath,
        start_new_session=True,
    )
    try:
        wait_for(lambda: listening(port))
        station.robot = Robot(["left"])
        station.run(arena, arena=f"127.0.0.1:{port}", max_steps=2)
    finally:
        os.killpg(broker.pid, signal.SIGKILL)
        broker.wait()

    # The first answer shows that there is no store, so no other target is asked for.
    steps = {*WRITES, "POST sessions episodes A files left target"}
    moments = {f"{when} {step}" for step in steps for when in ("before", "after")}
    assert {path.name for path in deaths.iterdir()} == moments
    assert max(Counter(station.person.asked).values()) == 1
    assert "Everything is saved" in station.person.heard
    assert_nothing_lost(arena, station)
