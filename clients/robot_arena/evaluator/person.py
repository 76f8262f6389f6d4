"""What the client asks of whoever stands at the robot."""

from pathlib import Path
from typing import Protocol

from robot_arena.wire.api.sessions import Label, Preference


class Person(Protocol):
    def tell(self, message: str) -> None: ...

    def wait(self, seconds: float) -> None: ...

    def stand_clear(self) -> None:
        """Return once the robot may move to its starting pose."""

    def task(self) -> str | None:
        """None ends the day's work."""

    def show(self, picture: Path) -> None: ...

    def ready(self, label: Label) -> bool:
        """Return once the scene is set. False asks for the robot to be reset again."""

    def wants_stop(self) -> bool:
        """Asked before every action, so it must not block."""

    def progress(self, label: Label) -> float:
        """From 0 to 100."""

    def preference(self) -> Preference: ...

    def reason(self) -> str: ...

    def valid(self) -> bool: ...

    def goes_on(self) -> bool:
        """Whether to continue a session that was broken off, or give it up."""
