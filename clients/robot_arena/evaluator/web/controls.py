"""What the sessions' thread and the pages share: the open question, Stop, and who may answer."""

import math
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from robot_arena.evaluator.console import Amendment, LiveView, SessionView, Stop

# A rollout is cut when the page that holds the controls has not been heard for this long.
SILENCE_SECONDS = 2.0
# Another page gets the controls this long after asking, unless their holder keeps them.
HANDOVER_SECONDS = 10.0
MAX_NOTICES = 3


@dataclass(frozen=True)
class Choice:
    """A button. With `read`, its answer is made from the screen's field, or is a ValueError.

    A `value` that is an Amendment is raised from the question.
    """

    label: str
    value: Any = None
    # Enter and the space bar press the `main` one.
    role: Literal["main", "plain", "quiet"] = "plain"
    key: str | None = None
    read: Callable[[str], Any] | None = None


@dataclass(frozen=True)
class Screen:
    kind: str
    title: str
    advice: str = ""
    choices: Sequence[Choice] = ()
    entry: Literal["text", "score"] | None = None
    # What the text field holds at first.
    text: str = ""
    suggestions: Sequence[str] = ()
    # The label whose rollout is offered for replay.
    replay: str | None = None
    # The starting picture to lay over the live view.
    scene: Path | None = None
    # The words on the button that ends a rollout. Only a rollout that can be ended has one.
    stop: str | None = None
    # An answer names its screen, so a repeated or late one cannot answer the next.
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    answer: Future[Any] = field(default_factory=Future)

    def described(self) -> dict[str, Any]:
        shown = ("id", "kind", "title", "advice", "entry", "text", "suggestions", "replay", "stop")
        choices = [
            {"label": each.label, "role": each.role, "key": each.key, "reads": bool(each.read)}
            for each in self.choices
        ]
        own = {name: getattr(self, name) for name in shown}
        return own | {"choices": choices, "matching": bool(self.scene)}


@dataclass(eq=False)
class Page:
    """One connection. A browser's tab keeps its `browser` through a reload."""

    browser: str
    opened_at: float = field(default_factory=time.monotonic)
    heard_at: float = field(default_factory=time.monotonic)
    closed: bool = False


def is_too_old(moment: float) -> bool:
    return time.monotonic() - moment > SILENCE_SECONDS


class Controls:
    """The sessions' thread replaces whole values, which the server's thread reads.

    The first page holds the controls. Another gets them by asking, with the holder's consent or
    after a wait that both pages show, and never during a rollout.
    """

    def __init__(self) -> None:
        self.screen, self.heading = Screen("busy", "Starting…"), ""
        self.session = SessionView("", "")
        self.notices: Sequence[str] = ()
        self.view: LiveView | None = None
        self.camera_problem: str | None = None
        self.watched_at = -math.inf
        # When the rollout on the screen began.
        self.began_at: float | None = None
        self._stopped: Screen | None = None
        self._holder: Page | None = None
        self._asker: Page | None = None
        self._handover_at = 0.0

    @property
    def running(self) -> bool:
        return self.screen.kind == "running"

    @property
    def stop_pressed(self) -> Stop | None:
        if self._stopped is self.screen:
            return "stopped"
        return "success" if self.running and self.screen.answer.done() else None

    @property
    def silent(self) -> bool:
        return self._holder is None or is_too_old(self._holder.heard_at)

    def notify(self, message: str) -> None:
        self.notices = [*(each for each in self.notices if each != message), message][-MAX_NOTICES:]

    def take(self, page: Page) -> None:
        if self.running:
            raise ValueError("The controls cannot change hands during a rollout.")
        if page is not self._holder and not self._asker:
            self._asker, self._handover_at = page, time.monotonic() + HANDOVER_SECONDS

    def settle_handover(self, page: Page, *, give: bool) -> None:
        self._check_holds(page)
        if give and self._asker and not self.running:
            self._holder = self._asker
        self._asker = None

    def stop(self, screen_id: str) -> None:
        """Any page may stop the robot."""
        if (screen := self.screen).id == screen_id and screen.stop:
            self._stopped = screen

    def answer(self, page: Page, screen_id: str, index: int, text: str) -> None:
        if screen := self._open_screen(page, screen_id):
            if index >= len(screen.choices):
                raise ValueError("There is no such button.")
            choice = screen.choices[index]
            value = choice.read(text.strip()) if choice.read else choice.value
            self.notices = ()
            screen.answer.set_result(value)

    def amend(self, page: Page, screen_id: str, read: Callable[[SessionView], Amendment]) -> None:
        """`read` raises ValueError for a change that the session does not allow."""
        if (screen := self._open_screen(page, screen_id)) and not self.running:
            screen.answer.set_result(read(self.session))

    def state(self, page: Page) -> dict[str, Any]:
        self._pass_controls(page)
        session = self.session
        played = [
            {"label": label, "cameras": [*one.videos]}
            | {name: getattr(one, name) for name in ("score", "amendable", "failure", "note")}
            | {"seconds": one.seconds}
            for label, one in sorted(session.played.items())
        ]
        takes_part = self._asker and page in (self._asker, self._holder)
        return {
            "screen": self.screen.described(),
            "session": session.id or None,
            "heading": self.heading,
            "task": session.instruction,
            "setup": session.setup,
            "played": played,
            "preference": session.preference,
            "began": self.began_at if self.running else None,
            "limit": session.max_seconds,
            "notices": [*filter(None, [self.camera_problem]), *self.notices],
            "holds": page is self._holder,
            "handover": math.ceil(self._handover_at - time.monotonic()) if takes_part else None,
            "silence": SILENCE_SECONDS,
        }

    def _pass_controls(self, page: Page) -> None:
        holder = self._holder = self._holder or page
        if self._asker and (self._asker.closed or self.running):
            self._asker = None
        if page is self._asker and time.monotonic() >= self._handover_at:
            self._holder, self._asker = page, None
        # The same tab, after a reload or a lost connection. A copy's original is still there.
        is_successor = page.browser == holder.browser and page.opened_at > holder.opened_at
        if is_successor and (holder.closed or self.silent):
            # Connecting is no sign of life: a locked phone does that too.
            self._holder, page.heard_at = page, min(page.heard_at, holder.heard_at)

    def _check_holds(self, page: Page) -> None:
        if page is not self._holder:
            raise ValueError("Another browser holds the controls.")

    def _open_screen(self, page: Page, screen_id: str) -> Screen | None:
        """None for a screen that has been answered, as by the first of two taps."""
        self._check_holds(page)
        # Using the controls keeps them.
        self._asker, screen = None, self.screen
        is_open = screen.id == screen_id and screen.choices and not screen.answer.done()
        return screen if is_open else None
