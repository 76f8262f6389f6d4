"""Whole sessions in Chromium. Any script or CSP error fails the test."""

import re
import threading
import time
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from robot_arena.core.database.tables.sessions import Episode
from robot_arena.evaluator.console import Played
from robot_arena.evaluator.recording import recording
from robot_arena.evaluator.web import controls
from robot_arena.evaluator.web.console import SILENT
from tests.console.phone import PHONE, Phone
from tests.console.rig import PATIENCE, Desk, Network, TableRobot, session
from tests.evaluator.stand_ins import REASON, TASK
from tests.evaluator.test_rollouts import Slider
from tests.experiments.bench import SCORES, Bench
from tests.support.videos import table
from tests.support.waiting import wait_for
from tests.web.test_browser import chromium  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def phone(chromium, desk):  # noqa: F811
    with Network(desk.url) as network, chromium.new_context(**PHONE) as context:
        yield (opened := Phone(context, network))
    assert opened.errors == []


def start(phone, robot, label):
    before = robot.calls.count("act")
    phone.tap(f"Start {label}")
    phone.sees(f"Policy {label} is running")
    wait_for(lambda: robot.calls.count("act") > before + 8)


def test_a_whole_arena_session(arena, station, desk, phone, set_silence):
    station.person, station.robot = desk.console, (robot := TableRobot())
    day, page = desk.run(station.run, arena, sessions=3, max_steps=20_000), phone.page

    def step(title):
        phone.survives(title, lambda: list(robot.calls))

    step("Stand clear")
    phone.tap("Move to the starting pose")
    phone.sees("What is the task?")
    page.get_by_role("textbox").fill("put teh cup")
    phone.tap("Use this task")
    phone.tap("Change the task")
    expect(page.get_by_role("textbox")).to_have_value("put teh cup")
    page.get_by_role("textbox").fill(TASK)
    step("What is the task?")
    phone.tap("Use this task")
    step("Set the scene")
    expect(page.locator("figcaption")).to_have_text(["left", "wrist"])
    start_box = phone.button("Start A").bounding_box()
    start(phone, robot, "A")
    phone.survives("Policy A is running", lambda: robot.calls.count("stop"))
    assert phone.button("Stop").bounding_box()["height"] > start_box["height"] > 55
    phone.tap("Stop")
    step("Score policy A")
    phone.tap("Replay, note")
    page.wait_for_function("() => document.getElementById('video').currentTime > 0.2")
    phone.photograph("Replay")
    phone.tap("Close")
    phone.tap("Failure")

    step("Put the scene back")
    expect(page.locator("figcaption")).to_have_text(["left · differs", "wrist"])
    assert page.locator("figure").first.bounding_box()["height"] > 190
    robot.cup = 100
    expect(page.locator("figcaption")).to_have_text(["left · matches", "wrist"])
    start(phone, robot, "B")
    with phone.network.stalled():
        set_silence(2)
        wait_for(lambda: robot.calls[-1] == "stop")
        set_silence()
    step("Score policy B")
    expect(page.get_by_role("status")).to_contain_text("went silent")
    phone.tap("Failure")
    step("Continue this session?")
    phone.tap("Continue")
    phone.tap("Move to the starting pose")
    start(phone, robot, "B")
    phone.tap("Stop")
    phone.sees("Score policy B")
    page.get_by_role("slider", name="Progress").tap()
    step("Score policy B")
    phone.tap("Score 50")

    step("Which did better?")
    phone.tap("Tie")
    phone.tap("A tie")
    phone.tap("A")
    step("Is that right?")
    phone.tap("Keep both")
    phone.sees("Why?")
    page.get_by_role("textbox").fill(REASON)
    step("Why?")
    phone.tap("Continue")
    step("Was it a fair trial?")
    phone.tap("A · 0")
    phone.tap("Change the score")
    phone.tap("Success")
    phone.tap("B · 50")
    phone.tap("Change the score")
    phone.tap("Success")
    phone.tap("A · 100")
    phone.tap("Change the score")
    page.get_by_role("slider", name="Progress").tap()
    phone.tap("Score 50")
    phone.sees("Is that right?")
    phone.tap("Keep both")
    phone.tap("Yes, send it")
    expect(page.get_by_role("status")).to_contain_text("The session counts")
    expect(phone.button(TASK)).to_be_visible()
    phone.tap("Finish for today")
    day.result(PATIENCE)
    desk.close()
    phone.sees("Finished")

    mistyped, stored = arena.sessions()
    assert mistyped.status == "abandoned"
    assert (stored.status, stored.preference, stored.feedback) == ("counted", "A", REASON)
    assert (stored.instruction, stored.progress) == (TASK, {"A": 0.5, "B": 1})
    (cut,) = arena.api.visitor.get(f"/sessions/{stored.public_id}")["cut_episodes"]
    assert (cut["label"], cut["progress"], cut["cut_reason"]) == ("B", 0, SILENT)
    assert len(cut["videos"]) == 2


