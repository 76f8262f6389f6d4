"""The console's screens: one for each question of a session."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any

from robot_arena.evaluator import answers
from robot_arena.evaluator.console import (
    FRESH_SECONDS,
    Amendment,
    Annotate,
    ChangeTask,
    Correction,
    LiveView,
    OpenSession,
    Pause,
    Score,
    SessionView,
    Status,
    Stop,
)
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.policy import RolloutCut
from robot_arena.evaluator.web.controls import Choice, Controls, Screen
from robot_arena.wire.api.sessions import Preference

SILENT = "The console's page went silent, as when a phone is locked or loses the network."
_LOOK_SECONDS = 0.1
# The cameras are left alone once no page has asked for a picture for this long.
_WATCHED_SECONDS = 2
_RECENT_TASKS = 3
_MOVING = "The robot is moving to its starting pose…"
_RESETS = "Stand clear: your answer sends the robot to its starting pose."


class WebConsole:
    def __init__(
        self, controls: Controls, tell: Callable[[str], None], heed_interrupt: Callable[[], None]
    ) -> None:
        """`tell` is the terminal's. `heed_interrupt` raises if Ctrl-C was pressed there."""
        self._controls, self._tell, self._heed_interrupt = controls, tell, heed_interrupt
        self._session: OpenSession | None = None
        self._scene: Path | None = None
        self._scene_is_earlier = False
        self._succeeded_at: float | None = None
        # A score whose question of why it failed was left, to save a note.
        self._unexplained: dict[str, float] = {}
        self._status = self._mistyped_task = ""
        self._tasks: list[str] = []
        self._pause: str | None = None

    def tell(self, message: str) -> None:
        self._tell(message)
        self._controls.notify(message.strip())
        # While a rollout is about to start, its Stop button stays.
        if self._controls.began_at or not self._controls.running:
            self._show_busy()

    def wait(self, seconds: float) -> None:
        self._show_busy()
        time.sleep(seconds)

    def attach(self, view: LiveView) -> None:
        self._controls.view = view

    def stand_clear(self, warning: str | None = None) -> None:
        move = Choice("Move to the starting pose", role="main")
        self._ask(Screen("clear", "Stand clear", warning or "The robot is about to move.", [move]))
        self._show_busy(_MOVING)

    def task(self) -> str | None:
        choices = [
            Choice("Use this task", role="main", read=answers.checked_task),
            Choice("Finish for today", role="quiet"),
        ]
        advice = "Set up a scene. Both policies get the task as you type it."
        text, self._mistyped_task = self._mistyped_task, ""
        task: str | None = self._ask(
            Screen("task", "What is the task?", advice, choices, "text", text, self._tasks)
        )
        if task:
            self._tasks = list(dict.fromkeys([task, *self._tasks]))[:_RECENT_TASKS]
        return task

    def between_rounds(self, status: Status) -> None:
        self._tell(str(status))
        self._status = str(status)
        self._show_busy()

    def paused(self, notice: str | None) -> None:
        self._pause = notice and f"{notice} It goes on by itself."
        self._tell(f"Paused. {self._pause}" if notice else "Going on.")
        self._show_busy()

    def resumes(self) -> bool:
        choices = [Choice("Go on", True, "main"), Choice("Finish for today", False, "quiet")]
        return bool(self._ask(Screen("break", "Paused", "What was finished is kept.", choices)))

    def begin(self, session: OpenSession) -> None:
        self._session = session
        self._show_busy()

    def end(self) -> None:
        self._session = self._scene = None
        self._show_busy("Sending…")

    def show(self, picture: Path, earlier: bool = False) -> None:
        self._scene, self._scene_is_earlier = picture, earlier

    def ready(self, label: str, policy: str | None = None) -> bool:
        view = self._view
        choices = [Choice(f"Start {policy or label}", True, "main")]
        if view.player == "robot":
            choices.append(Choice("Reset the robot again", False, "quiet", "r"))
        if view.round:
            choices.append(Choice("Pause", Pause(), "quiet"))
        elif view.id and not view.played:
            choices.append(Choice("Change the task", ChangeTask(), "quiet"))
        title, advice = "Set the scene", "Every policy gets this one."
        if view.played or self._scene:
            title, advice = "Put the scene back", "Red marks what differs." if self._scene else ""
        if self._scene and self._scene_is_earlier:
            title = "Set the scene as last time"
        advice += f" Run {policy} yourself; Start times it." if policy else " Stand clear to start."
        try:
            starts = self._ask(Screen("ready", title, advice.strip(), choices, scene=self._scene))
        except ChangeTask:
            self._mistyped_task = view.instruction
            self._tasks = [task for task in self._tasks if task != view.instruction]
            raise
        if not starts:
            self._show_busy(_MOVING)
            return False
        self._show_running(policy or f"Policy {label}")
        return True

    def wants_stop(self) -> Stop | None:
        self._heed_interrupt()
        controls = self._controls
        if not controls.running:
            self._show_running(f"Policy {self._view.running}")
        # The rollout's own clock starts once the policy is connected.
        controls.began_at = controls.began_at or time.monotonic()
        view, stop = controls.session, controls.stop_pressed
        # Nobody need watch a simulator that runs by itself, and by hand nothing can be stopped.
        needs_page = not (view.unattended or view.player == "hand")
        if not (stop or (needs_page and controls.silent)):
            return None
        # This touches no file, so that nothing delays the robot's stop.
        controls.screen = Screen("busy", "Stopping…")
        if not stop:
            raise RolloutCut(SILENT)
        if view.unattended:
            # As Ctrl-C. Otherwise the shortened rollout would count, and the next would start.
            raise KeyboardInterrupt
        self._succeeded_at = time.monotonic() if stop == "success" else None
        return stop

    def score(self, label: str, *, then_resets: bool) -> Score:
        succeeded_at, self._succeeded_at = self._succeeded_at, None
        if succeeded_at is None:
            score = self._ask_score(label, then_resets)
        else:
            score = Score(100)
            if then_resets and time.monotonic() > succeeded_at + FRESH_SECONDS:
                self.stand_clear()
        if then_resets:
            self._show_busy(_MOVING)
        return score

    def note(self) -> str:
        send = Choice("Send the round", role="main", read=answers.checked_note)
        advice = "Until you send the round, you can change a score above."
        return str(self._ask(Screen("note", "A note, if you like", advice, [send], "text")))

    def preference(self) -> Preference:
        choices = [
            Choice("A", "A", key="a"),
            Choice("Tie", "TIE", key="t"),
            Choice("B", "B", key="b"),
        ]
        preference: Preference = self._ask(Screen("preference", "Which did better?", "", choices))
        return preference

    def reconsider(self, preference: Preference, scores: Mapping[str, float]) -> Correction | None:
        given = " and ".join(f"{label} {score:g}" for label, score in scores.items())
        choices = [
            Choice("Change the scores", "scores", key="s"),
            Choice("Change the preference", "preference", key="p"),
            Choice("Keep both", None, "main"),
        ]
        advice = f"You prefer {preference}, but scored {given}."
        correction: Correction | None = self._ask(
            Screen("reconsider", "Is that right?", advice, choices)
        )
        return correction

    def reason(self) -> str:
        go_on = Choice("Continue", role="main", read=answers.checked_reason)
        return str(
            self._ask(Screen("reason", "Why?", "Say what each policy did.", [go_on], "text"))
        )

    def valid(self) -> bool:
        choices = [
            Choice("Yes, send it", True, "main", "y"),
            Choice("No, send it as invalid", False, "quiet", "n"),
        ]
        advice = "Until you send it, you can change a score or the preference above."
        return bool(self._ask(Screen("valid", "Was it a fair trial?", advice, choices)))

    def goes_on(self) -> bool:
        choices = [Choice("Continue", True, "main", "y"), Choice("Give it up", False, "quiet")]
        advice = "It was broken off. What was finished is kept."
        return bool(self._ask(Screen("resume", "Continue this session?", advice, choices)))

    def may_park(self) -> bool:
        choices = [
            Choice("Park the robot", True, "main"),
            Choice("Leave it as it is", False, "quiet", "n"),
        ]
        advice = "The robot moves to its rest pose, and turns its motors off."
        return bool(self._ask(Screen("park", "Stand clear", advice, choices)))

    def _ask_score(self, label: str, then_resets: bool) -> Score:
        view, advice = self._view, _RESETS if then_resets else ""
        if view.played[label].cut:
            advice = "It will be run again. For the record, score what it did."
        progress = self._unexplained.pop(label, None)
        if progress is None:
            progress = float(self._ask(_progress_screen(label, view.stages, advice)))
        if not (failures := view.failures_for(label, progress)):
            return Score(progress)
        choices = [Choice(name, name, key=_digit(n)) for n, name in enumerate(failures, 1)]
        choices.append(Choice("Skip", None, "main"))
        screen = Screen("failure", f"Why did {label} fail?", advice, choices, replay=label)
        try:
            return Score(progress, self._ask(screen))
        except Annotate:
            self._unexplained[label] = progress
            raise

    def _ask(self, screen: Screen) -> Any:
        self._succeeded_at = None
        self._show(screen)
        while not screen.answer.done():
            self._heed_interrupt()
            self._look()
            futures.wait([screen.answer], _LOOK_SECONDS)
        self._show_busy()
        if isinstance(answer := screen.answer.result(), Amendment):
            raise answer
        return answer

    def _look(self) -> None:
        controls = self._controls
        if controls.view and time.monotonic() < controls.watched_at + _WATCHED_SECONDS:
            try:
                controls.view.look()
                controls.camera_problem = None
            except EvaluationError as error:
                # A finished rollout can still be scored. The next one reports the fault.
                controls.camera_problem = f"No live view: {error}."

    def _show_running(self, name: str) -> None:
        view, title = self._view, f"{name} is running"
        # The lab's own loop cannot be stopped from here, and nothing polls for it.
        if view.player == "loop":
            self._controls.began_at, screen = time.monotonic(), Screen("running", title)
        else:
            choices = [] if view.unattended else [Choice("Success", key="s")]
            advice = "Success ends it, and resets the robot." if view.resets else ""
            stop = "Done" if view.player == "hand" else "Stop"
            screen = Screen("running", title, advice, choices, stop=stop)
            self._controls.began_at = None
        self._controls.camera_problem = None
        self._show(screen)

    def _show_busy(self, title: str = "One moment…") -> None:
        self._show(Screen("busy", "Paused", self._pause) if self._pause else Screen("busy", title))

    def _show(self, screen: Screen) -> None:
        controls, view = self._controls, self._view
        parts = [f"Round {view.round}" if view.round else "", self._status]
        controls.session, controls.heading = view, " · ".join(filter(None, parts))
        controls.screen = screen

    @property
    def _view(self) -> SessionView:
        return self._session.view() if self._session else SessionView("", "")


def _progress_screen(label: str, stages: Sequence[str], advice: str) -> Screen:
    if stages:
        choices = [
            Choice(stage, 100 * count / len(stages), key=_digit(count))
            for count, stage in enumerate(["No stage reached", *stages])
        ]
        return Screen("stages", f"How far did {label} get?", advice, choices, replay=label)
    choices = [
        Choice("Success", 100, key="s"),
        Choice("Failure", 0, key="f"),
        Choice("Score", role="main", read=lambda text: answers.percentage(f"{text}%")),
    ]
    return Screen("score", f"Score policy {label}", advice, choices, "score", replay=label)


def _digit(number: int) -> str | None:
    return str(number) if number < 10 else None
