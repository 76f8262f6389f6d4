"""What every source is: a description that can be checked quickly, and the policy that it loads."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from numpy.typing import NDArray
from pydantic import model_validator

from robot_arena.foreign.child import find_python
from robot_arena.foreign.errors import DriverError
from robot_arena.serving.processes import Processes
from robot_arena.wire.config import NOTHING_TO_BLEND, Playback
from robot_arena.wire.platforms import Platform

_NO_RTC = "execution: rtc is for LeRobot checkpoints; use overlap"


class Policy(ABC):
    """A source at work. Several episodes may call it at once. It fails with a DriverError."""

    # The size of the weights that `unload` frees, and what tells them from other policies'.
    weights, weights_key = 0, ""

    @abstractmethod
    def load(self) -> None:
        """Does the slow part of starting, which needs no platform."""

    @abstractmethod
    def fit(self, platform: Platform | None) -> dict[str, Any]:
        """Prepares it for `platform`, and returns its handshake."""

    @abstractmethod
    def infer(self, episode: str, request: Mapping[str, Any], playback: Playback) -> NDArray[Any]:
        """The chunk for a request of the arena's protocol."""

    @abstractmethod
    def end_episode(self, episode: str) -> None: ...

    def check(self, playback: Playback) -> None:
        """Refuses a way of playing that it does not offer."""
        if playback.execution == "rtc":
            raise DriverError(_NO_RTC)

    def free_gpu_bytes(self) -> int | None:
        return None

    def unload(self) -> None:  # noqa: B027
        """Frees the weights until the next `load`."""

    def close(self) -> None:  # noqa: B027
        """Closes what it holds beside its process."""


class Source(Playback, ABC):
    """A policy's entry in an experiment's file, or the options of `arena policy serve`."""

    # The field that holds its folder, function or address.
    KEY: ClassVar[str]
    action_space: str | None = None

    @model_validator(mode="after")
    def _can_be_played(self) -> Self:
        if self.blend and self.execution in (None, "wait"):
            raise ValueError(NOTHING_TO_BLEND)
        if self.execution == "rtc" and self.KEY != "lerobot":
            raise ValueError(_NO_RTC)
        return self

    @property
    def location(self) -> str:
        return str(getattr(self, self.KEY))

    @property
    def step(self) -> int | None:
        """The training step, where it is known."""
        return None

    @abstractmethod
    def resolved(self, folder: Path, python: str | Path | None = None) -> Self:
        """This source with absolute paths. Before anything loads, a ValueError says what is wrong.

        Relative paths start from `folder`. `python` is used unless the source names its own.
        """

    @abstractmethod
    def fingerprint(self) -> str:
        """What identifies a resolved source's weights. A ValueError says that they are gone."""

    @abstractmethod
    def policy(self, processes: Processes) -> Policy:
        """The policy of a resolved source, not yet loaded."""

    def space_on(self, platform: Platform | None) -> str:
        """The action space, which is never guessed."""
        spaces = list(platform.actions if platform else ())
        if not self.action_space and len(spaces) != 1:
            choices = f"which of {', '.join(spaces)}" if spaces else "which one"
            raise DriverError(f"--action-space: say {choices} it uses")
        return self.action_space or spaces[0]


def python_of(own: str | None, folder: Path, usual: str | Path | None) -> str | None:
    """The absolute path of the Python that a source names, or else `usual`."""
    return str(find_python(own, folder)) if own else str(usual) if usual else None


def ask_once(python: str | None, hosted: tuple[str, ...], method: str, *arguments: object) -> Any:
    """One call of a class in the package `hosted`, while a source is being resolved."""
    with contextlib.closing(Processes()) as processes:
        return processes.get(python, *hosted).call(method, *arguments)