def test_a_whole_experiment(open_arena, desk, phone, tmp_path):
    bench, page = Bench(open_arena(), tmp_path), phone.page
    bench.person, bench.robot = desk.console, (robot := Slider())
    robot.real_time = True
    bench.write(
        station={"robot": "tests.evaluator.test_rollouts:Slider", "max_steps": 20_000},
        tasks=[{"instruction": "open the drawer", "stages": ["reached", "opened"]}],
    )
    running = desk.run(bench.run)

    def until(title):
        """The arena's workers run only when they are asked to."""
        heading = page.get_by_role("heading", level=1)
        wait_for(lambda: bench.work() or heading.text_content() == title)

    def step(title):
        until(title)
        phone.survives(title, lambda: list(robot.calls))

    def play(label):
        phone.tap(f"Start {label}")
        phone.sees(f"Policy {label} is running")
        page.wait_for_timeout(400)
        wait_for(lambda: robot.calls[-1] == "act")

    step("Stand clear")
    phone.tap("Move to the starting pose")
    for label, title in (("A", "Set the scene"), ("B", "Put the scene back")):
        step(title)
        play(label)
        phone.survives(f"Policy {label} is running", lambda: robot.calls.count("stop"))
        phone.tap("Stop")
        step(f"How far did {label} get?")
        phone.tap("reached")
        step(f"Why did {label} fail?")
        phone.tap("Skip")
    step("A note, if you like")
    phone.tap("B · 50")
    page.get_by_text("It was spoiled").tap()
    page.get_by_label("What spoiled it?").fill("the drawer was open")
    page.reload()
    phone.tap("Run it again")
    for last in ("B", "AB"):
        for label in last:
            wait_for(lambda label=label: bench.work() or phone.button(f"Start {label}").count())
            play(label)
            phone.tap("Stop")
            phone.tap("opened")
        phone.sees("A note, if you like")
        assert not re.search("oak|elm|ws:", page.content())
        heading = page.locator("#heading").text_content()
        phone.tap("Send the round")
    wait_for(lambda: bench.work() or running.done())

    assert heading.startswith("Round 2 · 2 of 4 rollouts used")
    assert running.result().rollouts == 4 and bench.statuses() == ["scored", "scored"]
    assert [(label, score, cut) for _, label, _, score, cut in bench.episodes()] == [
        ("A", 0.5, None), ("B", 0.5, "the drawer was open"), ("B", 1, None),
        ("A", 1, None), ("B", 1, None),
    ]  # fmt: skip


