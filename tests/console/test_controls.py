"""The console's server, from a page's side of the websocket."""

import contextlib
import io
import json
import signal
import socket
import subprocess
import time
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import PIL.Image
import pytest
import segno
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from robot_arena.evaluator.cameras import scene_picture
from robot_arena.evaluator.console import Annotate, Played, Score
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.policy import RolloutCut
from robot_arena.evaluator.web import console, controls, opening
from tests.console.rig import PATIENCE, Desk, session
from tests.support.stack import ARENA
from tests.support.videos import table
from tests.support.waiting import poller, wait_for


class Page:
    def __init__(self, desk, browser="phone", origin=...):
        own = f"http://{urlsplit(desk.url).netloc}"
        address = f"ws{desk.url.removeprefix('http')}controls/{browser}"
        opened = connect(
            address, origin=own if origin is ... else origin, proxy=None, max_queue=None
        )
        self.socket = desk.enter_context(opened)

    def receive(self, wanted):
        deadline = time.monotonic() + PATIENCE
        while not wanted(message := self.socket.recv(deadline - time.monotonic())):
            pass
        return message

    def at(self, kind):
        return self.until(f'"kind": "{kind}"')

    def until(self, part):
        self.state = json.loads(self.receive(lambda text: part in str(text)))
        return self

    def holding(self):
        return self.until('"holds": true')

    def send(self, kind, **values):
        usual = {"type": kind, "clock": self.state["clock"], "screen": self.state["screen"]["id"]}
        self.socket.send(json.dumps(usual | values))
        return self

    def problem(self):
        return json.loads(self.receive(lambda text: '"problem"' in str(text)))["problem"]

    def refused_after(self, kind, **values):
        """Returns once the station has dealt with this message."""
        self.send(kind, **values).socket.send("not JSON")
        return self.problem() != "The station could not read that."

    def pictures(self):
        self.send("look")
        line, _, files = self.receive(lambda m: isinstance(m, bytes)).partition(b"\n")
        return json.loads(line), files


def started(desk):
    ready = desk.run(desk.console.ready, "A")
    page = Page(desk).at("ready").send("answer").at("running")
    assert ready.result(PATIENCE)
    return page


def test_every_path_needs_the_secret_and_no_other_origin_is_served(desk):
    root, secret = desk.url.rstrip("/").rsplit("/", 1)
    for path in ("", "console.js", f"{secret[:-1]}/", "é/", f"x/{secret}/"):
        assert poller.get(f"{root}/{path}").status_code == 403
    page = poller.get(desk.url.rstrip("/"), follow_redirects=True)
    assert "not an emergency stop" in page.text
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    assert poller.get(f"{desk.url}..%2Fserver.py").status_code == 404
    assert poller.get(desk.url, headers={"Origin": "http://other.example"}).status_code == 403
    for origin in ("http://other.example", "http://127.0.0.1", "null", None):
        with pytest.raises(InvalidStatus, match="403"):
            Page(desk, origin=origin)
    desk.url = f"{root}/wrong/"
    with pytest.raises(InvalidStatus, match="403"):
        Page(desk)


def test_only_the_flag_opens_it_to_the_network_and_prints_a_code(desk, monkeypatch):
    assert desk.url.startswith("http://127.0.0.1:") and "█" not in "".join(desk.told)
    asked, listen = [], socket.create_server
    monkeypatch.setattr(
        socket, "create_server", lambda at: asked.append(at[0]) or listen(("127.0.0.1", 0))
    )
    addresses = {
        "lo": "127.0.0.1",
        "wlan0": "192.0.2.7",
        "docker0": "192.0.2.8",
        "eth1": "192.0.2.9",
    }
    found = {n: [SimpleNamespace(family=socket.AF_INET, address=a)] for n, a in addresses.items()}
    states = {name: SimpleNamespace(isup=name != "eth1") for name in addresses}
    monkeypatch.setattr(opening.psutil, "net_if_addrs", lambda: found)
    monkeypatch.setattr(opening.psutil, "net_if_stats", lambda: states)
    with Desk(), Desk(lan=True) as opened:
        link = opened.url.replace("127.0.0.1", "192.0.2.7")
        segno.make_qr(link).terminal(code := io.StringIO(), compact=True)
        assert [line for line in opened.told if "█" in line] == [
            f"{code.getvalue()}Console on the network of wlan0: {link}"
        ]
    assert asked == ["127.0.0.1", "0.0.0.0"]


def test_a_port_in_use_is_a_plain_error(desk):
    taken = opening.web_console(print, print, lan=False, port=urlsplit(desk.url).port)
    with pytest.raises(EvaluationError, match="cannot listen on port"), taken:
        pass


