"""The player that drives a robot with a policy's actions."""

import contextlib
import functools
import io
import uuid
from collections.abc import Callable
from typing import Self

from robot_arena.evaluator.cameras import scene_picture
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.console import Console
from robot_arena.evaluator.driver import Driver, NotArrived
from robot_arena.evaluator.journal import Entry, PlayerKind, Rollout, as_reason, write_whole
from robot_arena.evaluator.policy import connected
from robot_arena.evaluator.rig import FindPlatform, Rig
from robot_arena.evaluator.rollout import Outcome, Settings, roll_out
from robot_arena.wire.api.sessions import Side

LoadDriver = Callable[[Config], Driver]

# With `videos: some`, those of the first rounds are kept, and then of one round in so many.
_FIRST_ROUNDS, _EVERY = 3, 10


class RobotPlayer:
    """The robot is loaded only when needed, so that uploads finish even if it is down."""

    kind: PlayerKind = "robot"

    def __init__(
        self,
        config: Config,
        console: Console,
        find_platform: FindPlatform,
        load_driver: LoadDriver = Driver.load,
    ) -> None:
        self._config, self._console = config, console
        self._find_platform, self._load_driver = find_platform, load_driver
        self._closing = contextlib.ExitStack()
        # The session whose scene a simulator has set.
        self._scene_of: Entry | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    @functools.cached_property
    def rig(self) -> Rig:
        driver = self._closing.enter_context(contextlib.closing(self._load_driver(self._config)))
        rig = Rig(self._config, driver, self._find_platform)
        self._closing.callback(self._warn_at_exit, rig)
        return rig

    @property
    def unattended(self) -> bool:
        return self.rig.unattended

    def connect(self) -> Rig:
        """Returns the connected robot. Unless it needs nobody, the evaluator is asked first."""
        if not self.rig.connected:
            self.prepare()
        return self.rig

    def prepare(self) -> None:
        """Connects the robot and, unless it sets its own scene, takes it to its starting pose.

        A real robot moves only straight after an answer, never at the end of a wait.
        """
        rig, console = self.rig, self._console
        if rig.connected and (rig.at_start or rig.sets_scene):
            return
        if not rig.unattended:
            console.stand_clear(None if rig.connected else rig.warning_before_connecting)
        if not rig.connected:
            for warning in rig.connect():
                console.tell(warning)
            console.attach(rig)
        if not rig.sets_scene:
            self.reset()

    def get_ready(self, entry: Entry, side: Side) -> None:
        rig = self.rig
        self.prepare()
        entry.record.resets = not rig.sets_scene
        if entry.scene.exists() and not rig.sets_scene:
            self._console.show(entry.scene)
        while not (rig.unattended or self._console.ready(side.label)):
            self._restore_scene(entry)
        if rig.sets_scene:
            self._restore_scene(entry)
        if rig.cameras.names and not (rig.unattended or entry.scene.exists()):
            picture = io.BytesIO()
            scene_picture(rig.look()).save(picture, "JPEG", quality=90)
            write_whole(entry.scene, picture.getvalue())

    def play(self, entry: Entry, side: Side) -> None:
        rig, record = self.rig, entry.record
        settings = Settings(
            max_seconds=record.max_seconds,
            video=self._config.video_size if self._keeps_video(record.round) else "none",
            latency=record.latency.get(side.label, 0.0),
        )
        # A policy that is reached directly does not learn the session or its label either.
        with connected(side.url, rig.platform, str(uuid.uuid4()), record.seed) as policy:
            folder, wants_stop = entry.start_rollout(side.label), self._console.wants_stop
            outcome = roll_out(rig, policy, record.instruction, folder, wants_stop, settings)
            try:
                self._keep(entry, side.label, outcome)
                if outcome.cut:
                    raise outcome.cut
            finally:
                policy.reset()

    def reset(self) -> None:
        """If the arm does not arrive, the evaluator clears its way. Leaving could drop it."""
        while True:
            try:
                return self.rig.reset()
            except NotArrived as error:
                if self.unattended:
                    raise
                self._console.stand_clear(str(error))

    def park(self) -> None:
        """At a normal end, if the evaluator agrees."""
        rig = self.rig
        if rig.parks and rig.driver.abilities.limp_on_exit:
            self._warn_at_exit(rig)
        while rig.parks and self._console.may_park():
            try:
                rig.park()
            except NotArrived as error:
                self._console.tell(str(error))

    def _keeps_video(self, round_: int | None) -> bool:
        """A person needs the replay, and the arena's sessions need their videos to be checked."""
        if round_ is None or not self.rig.unattended or self._config.videos == "all":
            return True
        return self._config.videos == "some" and (round_ <= _FIRST_ROUNDS or round_ % _EVERY == 0)

    def _restore_scene(self, entry: Entry) -> None:
        if self.rig.sets_scene and self._scene_of is not entry:
            record = entry.record
            self.rig.set_scene(record.instruction, record.seed, record.conditions)
            self._scene_of = entry
        self.reset()

    def _keep(self, entry: Entry, label: str, outcome: Outcome) -> None:
        rig, tell = self.rig, self._console.tell
        if not outcome.measures.steps:
            entry.drop_rollout(label)
            if not outcome.cut:
                tell("Stopped before the first action, so there is no episode yet.")
            return
        rollout = Rollout(
            **outcome.measures.measured(),
            camera=rig.cameras.third_person,
            cut_reason=as_reason(str(outcome.cut)) if outcome.cut else None,
        )
        if rig.scores_itself:
            rollout.progress = 1 if rollout.ended == "success" else rig.driver.progress()
        if rollout.progress == 1 and rollout.ended == "finished":
            rollout.ended = "success"
        entry.add_rollout(label, rollout)
        if rollout.progress is not None:
            tell(f"Policy {label}: progress {100 * rollout.progress:.0f} in {rollout.steps} steps.")
        for warning in outcome.warnings:
            tell(warning)

    def _warn_at_exit(self, rig: Rig) -> None:
        if warning := rig.warning_at_exit:
            self._console.tell(warning)
