"""The face of a station: what the sessions ask of whoever stands at the robot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from robot_arena.wire.api.sessions import Preference
from robot_arena.wire.images import Image

Correction = Literal["scores", "preference"]
Stop = Literal["stopped", "success"]
"""How the evaluator ended a rollout."""

# A robot moves only straight after an answer. Later than this, a success is too old to reset it.
FRESH_SECONDS = 3


class Amendment(Exception):
    """Raised from a question in place of its answer. The flow obeys, and asks what is open."""


@dataclass
class ChangeScore(Amendment):
    """Ask for this label's score again."""

    label: str


@dataclass
class RunAgain(Amendment):
    """This label's rollout was spoiled. It stays on record."""

    label: str
    reason: str


@dataclass
class Annotate(Amendment):
    """Replace some of a rollout's measures: its `note`, or the `seconds` at which it succeeded."""

    label: str
    measures: Mapping[str, str | float | None]


class ChangePreference(Amendment):
    """Ask for the preference again."""


class ChangeTask(Amendment):
    """Give up an arena session in which nothing has run, and ask for the task again."""


class Pause(Amendment):
    """The evaluator takes a break from an experiment. Ask `resumes` next."""


@dataclass(frozen=True)
class Score:
    # From 0 to 100. For a task with stages, the share of them that was reached.
    progress: float
    failure: str | None = None


@dataclass(frozen=True)
class Played:
    """A finished rollout of the open session."""

    # From 0 to 100.
    score: float | None = None
    amendable: bool = True
    # It was broken off or spoiled, and will be run again.
    cut: bool = False
    failure: str | None = None
    note: str | None = None
    seconds: float | None = None
    # By camera, the most useful first.
    videos: Mapping[str, Path] = field(default_factory=dict)


@dataclass(frozen=True)
class SessionView:
    """All that a console may know of a session. It holds no ticket and no policy's name."""

    id: str
    instruction: str
    # None in a session of the arena.
    round: int | None = None
    conditions: Mapping[str, str] = field(default_factory=dict)
    stages: Sequence[str] = ()
    # The reasons to choose from after a rollout that did not succeed. With none, nothing is asked.
    failures: Sequence[str] = ()
    max_seconds: float | None = None
    # What plays a rollout: our control loop, a command, the lab's Python loop, or the evaluator.
    player: Literal["robot", "command", "loop", "hand"] = "robot"
    # Whether the robot goes to its starting pose once a rollout is scored.
    resets: bool = False
    unattended: bool = False
    # The label whose rollout is under way.
    running: str | None = None
    # By label, the latest last.
    played: Mapping[str, Played] = field(default_factory=dict)
    preference: Preference | None = None

    @property
    def amendable(self) -> list[str]:
        return [label for label, rollout in self.played.items() if rollout.amendable]

    def failures_for(self, label: str, progress: float) -> Sequence[str]:
        """The reasons to offer for a rollout with this score."""
        return self.failures if progress < 100 and not self.played[label].cut else ()

    @property
    def setup(self) -> str:
        """What to set up, such as "P3, sponge"."""
        return ", ".join(self.conditions.values())


class OpenSession(Protocol):
    def view(self) -> SessionView:
        """The session as it stands now."""


@dataclass(frozen=True)
class Status:
    """How far an experiment has come. It names no policy."""

    rollouts: int
    budget: int
    policies_left: int
    # To spend the whole budget. None until a round has been timed.
    seconds_left: float | None

    def __str__(self) -> str:
        parts = [f"{self.rollouts} of {self.budget} rollouts used"]
        if self.seconds_left is not None:
            hours, minutes = divmod(max(round(self.seconds_left / 60), 1), 60)
            parts.append(f"at most about {f'{hours} h ' if hours else ''}{minutes} min to go")
        return f"{', '.join(parts)}, {self.policies_left} policies left."


class LiveView(Protocol):
    @property
    def frames(self) -> Mapping[str, Image]:
        """Each camera's latest image. Any thread may read it, and it never waits."""

    def look(self) -> Mapping[str, Image]:
        """Takes new `frames`. Only for the sessions' thread, as from inside a question."""


class Console(Protocol):
    """Called from the sessions' one thread. A question returns once it is answered.

    Between `begin` and `end`, a question may raise an Amendment. No text that a console is given
    may name a policy.
    """

    def tell(self, message: str) -> None: ...

    def wait(self, seconds: float) -> None: ...

    def attach(self, view: LiveView) -> None:
        """The robot is connected, and its cameras can be watched."""

    def stand_clear(self, warning: str | None = None) -> None:
        """Return once the robot may move to its starting pose."""

    def task(self) -> str | None:
        """None ends the day's work."""

    def between_rounds(self, status: Status) -> None: ...

    def paused(self, notice: str | None) -> None:
        """Why the work cannot go on just now, or None once it can. Calls of `wait` follow."""

    def resumes(self) -> bool:
        """Returns at the end of the evaluator's own pause. False ends the day's work."""

    def begin(self, session: OpenSession) -> None:
        """A session starts or is taken up again."""

    def end(self) -> None:
        """The session is about to be sent, and can no longer be changed."""

    def show(self, picture: Path, earlier: bool = False) -> None:
        """The scene has to be as in this picture, which an `earlier` experiment may have taken."""

    def ready(self, label: str, policy: str | None = None) -> bool:
        """Return once the scene is set. False asks for the robot to be reset again.

        `policy` is given only if the evaluator starts it by hand.
        """

    def wants_stop(self) -> Stop | None:
        """Whether to end the rollout. It must not block, and may raise RolloutCut.

        Asked just before each action, and at least once a period while the policy is awaited. So
        another thread stops a rollout within a period by setting a flag that this returns.
        """

    def score(self, label: str, *, then_resets: bool) -> Score:
        """Asks nothing about a rollout that the evaluator has just ended as a success.

        With `then_resets`, say that the answer moves the robot. A rollout that was cut is scored
        as far as it got, for the record, and then run again.
        """

    def note(self) -> str:
        """The last question of an experiment's round. The answer may be empty, and sends it."""

    def preference(self) -> Preference: ...

    def reconsider(self, preference: Preference, scores: Mapping[str, float]) -> Correction | None:
        """The preferred policy has the lower score, from 0 to 100. What should be asked again?"""

    def reason(self) -> str: ...

    def valid(self) -> bool: ...

    def goes_on(self) -> bool:
        """Whether to continue a session that was broken off, or give it up."""

    def may_park(self) -> bool:
        """Whether the robot may move to its rest pose and turn its motors off."""