def test_a_repeated_or_late_answer_starts_nothing(desk):
    clear = desk.run(desk.console.stand_clear)
    ready = desk.run(desk.console.ready, "A")
    page = Page(desk).at("clear").send("answer")
    first = page.state["screen"]["id"]
    clear.result(PATIENCE)
    assert not page.at("ready").refused_after("answer", screen=first)
    page.send("answer", clock=page.state["clock"] - PATIENCE - 1)
    assert "too long" in page.problem()
    assert page.send("answer", choice=7).problem() == "There is no such button."
    assert page.send("rescore", label="A").problem() == "That rollout cannot be changed."
    page.send("answer", choice=1)
    assert ready.result(PATIENCE) is False


def test_a_bad_answer_is_explained_and_the_question_stays(desk):
    task = desk.run(desk.console.task)
    page = Page(desk).at("task")
    for text in ("  ", "x" * 50_000, "a\0b"):
        assert page.send("answer", text=text).problem()
    page.send("answer", text=" <b>stack</b> ")
    assert task.result(PATIENCE) == "<b>stack</b>"


def test_one_browser_holds_the_controls_but_any_can_stop(desk):
    ready = desk.run(desk.console.ready, "A")
    phone, laptop = Page(desk).at("ready"), Page(desk, "laptop").at("ready")
    assert (phone.state["holds"], laptop.state["holds"]) == (True, False)
    assert laptop.send("answer").problem() == "Another browser holds the controls."
    assert not laptop.refused_after("take")
    assert laptop.send("give").problem() == "Another browser holds the controls."
    assert not phone.refused_after("give")
    assert phone.send("answer").problem() == "Another browser holds the controls."
    assert not ready.done()

    laptop.socket.close()
    reloaded = Page(desk, "laptop").holding().send("answer")
    assert ready.result(PATIENCE)
    assert "during a rollout" in phone.at("running").send("take").problem()
    assert reloaded.at("running").state["holds"] and not desk.console.wants_stop()
    phone.refused_after("stop")
    assert desk.console.wants_stop()


def test_neither_a_second_browser_nor_a_copied_tab_gets_the_controls_unasked(desk, set_silence):
    desk.run(desk.console.ready, "A")
    phone = Page(desk).at("ready")
    assert not Page(desk).at("ready").state["holds"]
    phone.socket.close()
    set_silence(0)
    assert not Page(desk, "laptop").at("ready").state["holds"]


def test_the_controls_pass_after_a_wait_that_both_see_unless_they_are_kept(desk, monkeypatch):
    monkeypatch.setattr(controls, "HANDOVER_SECONDS", 1000)
    desk.run(desk.console.ready, "A")
    phone, laptop = Page(desk).at("ready"), Page(desk, "laptop").at("ready")
    laptop.send("take")
    for page in (phone, laptop):
        assert page.until('"handover": 1000').state["holds"] == (page is phone)
    assert laptop.send("answer").problem() == "Another browser holds the controls."
    phone.send("keep")
    assert not laptop.until('"handover": null').state["holds"]

    monkeypatch.setattr(controls, "HANDOVER_SECONDS", 0.1)
    laptop.send("take").holding()


def test_starting_a_rollout_keeps_the_controls(desk, monkeypatch):
    monkeypatch.setattr(controls, "HANDOVER_SECONDS", 1000)
    desk.run(desk.console.ready, "A")
    phone, laptop = Page(desk).at("ready"), Page(desk, "laptop").at("ready")
    laptop.refused_after("take")
    state = phone.send("answer").at("running").state
    assert state["holds"] and state["handover"] is None


@pytest.mark.parametrize("fresh", [True, False])
def test_success_needs_no_other_answer_unless_the_robot_would_move_long_after(
    desk, monkeypatch, fresh
):
    monkeypatch.setattr(console, "FRESH_SECONDS", PATIENCE if fresh else 0)
    page = started(desk)
    assert Page(desk, "laptop").at("running").refused_after("answer")
    assert desk.console.wants_stop() is None
    page.refused_after("answer")
    assert desk.console.wants_stop() == "success"
    score = desk.run(desk.console.score, "A", then_resets=True)
    if not fresh:
        page.at("clear").send("answer")
    assert score.result(PATIENCE) == Score(100)


def test_only_a_success_gets_a_moment_and_only_a_sound_one(desk):
    desk.console.begin(session(played={"A": Played(100), "B": Played(50)}))
    note = desk.run(desk.console.note)
    page = Page(desk).at("note")
    assert "Only a success" in page.send("mark", label="B", text="2").problem()
    for text in ("0", "-1", "nan", "1e9", "9" * 400):
        assert "some seconds" in page.send("mark", label="A", text=text).problem()
    page.send("mark", label="A", text="2.5")
    assert note.exception(PATIENCE) == Annotate("A", {"seconds": 2.5, "ended": "success"})


