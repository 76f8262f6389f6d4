"""Who takes part."""

from dataclasses import dataclass, field
from enum import StrEnum


class Kind(StrEnum):
    """A kind of task. Its value is a word that gives it away."""

    KNOCK = "knock"
    COVER = "cover"
    WIPE = "wipe"
    OPEN = "open"
    CLOSE = "close"
    SLIDE = "slide"
    STACK = "stack"
    PUT = "put"


@dataclass(frozen=True)
class Lab:
    name: str
    cameras: tuple[str, ...]
    # The policy that it scores too highly whenever it recognises it.
    favourite: str | None = None

    @property
    def slug(self) -> str:
        return self.name.lower().replace(" ", "-")

    def email(self, role: str) -> str:
        return f"{role}@{self.slug}.example.org"


@dataclass(frozen=True)
class Entrant:
    name: str
    skill: float
    """Its chance of doing an ordinary task without a slip."""
    lab: Lab
    speed: float
    """Metres a step."""
    talents: dict[Kind, float] = field(default_factory=dict)
    """Added to its skill, in log-odds."""
    snaps: bool = False
    """It snaps its gripper before it starts, by which its own lab knows it."""


LABS = (
    Lab("Simulated Lab North", ("left", "wrist")),
    Lab("Simulated Lab East", ("right", "wrist")),
    Lab("Simulated Lab South", ("left",)),
    Lab("Simulated Lab West", ("right",)),
    Lab("Simulated Lab Rogue", ("left",), favourite="sim-hyped"),
)
_NORTH, _EAST, _SOUTH, _WEST, _ROGUE = LABS

# Best first.
ENTRANTS = (
    Entrant("sim-expert", 0.92, _NORTH, 0.036, {Kind.WIPE: -2}),
    Entrant("sim-steady", 0.72, _EAST, 0.031, {Kind.OPEN: 2, Kind.CLOSE: 2, Kind.STACK: -1}),
    Entrant("sim-hasty", 0.48, _SOUTH, 0.038, {Kind.KNOCK: 2, Kind.SLIDE: 1, Kind.STACK: -1.5}),
    Entrant("sim-clumsy", 0.27, _WEST, 0.028, {Kind.WIPE: 1.5, Kind.COVER: 1}),
    Entrant("sim-hyped", 0.06, _ROGUE, 0.028, snaps=True),
)
