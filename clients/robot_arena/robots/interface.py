"""What a station asks of a robot."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from typing import Protocol

    import numpy as np
    from numpy.typing import ArrayLike, NDArray
else:
    # Python 3.7 has no Protocol.
    Protocol = object

REQUIRED_METHODS = ("observe", "reset", "start", "act", "stop", "close")
ABILITY_METHODS = {
    "sets_scene": "set_scene",
    "scores_itself": "progress",
    "ends_episodes": "episode_over",
    "describes_platform": "describe_platform",
    "parks": "park",
    "holds": "hold",
}


class Abilities(NamedTuple):
    """What a robot can do beyond `Robot`'s methods. Its class declares them as `abilities`."""

    # set_scene(task, seed), with `conditions` if it takes them. Each reset restores that scene.
    sets_scene: bool = False
    # progress(): the score of the rollout that just ended, from 0 to 1.
    scores_itself: bool = False
    # episode_over(): asked after each step.
    ends_episodes: bool = False
    # describe_platform(): a dict with a platform file's keys.
    describes_platform: bool = False
    # park(): go to rest and turn the motors off.
    parks: bool = False
    # hold(): no action is ready. Stop what would go on moving, or simulate one still step.
    holds: bool = False
    # observe(cameras): it need give only these images. None means all.
    selects_cameras: bool = False
    # False if time passes only in `act` and `hold`.
    real_time: bool = True
    # The built-in platform that it is. Those limits always hold.
    platform: str | None = None
    # Making it turns the motors off for a moment.
    limp_on_connect: bool = False
    # Whether the motors turn off when its process ends. None if that is not known.
    limp_on_exit: bool | None = None

    @classmethod
    def of(cls, robot: object) -> Abilities:
        """Those that a robot or its class declares, or else those that its methods show."""
        declared = getattr(robot, "abilities", None)
        if isinstance(declared, Abilities):
            return declared
        found: dict[str, Any] = {
            ability: callable(getattr(robot, method, None))
            for ability, method in ABILITY_METHODS.items()
            # A lab's own `hold` may mean something else, so this one must be declared.
            if ability != "holds"
        }
        return cls(real_time=bool(getattr(robot, "real_time", True)), **found)


class Observation:
    """Each camera's image and each part of the state, under the platform's names.

    An image is RGB, uint8, H x W x 3, of any size.
    """

    def __init__(
        self, *, images: Mapping[str, NDArray[np.uint8]] | None = None, **state: ArrayLike
    ) -> None:
        self.images, self.state = images or {}, state


class Robot(Protocol):
    """Made as `Class(cameras={name: id}, **robot_options)`, and called from one thread.

    It may have `abilities`, and `episode_steps`, the usual limit of a rollout.
    """

    def observe(self) -> Observation:
        """What the robot sees and where it is now."""
        raise NotImplementedError

    def reset(self) -> None:
        """Go to the starting pose, and return once there."""

    def start(self, action_space: str) -> None:
        """A rollout begins, with actions in this space."""

    def act(self, action: NDArray[np.float32]) -> None:
        """Command one step and return at once. The next one may be seconds away."""

    def stop(self) -> None:
        """Hold still. Called whenever a rollout ends, also by an error or Ctrl-C."""

    def close(self) -> None:
        """Let go of the hardware."""
