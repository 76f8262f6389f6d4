"""A station's robot with its platform and cameras."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from robot_arena.evaluator.cameras import Cameras
from robot_arena.evaluator.config import MAX_STEPS, Config
from robot_arena.evaluator.driver import Driver, NotArrived, State
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.robots.gliding import PoseNotReached, glide
from robot_arena.wire.images import Image
from robot_arena.wire.platforms import (
    BUILT_IN,
    DEFAULT_PLATFORM,
    Platform,
    PlatformError,
    local_platform,
    parse_platform,
)

# By `Abilities.limp_on_exit`.
_AT_EXIT = {
    False: "The robot is holding its pose with the motors on. Support it before you cut power.",
    True: "This arm goes limp when the program ends. Support it unless it lies at rest.",
    None: "The robot was not parked. It may hold its pose or go limp, so support it.",
}
_BEFORE_CONNECTING = (
    "Connecting turns the motors off for a moment, and a raised arm falls. "
    "Support it, unless it lies at rest."
)
# A share of a range. Learned policies overshoot a fully open or closed gripper by up to this.
_OVERSHOOT = 0.1

FindPlatform = Callable[[str, Platform | None], Platform]
"""Returns the arena's description, given a name and the station's own description if it has one."""


class Rig:
    """A robot with its platform and cameras, which are known once it is connected."""

    platform: Platform
    cameras: Cameras

    def __init__(self, config: Config, driver: Driver, find_platform: FindPlatform) -> None:
        self.driver, self._config, self._find_platform = driver, config, find_platform
        self.connected = self.at_start = False
        self.frames: Mapping[str, Image] = {}
        # From the station's file and from the robot. Their limits hold as well as the arena's.
        self._own: list[Platform] = []
        self.derived: Platform | None = None
        # Exists from connecting until parking, for an arm that falls when it is connected again.
        self._motors_on = config.folder / "motors-on"
        self._derives_platform = driver.abilities.describes_platform
        if config.platform or not self._derives_platform:
            usual = driver.abilities.platform or DEFAULT_PLATFORM
            self._use_named_platform(config.platform or usual)

    @property
    def sets_scene(self) -> bool:
        return self.driver.abilities.sets_scene

    @property
    def scores_itself(self) -> bool:
        return self.driver.abilities.scores_itself

    @property
    def unattended(self) -> bool:
        return self.sets_scene and self.scores_itself

    @property
    def parks(self) -> bool:
        return self.connected and self.driver.abilities.parks

    @property
    def warning_before_connecting(self) -> str | None:
        """What a person must know before `connect`, such as that the arm will fall."""
        return _BEFORE_CONNECTING if self.driver.abilities.limp_on_connect else None

    @property
    def was_left_holding(self) -> bool:
        """Whether this station's last run or check ended without parking."""
        return self._motors_on.exists()

    @property
    def warning_at_exit(self) -> str | None:
        """What becomes of a robot that is left without being parked."""
        return _AT_EXIT[self.driver.abilities.limp_on_exit] if self.parks else None

    @property
    def real_time(self) -> bool:
        return self.driver.abilities.real_time

    @property
    def stated_steps(self) -> int | None:
        """The limit of a rollout that the station's file or the robot states."""
        steps = self._config.max_steps or self.driver.episode_steps
        return steps and min(steps, MAX_STEPS)

    def connect(self) -> list[str]:
        """Makes the robot, which may move it. Returns warnings for the evaluator."""
        self.driver.connect(self._config.cameras)
        if self.driver.abilities.limp_on_connect:
            self._config.folder.mkdir(parents=True, exist_ok=True)
            self._motors_on.touch()
        if self._derives_platform:
            self._use_derived_platform()
        try:
            images, state = self.driver.observe()
        except EvaluationError:
            if not self.sets_scene:
                raise
            # A simulator may have nothing to show before its first scene.
            self.cameras = Cameras.found(self._config, self.platform, self.platform.cameras)
        else:
            self.cameras = Cameras.found(self._config, self.platform, images)
            self.frames = self.cameras.views(images)
            self._checked(state)
        self.connected = True
        missing = [name for name in self._config.cameras if name not in self.cameras.names]
        warnings = [f"Warning: the {n} camera gives no image, so it is left out." for n in missing]
        return [*warnings, _AT_EXIT[True]] if self.driver.abilities.limp_on_exit else warnings

    def set_scene(self, task: str, seed: int, conditions: Mapping[str, str]) -> None:
        """For a robot that sets its own scene. Every `reset` after this restores that scene."""
        self.driver.set_scene(task, seed, conditions)

    def hold(self) -> bool:
        """Stays still for a period in which no action is ready. True if the episode is over."""
        return self.driver.hold()

    def move_to(
        self,
        space: str,
        pose: NDArray[np.float32],
        wants_stop: Callable[[], object] = lambda: False,
    ) -> None:
        """Glides to a policy's own starting pose, after `driver.start`. Simulators keep theirs."""
        limits = self.platform.actions[space]
        if not self.real_time:
            return
        state = self.observe(video=False)[1]
        joints = np.flatnonzero(np.isfinite(self.platform.position(space, state)))
        if not joints.size:
            raise EvaluationError(f"no state tells where the robot is in {space}")
        goal = np.clip(pose, limits.low, limits.high)

        def measure() -> NDArray[np.float64]:
            if wants_stop():
                raise InterruptedError
            state.update(self.observe(video=False)[1])
            return self.platform.position(space, state)[joints]

        def send(values: NDArray[np.float64]) -> None:
            row = goal.astype(np.float32)
            row[joints] = values
            self.driver.act(self.command(space, row, state, None))

        # Half the range, since these joints may turn a whole circle.
        span = np.subtract(limits.high, limits.low)[joints] / 2
        names = [limits.names[joint] if limits.names else f"column {joint}" for joint in joints]
        try:
            glide(measure, send, goal[joints], span, self.platform.rate, names)
        except InterruptedError:
            return
        except PoseNotReached as error:
            raise NotArrived(str(error)) from None

    def reset(self) -> None:
        self.driver.reset()
        self.at_start = True

    def park(self) -> None:
        self.driver.park()
        self.connected = False
        self._motors_on.unlink(missing_ok=True)

    def look(self) -> Mapping[str, Image]:
        self.observe()
        return self.frames

    def observe(
        self, more_cameras: Iterable[str] = (), *, video: bool = True
    ) -> tuple[dict[str, Image], State]:
        """The images and the state. Without `video`, only `more_cameras` are read or rendered."""
        images, state = self.driver.observe({*(self.cameras.names if video else ()), *more_cameras})
        if video:
            self.frames = self.cameras.views(images)
        return images, self._checked(state)

    def command(
        self, space: str, row: NDArray[np.float32], state: State, last: NDArray[np.float32] | None
    ) -> NDArray[np.float32]:
        """One row of an accepted chunk, brought within the limits from the present `state`."""
        for platform in (*self._own, self.platform):
            row = platform.command(space, row, state, last)
        return row

    def was_limited(
        self, space: str, row: NDArray[np.float32], command: NDArray[np.float32]
    ) -> bool:
        """Whether the limits changed `row` in a way that the robot itself would not have.

        Rounding a binary gripper is no change, nor is clipping a small overshoot of its own range.
        """
        changed = command != row
        own = self.derived or BUILT_IN.get(self.driver.abilities.platform or "")
        if changed.any() and own and "limits" not in self._config.robot_options:
            low, high = np.array([own.actions[space].low, own.actions[space].high], np.float32)
            small = abs(command - row) <= _OVERSHOOT * (high - low)
            changed &= ~(small & (command == np.clip(row, low, high)))
        changed[list(self.platform.actions[space].binary)] = False
        return bool(changed.any())

    def _use_named_platform(self, text: str) -> None:
        try:
            stated = local_platform(text, self._config.beside)
        except PlatformError as error:
            raise EvaluationError(f"platform: {error}") from None
        name = stated.name if stated else text.upper()
        if name in BUILT_IN or stated or not self._derives_platform:
            self.platform = BUILT_IN.get(name) or self._find_platform(name, stated)
        self._keep_within(stated)
        self._keep_within(BUILT_IN.get(self.driver.abilities.platform or ""))

    def _use_derived_platform(self) -> None:
        description = self.driver.describe_platform()
        named = hasattr(self, "platform")
        if self._config.platform and not named:
            description["name"] = self._config.platform
        try:
            self.derived = derived = parse_platform(description)
        except PlatformError as error:
            raise EvaluationError(f"the robot's platform is not valid: {error}") from None
        if not named:
            self.platform = BUILT_IN.get(derived.name) or self._find_platform(derived.name, derived)
        self._keep_within(derived)

    def _keep_within(self, own: Platform | None) -> None:
        if own and own != self.platform:
            if problem := self.platform.mismatch(own):
                raise EvaluationError(f"platform: this robot's {problem}")
            self._own.append(own)

    def _checked(self, state: State) -> State:
        """The platform's parts of the state."""
        for name, size in self.platform.state.items():
            if name not in state:
                problem = f"is missing; the robot gives {', '.join(state) or 'no state'}"
            elif state[name].shape != (size,):
                problem = f"has shape {state[name].shape}, where {self.platform.name} has ({size},)"
            elif not np.isfinite(state[name]).all():
                problem = "holds a value that is not finite"
            else:
                continue
            raise EvaluationError(f"the robot's observation cannot be sent: {name} {problem}")
        return {name: state[name] for name in self.platform.state}
