"""From a file to the result, through the station and the real relay."""

import asyncio
import re
import shutil
import sqlite3
import threading
from contextlib import closing
from unittest import mock

import pytest

from robot_arena.errors import UserError
from robot_arena.evaluator import policy
from robot_arena.evaluator.console import Pause, RunAgain
from robot_arena.evaluator.driver import Driver
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.experiments import rounds
from robot_arena.experiments.access import Access
from robot_arena.relay import health
from robot_arena.wire.client import ArenaClient
from robot_arena.wire.errors import ArenaError
from tests.evaluator.test_amendments import raising
from tests.evaluator.test_rollouts import GREETING, SLIDER, Slider
from tests.experiments.bench import SCORES, run_file
from tests.relay import rig as relay_rig
from tests.support.policy_servers import Hangup
from tests.support.waiting import wait_for

pytestmark = pytest.mark.parametrize("backend", ["embedded"])


def interrupted(bench, question):
    bench.robot = Slider()
    bench.person.before[question] = raising(KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        bench.run()


def until_paused(bench, monkeypatch, then):
    """Calls `then` once the evaluator is told of a pause that is more than a check."""
    monkeypatch.setattr(rounds, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(rounds, "_LONG_WAIT_SECONDS", 0.2)
    waiting = [then]

    def paused(notice):
        bench.person.tell(f"paused: {notice}")
        if notice and "says which" in notice and waiting:
            waiting.pop()()

    bench.person.paused = paused


def test_a_simulator_runs_to_a_decision_with_nobody_and_then_nothing_can_change(bench):
    bench.write(budget=100, baseline="elm")
    experiment = bench.run()

    assert (experiment.state, experiment.best, bench.person.asked) == ("decided", "oak", [])
    assert experiment.rollouts == len(bench.episodes()) < 40 and not experiment.published
    assert {(name, progress) for _, _, name, progress, _ in bench.episodes()} == {*SCORES.items()}
    scenes = [call for call in bench.robot.calls if isinstance(call, tuple)]
    assert len(set(scenes)) == len(scenes) == experiment.rollouts / 2
    assert "2 of 100 rollouts used, at most about" in bench.person.heard
    assert not re.search(r"\b(oak|elm)\b", bench.person.heard)

    bench.robot = None
    assert bench.run().result == experiment.result
    bench.write(budget=101, baseline="elm")
    with pytest.raises(EvaluationError, match=r"other budget.*--name 'pick-2'"):
        bench.run()


def test_a_real_arm_is_asked_for_every_move_and_goes_on_where_it_stopped(bench):
    bench.token = bench.arena.api.account(roles=["operator", "evaluator"]).secret
    bench.write(budget=2)
    interrupted(bench, "progress B")
    labels = [row[:3] for row in bench.episodes()]
    bench.person.before["note"] = raising(RunAgain("A", "the cup fell"))
    experiment = bench.run()

    assert bench.person.asked == [
        "clear", "ready A", "progress A", "scene", "ready B", "progress B",
        "clear", "progress B", "note", "scene", "ready A", "progress A", "note",
    ]  # fmt: skip
    assert [row[:3] for row in bench.episodes()] == [labels[0], *labels]
    assert (experiment.state, experiment.rollouts, bench.pending()) == ("spent", 2, [])
    ((kind, name, reason),) = [(c.kind, c.policy, c.reason) for c in experiment.changes]
    assert (kind, name, reason) == ("rerun", bench.name_of("A"), "the cup fell")
    assert bench.arena.sessions()[0].feedback == "the lamp was off"


def test_a_policy_that_fails_scores_0_and_the_others_play_on(bench):
    bench.write(budget=2)
    bench.robot = Slider()

    def fail_later():
        server = bench.servers[bench.name_of("A")]
        server.script = [server.reply, Hangup(), Hangup()]

    bench.person.before["ready A"] = fail_later
    bench.run()

    assert [row[3:] for row in bench.episodes()] == [(0, None), (0.3, None)]
    assert bench.statuses() == ["scored"] and "progress A" not in bench.person.asked
    assert "A/front" in bench.arena.files(bench.arena.sessions()[0])


@pytest.mark.parametrize("fault", ["is not ready", "has other weights"])
def test_a_server_that_is_down_or_changed_pauses_the_round_and_costs_nothing(
    bench, monkeypatch, fault
):
    def spoil():
        server = bench.servers[bench.name_of("B")]
        server.greeting = GREETING | {"fingerprint": "retrained"}
        if fault == "is not ready":
            server.path = "/elsewhere"

    def repair():
        server = bench.servers[name := bench.name_of("B")]
        server.greeting, server.path = GREETING | {"fingerprint": name}, "/"

    bench.write(budget=2)
    bench.robot, bench.person.before["ready B"] = Slider(), spoil
    until_paused(bench, monkeypatch, repair)
    bench.run()

    assert f"A policy's server {fault}" in bench.person.heard
    assert [row[3] for row in bench.episodes()] == [1, None, 0.3]
    assert bench.statuses() == ["scored"] and bench.person.asked.count("ready B") == 2


def test_a_policy_that_ends_with_its_station_has_not_failed(bench, monkeypatch):
    def end_both():
        if len(bench.robot.actions) == 1 and not server.script:
            raise KeyboardInterrupt

    def after_the_station(_):
        assert left.wait(60)
        return Hangup()

    def prepare():
        nonlocal server
        server = bench.servers[bench.name_of("A")]
        server.script = [server.reply, after_the_station]
        bench.person.wants_stop = end_both

    server, left = None, threading.Event()
    bench.write(budget=2)
    bench.robot, bench.person.before["ready A"] = Slider(), prepare
    monkeypatch.setattr(policy, "RESET_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        bench.run()
    server.script = [Hangup()]
    left.set()
    wait_for(lambda: not server.script and not server.connections)
    bench.person.wants_stop = lambda: None
    bench.run()

    assert [row[3] for row in bench.episodes()] == [None, 1, 0.3]


def test_an_edited_platform_says_how_to_replace_the_stored_one(bench):
    bench.arena.api.operator.put("/platforms/slider", SLIDER | {"rate": 10})
    with pytest.raises(EvaluationError, match="rate is 50, where SLIDER has 10"):
        bench.run()
    assert re.search("differs in rate.*platform add FILE --replace", bench.person.heard)


def test_servers_out_of_reach_are_named_with_their_cause_before_any_round(open_bench):
    bench = open_bench(policy_networks="")
    with pytest.raises(EvaluationError, match=r"(?s)elm: .*not public.*oak: .*--local"):
        bench.run()
    assert not bench.statuses()


@pytest.mark.parametrize(
    ("source", "cause"),
    [("birch", "no policy 'birch'"), (None, "elm: no server is at its address")],
)
def test_a_wrong_source_is_refused_before_a_real_arm_is_connected(bench, source, cause):
    (stopped := bench.servers["elm"]).stop()
    bench.write(policies={"oak": bench.servers["oak"].url, "elm": source or stopped.url})
    access = Access.of(ArenaClient(bench.arena.url, bench.token), own_arena=True)
    with pytest.raises(UserError, match=cause):
        run_file(bench.path, access, bench.person, load_driver=lambda _: Driver.of(Slider()))
    assert bench.person.asked == []


def test_a_real_arm_runs_settings_of_one_function_which_are_checked_in_turn(bench, tmp_path):
    (tmp_path / "busy.py").write_text("def act(_):\n    return [[0.5, 0]] * 9")
    policies = {f"rows-{n}": {"function": "busy.py:act", "rows": n} for n in (1, 2, 3)}
    bench.write(policies=policies, budget=3)
    access = Access.of(ArenaClient(bench.arena.url, bench.token), own_arena=True)
    at_once, running, check_format = [], set(), health.check_format

    async def counted(server, limit):
        running.add(server.url)
        await asyncio.sleep(0.05)
        at_once.append(len(running))
        try:
            return await check_format(server, limit)
        finally:
            running.remove(server.url)

    with mock.patch.object(health, "check_format", counted):
        done = run_file(bench.path, access, bench.person, load_driver=lambda _: Driver.of(Slider()))
    assert (done.rollouts, at_once) == (3, [1, 1, 1])


@pytest.mark.parametrize(("latency", "warned"), [(0, False), (0.4, True)])
def test_a_simulator_warns_of_a_chunk_too_short_for_the_latency_it_charges(bench, latency, warned):
    policies = {name: {"url": s.url, "execution": "overlap"} for name, s in bench.servers.items()}
    bench.write(policies=policies, latency=latency, budget=2)
    bench.run()
    assert ("too short" in bench.person.heard) == ("cover 400 ms" in bench.person.heard) == warned


def test_a_real_time_robot_cannot_charge_latency(bench):
    bench.write(latency=1)
    bench.robot = Slider()
    bench.robot.real_time = True
    with pytest.raises(EvaluationError, match="only a simulator charges it"):
        bench.run()


def test_another_machines_relay_is_never_pointed_at_its_own_loopback(bench):
    class Elsewhere:
        url = "https://arena.invalid"

    with pytest.raises(EvaluationError, match=r"cannot reach elm, oak on this machine.*--local"):
        run_file(bench.path, Access(Elsewhere, None, "lab"), bench.person)


def test_a_station_that_lost_its_folder_plays_its_round_anew(bench):
    bench.write(budget=2)
    interrupted(bench, "ready B")
    shutil.rmtree(bench.path.with_name("pick-sessions"))
    experiment = bench.run()

    assert (experiment.rollouts, bench.statuses()) == (2, ["expired", "scored"])
    assert [change.kind for change in experiment.changes] == ["replayed"]


def test_a_copied_folder_is_another_station_and_a_moved_one_is_not(bench, tmp_path):
    (first := tmp_path / "first").mkdir()
    bench.path = bench.path.rename(first / "pick.yaml")
    interrupted(bench, "ready B")
    bench.path = shutil.copytree(first, tmp_path / "copy") / "pick.yaml"
    bench.person.asked.clear()
    bench.person.before["note"] = lambda: setattr(bench.person, "on_wait", raising(EOFError))
    with pytest.raises(EOFError):
        bench.run()

    assert "is a copy" in bench.person.heard and bench.person.asked[1] == "ready A"
    assert bench.statuses() == ["open", "scored"]
    bench.path, bench.person.on_wait = first.rename(tmp_path / "moved") / "pick.yaml", bench.work
    bench.person.asked.clear()
    assert bench.run().rollouts == 4 and bench.statuses() == ["scored", "scored"]
    assert "ready A" not in bench.person.asked


def test_a_second_experiment_on_one_token_is_refused(bench, tmp_path):
    bench.token = bench.arena.api.account(roles=["operator", "evaluator"]).secret

    def start_another():
        bench.path = shutil.copyfile(bench.path, tmp_path / "other.yaml")
        with pytest.raises(ArenaError) as refusal:
            bench.run()
        assert refusal.value.code == "account_busy"

    bench.robot, bench.person.before["ready B"] = Slider(), start_another
    assert bench.run().rollouts == 4 and bench.statuses() == ["scored", "scored"]


def test_settings_are_recorded_and_a_change_is_listed(bench):
    interrupted(bench, "note")
    station = {"robot": "tests.experiments.bench:Simulator", "max_steps": 3, "code": "a-secret"}
    bench.write(station=station)
    experiment = bench.run()

    stations = experiment.provenance.stations
    assert [(each.first_round, each.settings["max_steps"]) for each in stations] == [(1, 2), (2, 3)]
    assert {"robot-arena", "python", "numpy"} <= stations[0].software.keys()
    assert [change.kind for change in experiment.changes] == ["settings"]
    assert "a-secret" not in experiment.model_dump_json()


def test_a_pause_shows_at_the_arena_and_can_end_the_day(bench):
    def look():
        states.append(bench.arena.api.operator.get("/experiments")["items"][0]["state"])

    states, bench.robot = [], Slider()
    bench.write(budget=2)
    bench.person.before = {"ready A": raising(Pause()), "resume": look, "progress A": look}
    bench.person.before["ready B"] = lambda: (
        setattr(bench.person, "continues", False),
        raising(Pause())(),
    )

    assert bench.run().state == "paused" and states == ["paused", "running"]
    assert bench.run().rollouts == 2 and len(bench.episodes()) == 2


@pytest.mark.parametrize("step", ["set_scene", "act"])
def test_a_relay_that_restarts_is_waited_for(bench, monkeypatch, step):
    def stop_once(*arguments):
        delattr(bench.robot, step)
        bench.arena.relay.stop()
        return getattr(bench.robot, step)(*arguments)

    def start_later():
        bench.work()
        if bench.person.waits[-1] == 1 and bench.person.waits.count(1) == 6:
            bench.arena.relay = relay_rig.Replica(bench.arena.runtime)

    monkeypatch.setattr(relay_rig, "free_port", lambda: bench.arena.relay.port)
    setattr(bench.robot, step, stop_once)
    bench.write(budget=2)
    bench.person.on_wait = start_later
    experiment = bench.run()

    assert experiment.rollouts == 2 and "relay cannot be reached" in bench.person.heard
    assert len(bench.episodes()) == (3 if step == "act" else 2)


def test_rounds_that_an_older_backup_lacks_are_sent_and_not_played_again(bench):
    def copy(source, target):
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)

    def at_note():
        if bench.person.entry.record.round == 3:
            raise KeyboardInterrupt
        return ""

    database, backup = bench.arena.runtime.database.engine.url.database, bench.path.with_name("b")
    bench.write(budget=6)
    bench.robot, bench.person.note = Slider(), at_note
    bench.person.before["ready B"] = lambda: copy(database, backup)
    with pytest.raises(KeyboardInterrupt):
        bench.run()
    played = [row[1:] for row in bench.episodes()]
    copy(backup, database)
    assert bench.statuses() == ["open"]
    bench.person.note, bench.person.asked = str, []
    experiment = bench.run()

    assert (experiment.rollouts, bench.statuses()) == (6, ["scored"] * 3)
    assert "ready A" not in bench.person.asked and "ready B" not in bench.person.asked
    assert [row[1:] for row in bench.episodes()][:5] == played[:5]
    assert all(len(bench.arena.files(session)) == 4 for session in bench.arena.sessions())