@pytest.mark.parametrize(("player", "button"), [("hand", "Done"), ("loop", None)])
def test_a_rollout_that_the_station_cannot_stop_has_no_stop(desk, set_silence, player, button):
    desk.console.begin(session(player=player, round=1))
    assert started(desk).state["screen"]["stop"] == button
    if player == "hand":
        set_silence(0)
        assert desk.console.wants_stop() is None


def test_a_stop_ends_its_own_rollout_only(desk):
    page = started(desk)
    page.refused_after("stop")
    assert desk.console.wants_stop()
    first, ready = page.state["screen"]["id"], desk.run(desk.console.ready, "B")
    page.at("ready").send("answer").at("running")
    assert ready.result(PATIENCE)
    page.refused_after("stop", screen=first)
    assert not desk.console.wants_stop()


def test_stop_ends_an_unattended_run_and_no_shortened_rollout_counts(desk):
    desk.console.begin(session(unattended=True, running="A"))
    assert not desk.console.wants_stop()
    Page(desk).at("running").refused_after("stop")
    with pytest.raises(KeyboardInterrupt):
        desk.console.wants_stop()


def test_silence_cuts_the_rollout_whoever_else_is_there(desk, set_silence):
    started(desk)
    watcher = Page(desk, "laptop").at("running")
    time.sleep(0.3)
    watcher.refused_after("beat")
    # As a locked phone does, it connects again and says nothing.
    Page(desk).at("running")
    set_silence(0.3)
    with pytest.raises(RolloutCut, match="silent"):
        desk.console.wants_stop()


def test_the_first_scene_lies_over_the_fixed_cameras_with_changes_marked(desk, tmp_path):
    def look():
        if not view.frames:
            raise EvaluationError("the camera has stopped")

    frames = {"wrist": table(10), "left": table(), "right": table(200)}
    view = SimpleNamespace(frames=frames, look=look)
    scene_picture(frames).save(tmp_path / "start.jpg")
    desk.console.attach(view)
    desk.console.show(tmp_path / "start.jpg")
    desk.run(desk.console.ready, "B")
    page = Page(desk).at("ready")

    view.frames = frames | {"left": table(160), "wrist": table(250)}
    listed, files = page.pictures()
    assert [(each["name"], each["differs"]) for each in listed] == [
        ("left", True), ("right", False), ("wrist", None),
    ]  # fmt: skip
    red = [r > 200 and b < 90 for r, _, b in _row(files[: listed[0]["bytes"]], 156)]
    assert any(red[110:150]) and any(red[185:225]) and not any(red[:105] + red[230:])

    view.frames = {}
    wait_for(lambda: page.pictures() == ([], b""))
    assert page.until("No live view: the camera has stopped.").state["screen"]["kind"] == "ready"
    view.frames = frames
    wait_for(lambda: page.pictures()[0])
    assert page.at("ready").state["notices"] == []


def test_last_times_picture_is_laid_over_though_its_video_rounded_its_size(desk, tmp_path):
    live = PIL.Image.fromarray(table()).resize((672, 376))
    scene_picture({"left": np.asarray(live.resize((512, 286)))}).save(tmp_path / "earlier.jpg")
    desk.console.attach(SimpleNamespace(frames={"left": np.asarray(live)}, look=dict))
    desk.console.show(tmp_path / "earlier.jpg", earlier=True)
    desk.run(desk.console.ready, "A")
    page = Page(desk).at("ready")

    assert page.state["screen"]["title"] == "Set the scene as last time"
    assert page.pictures()[0][0]["differs"] is False


@pytest.mark.slow
def test_the_command_prints_its_link_and_ctrl_c_ends_it(arena, station):
    command = [*ARENA, "evaluate", str(station.configure(arena)), "--web"]
    with contextlib.ExitStack() as desk:
        process = desk.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        desk.callback(process.kill)
        desk.url = process.stderr.readline().split()[-1]
        page = Page(desk).at("clear")
        process.send_signal(signal.SIGINT)
        assert page.at("ended").state["screen"]["title"] == "The station has stopped"
        assert process.wait(PATIENCE) == 130
        assert "Traceback" not in process.stderr.read()


def _row(jpeg, y):
    with contextlib.closing(PIL.Image.open(io.BytesIO(jpeg))) as picture:
        return [picture.getpixel((x, y)) for x in range(picture.width)]
