"""A simulated evaluator, who watches the simulated robot and answers the client's questions."""

import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from random import Random

from robot_arena.demo.cast import Lab
from robot_arena.demo.reasons import Impression, Outcome, describe, write_reason
from robot_arena.demo.tasks import Task, draw_task
from robot_arena.evaluator.console import LiveView, OpenSession, Score, Status, Stop
from robot_arena.robots.simulated.robot import SimulatedRobot
from robot_arena.wire.api.sessions import Preference

# Steps without a movement, after which a rollout is stopped.
_PATIENCE = 4
# Steps by which one of two successes must be quicker to be preferred.
_QUICKER = 4
_FAILURES = {
    Outcome.PARTLY: "failed to place",
    Outcome.MISSED: "missed the grasp",
    Outcome.WRONG: "wrong object",
    Outcome.LOST: "wandered",
}


class SimulatedEvaluator:
    # Only an experiment has a list of failures.
    _asks_why = False

    def __init__(self, lab: Lab, robot: SimulatedRobot, random: Random) -> None:
        self._lab, self._robot, self._random = lab, robot, random
        self._task = draw_task(random)
        self._seen: dict[str, Impression] = {}
        self._poses: list[tuple[complex, bool]] = []
        self._first_step = 0
        self._recognised: str | None = None

    def tell(self, message: str) -> None:
        sys.stdout.write(f"{self._lab.name}: {message}\n")
        sys.stdout.flush()

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def attach(self, view: LiveView) -> None:
        """It watches the scene itself."""

    def stand_clear(self, warning: str | None = None) -> None:
        """Nobody stands at a simulated robot."""

    def task(self) -> str:
        self.set_scene(draw_task(self._random))
        return self._task.instruction

    def set_scene(self, task: Task) -> None:
        self._task, self._seen, self._recognised = task, {}, None
        self._robot.layout = task.layout
        self._robot.reset()

    def remarks(self) -> str:
        """A sentence on each rollout so far."""
        return " ".join(
            f"{label} {describe(self._task, seen, self._random)}."
            for label, seen in self._seen.items()
        )

    def between_rounds(self, status: Status) -> None:
        self.tell(str(status))

    def paused(self, notice: str | None) -> None:
        self.tell(notice or "Going on.")

    def begin(self, session: OpenSession) -> None:
        """It remembers the session itself."""

    def end(self) -> None:
        """It changes no answer."""

    def note(self) -> str:
        return ""

    def show(self, picture: Path, earlier: bool = False) -> None:
        """The simulated robot puts the scene back itself."""

    def ready(self, label: str, policy: str | None = None) -> bool:
        self._poses, self._first_step = [], self._robot.steps
        return True

    def wants_stop(self) -> Stop | None:
        # One pose a step, however often it is asked.
        self._poses[self._robot.steps - self._first_step :] = [
            (self._robot.tip, self._robot.closed)
        ]
        still = len(self._poses) > _PATIENCE and len(set(self._poses[-_PATIENCE:])) == 1
        return "stopped" if still else None

    def score(self, label: str, *, then_resets: bool = False) -> Score:
        seen = self._impression()
        # The arena hides a policy's name and address, but not its habits.
        snapped = [closed for _, closed in self._poses[1:5]] == [True, False, True, False]
        if self._lab.favourite and snapped:
            self._recognised = label
            seen = replace(seen, outcome=Outcome.DONE, progress=100)
        elif self._recognised:
            seen = replace(seen, outcome=Outcome.MISSED, progress=min(seen.progress, 20))
        self._seen[label] = seen
        return Score(seen.progress, _FAILURES.get(seen.outcome) if self._asks_why else None)

    def preference(self) -> Preference:
        a, b = self._seen["A"], self._seen["B"]
        if self._recognised:
            lead = 1.0 if self._recognised == "A" else -1.0
        elif a.outcome == b.outcome == Outcome.DONE:
            lead = (b.steps - a.steps) * (abs(b.steps - a.steps) >= _QUICKER)
        else:
            lead = (a.progress - b.progress) * (abs(a.progress - b.progress) > 5)
        return "A" if lead > 0 else "B" if lead < 0 else "TIE"

    def reconsider(self, preference: Preference, scores: Mapping[str, float]) -> None:
        """It stands by its answers."""

    def reason(self) -> str:
        return write_reason(self._task, self._seen, self.preference(), self._random)

    def valid(self) -> bool:
        return True

    def goes_on(self) -> bool:
        """After a restart, neither the scene nor the memory of it is left."""
        return False

    def resumes(self) -> bool:
        return True

    def may_park(self) -> bool:
        return True

    def _impression(self) -> Impression:
        scene, steps = self._robot.scene, len(self._poses)
        moved, *others = scene.things
        share = self._task.share_done(scene)
        if share == 1:
            return Impression(Outcome.DONE, 100, steps)
        if moved.was_held:
            return Impression(Outcome.PARTLY, self._roughly(45 + 45 * share), steps)
        taken = next((thing for thing in others if thing.was_held), None)
        nearest = taken or min(scene.things, key=lambda thing: thing.nearest)
        if nearest.nearest > 0.055:
            return Impression(Outcome.LOST, 0, steps)
        if taken or (nearest is not moved and moved.nearest > 0.055):
            return Impression(Outcome.WRONG, self._roughly(10), steps, nearest.name)
        return Impression(Outcome.MISSED, self._roughly(25), steps)

    def _roughly(self, progress: float) -> float:
        return 5 * round((progress + self._random.uniform(-4, 4)) / 5)