def test_a_round_of_commands_by_touch(open_arena, desk, phone, tmp_path):
    bench, page = Bench(open_arena(), tmp_path), phone.page
    script = f'cp {clip(tmp_path).name} "$1"; echo "$0"; exec sleep 600'
    bench.person = desk.console
    bench.work_before_requests()
    bench.write(
        station="manual",
        policies={name: {"command": ["sh", "-c", script, name, "{video}"]} for name in SCORES},
        tasks=[{"instruction": "bin it", "scenes": {"position": ["P3"], "object": ["sponge"]}}],
        failures=["missed the grasp", "dropped it"],
        max_seconds=600,
        budget=2,
    )
    running = desk.run(bench.run)

    def step(title):
        phone.survives(title)
        assert not re.search("oak|elm", page.content())

    phone.sees("Set the scene")
    phone.tap("Pause")
    step("Paused")
    phone.tap("Go on")
    step("Set the scene")
    expect(page.get_by_text("sponge, P3")).to_be_in_viewport()
    # A success takes these two taps.
    phone.tap("Start A")
    step("Policy A is running")
    expect(page.get_by_role("timer")).to_have_text(re.compile(r"\d:(?!00)\d\d of 10:00"))
    phone.tap("Success")
    step("Put the scene back")

    phone.tap("A · 100")
    page.wait_for_function("() => document.getElementById('video').currentTime > 0")
    page.locator("#video").evaluate("video => { video.pause(); video.currentTime = 0.5; }")
    phone.photograph("Marking")
    phone.tap("Mark success: 0.5 s")
    phone.tap("Start B")
    phone.sees("Policy B is running")
    expect(phone.button("Success")).to_be_enabled()
    phone.tap("Stop")
    step("Score policy B")
    phone.tap("Failure")
    step("Why did B fail?")
    phone.tap("Replay, note")
    page.get_by_text("Note", exact=True).tap()
    page.get_by_label("A note on this rollout").fill("it was <wet>")
    page.reload()
    phone.tap("Save the note")
    phone.tap("dropped it")
    step("A note, if you like")
    phone.tap("Send the round")

    assert running.result(PATIENCE).rollouts == 2
    assert not re.search("oak|elm", "".join(desk.told))
    with bench.arena.runtime.database.read() as db:
        first, second = db.scalars(select(Episode).order_by(Episode.label))
    assert (first.progress, first.measures) == (1, {"seconds": 0.5, "ended": "success"})
    assert (second.progress, second.measures["ended"]) == (0, "stopped")
    assert (second.measures["failure"], second.measures["note"]) == ("dropped it", "it was <wet>")


def clip(folder):
    with recording(folder, 10, "small", real_time=False) as episode:
        for step in range(20):
            episode.add({"table": table(100 + 5 * step)}, step / 10, {}, [0], step / 10)
    return folder / "table.mp4"


def roll(console):
    """A question, a rollout and a question. Returns once the last is answered."""
    console.ready("A")
    while not console.wants_stop():
        time.sleep(0.01)
    console.stand_clear()


def test_a_pedal_works_and_a_double_tap_a_held_key_and_back_start_nothing(desk, phone):
    page = phone.page
    work = desk.run(roll, desk.console)
    expect(phone.button("Start A")).to_be_enabled()
    page.goto("about:blank")
    page.go_back()
    expect(phone.button("Start A")).to_be_enabled()
    page.keyboard.down("Enter")
    phone.sees("Policy A is running")
    page.wait_for_timeout(500)
    page.keyboard.down("Enter")
    page.wait_for_timeout(300)
    phone.sees("Policy A is running")
    page.keyboard.up("Enter")
    # The second tap lands on the next screen as soon as that is there, however busy the machine.
    page.evaluate(
        """() => new MutationObserver((_, watching) => {
            const button = document.querySelector('#choices button');
            if (button) { button.click(); watching.disconnect(); }
        }).observe(document.body, {childList: true, subtree: true})"""
    )
    page.keyboard.press("Space")
    expect(phone.button("Move to the starting pose")).to_be_enabled()
    page.wait_for_timeout(2100)
    assert not work.done()
    page.keyboard.press("Enter")
    work.result(PATIENCE)


@pytest.mark.parametrize("question", ["score", "stand_clear", "ready"])
def test_a_tap_or_key_meant_for_stop_does_nothing_once_the_rollout_has_ended(desk, phone, question):
    def roll_until_over(console):
        console.begin(session(resets=True, played={"A": Played()}))
        console.ready("A")
        over.wait(PATIENCE)
        arguments = {"score": {"label": "A", "then_resets": True}, "ready": {"label": "B"}}
        return getattr(console, question)(**arguments.get(question, {}))

    over, page = threading.Event(), phone.page
    work = desk.run(roll_until_over, desk.console)
    phone.tap("Start A")
    phone.sees("Policy A is running")
    stop = phone.button("Stop").bounding_box()
    # The key goes down as soon as a button would take it, however busy the machine.
    page.evaluate(
        """() => new MutationObserver((_, watching) => {
            if (document.body.dataset.kind === 'running') return;
            if (!document.querySelector('#choices button:enabled')) return;
            const enter = new KeyboardEvent('keydown', {key: 'Enter', bubbles: true});
            document.body.dispatchEvent(enter);
            watching.disconnect();
        }).observe(document.body, {attributes: true, subtree: true})"""
    )
    over.set()
    expect(phone.button("Stop")).to_be_hidden()
    expect(page.locator("#choices button").first).to_be_enabled()
    for across in (0.05, 0.5, 0.95):
        for down in (0.01, 0.5, 0.99):
            page.touchscreen.tap(
                stop["x"] + across * stop["width"], stop["y"] + down * stop["height"]
            )
    page.wait_for_timeout(300)
    assert not work.done()


def test_a_copied_tab_only_watches_until_the_controls_are_handed_over(desk, phone, monkeypatch):
    monkeypatch.setattr(controls, "HANDOVER_SECONDS", 1000)
    clear = desk.run(desk.console.stand_clear)
    phone.page.reload()
    expect(phone.button("Move to the starting pose")).to_be_enabled()
    # A window that a page opens gets a copy of its storage, as a duplicated tab does.
    with phone.page.expect_popup() as opened:
        phone.page.evaluate("window.open(location.href)")
    copy = opened.value
    assert copy.evaluate("sessionStorage.browser") is None
    copy.get_by_role("button", name="Ask for the controls").tap()
    expect(copy.get_by_text(re.compile(r"You get the controls in \d+ s"))).to_be_visible()
    phone.tap("Hand over")
    expect(phone.page.get_by_text("Another browser holds the controls.")).to_be_visible()
    copy.get_by_role("button", name="Move to the starting pose").tap()
    clear.result(PATIENCE)


def test_a_page_says_when_its_station_was_restarted(desk, phone):
    phone.sees("Starting…")
    with phone.network.down():
        expect(phone.page.locator("#lost")).to_contain_text("open its new link")
        desk.close()
        again = Desk(port=urlsplit(desk.url).port)
    with again:
        expect(phone.page.locator("#restarted")).to_be_visible()
        expect(phone.page.locator("#lost")).to_be_hidden()
    phone.errors[:] = [error for error in phone.errors if "403" not in error]


def test_a_stop_outlives_a_lost_connection_and_a_hidden_page_is_silent(desk, phone, set_silence):
    work = desk.run(roll, desk.console)
    phone.tap("Start A")
    phone.sees("Policy A is running")
    phone.page.wait_for_timeout(400)
    with phone.network.down():
        expect(phone.page.locator("#lost")).to_be_visible()
        phone.tap("Stop")
    phone.tap("Move to the starting pose")
    work.result(PATIENCE)

    work = desk.run(roll, desk.console)
    phone.tap("Start A")
    phone.sees("Policy A is running")
    phone.page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    set_silence(2)
    assert str(work.exception(PATIENCE)) == SILENT


def test_without_a_wake_lock_a_video_keeps_the_screen_on(desk, phone):
    phone.page.add_init_script("delete Navigator.prototype.wakeLock")
    phone.page.reload()
    phone.page.wait_for_function("() => document.getElementById('awake').currentTime > 0")
    expect(phone.page.locator("#awake")).to_be_in_viewport(ratio=0.99)
