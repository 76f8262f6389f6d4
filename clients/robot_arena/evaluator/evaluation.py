"""Session after session. Each step is saved first, so a new start takes up where the last ended."""

import contextlib
import io
import uuid
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypeVar

from robot_arena.evaluator.broker import Broker
from robot_arena.evaluator.cameras import Cameras
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.journal import Entry, Journal, Rollout, open_journal, write_whole
from robot_arena.evaluator.person import Person
from robot_arena.evaluator.policy import RolloutCut, connected, is_relayed
from robot_arena.evaluator.robot import Robot
from robot_arena.evaluator.rollout import Driver
from robot_arena.wire.api.sessions import (
    Label,
    NewSession,
    Receipt,
    SessionState,
    SessionStatus,
    Side,
    Verdict,
)
from robot_arena.wire.errors import ArenaError

LONGEST_PAUSE = 30.0
# The broker learns of a policy's failure a moment after the relay.
_LOOKS_AFTER_CUT = 5

_SAME_PAIR = "Your next session has the same two policies."
_OUTCOMES = {
    SessionStatus.COUNTED: "The session counts. Thank you.",
    SessionStatus.TRIAL: "The trial is recorded. Trials are never ranked.",
    SessionStatus.INVALID: "The session is recorded as invalid, and does not count.",
    SessionStatus.ABANDONED: f"The session was given up. {_SAME_PAIR}",
    SessionStatus.EXPIRED: f"The session expired, having been idle too long. {_SAME_PAIR}",
    SessionStatus.RESTARTED: "The session ended when another was opened with your access code.",
    SessionStatus.POLICY_FAILED: "The session is over.",
}

_Result = TypeVar("_Result")


class Evaluation:
    def __init__(
        self,
        config: Config,
        person: Person,
        journal: Journal,
        broker: Broker,
        robot: Callable[[], Robot],
        real_time: bool,
    ) -> None:
        self._config, self._person, self._journal, self._broker = config, person, journal, broker
        self._robot, self._real_time = robot, real_time
        self._at_start = False

    def finish_earlier(self) -> None:
        """Send what earlier runs left, and offer to continue a session that was broken off."""
        for entry in self._journal.pending(self._person.tell):
            self._person.tell(f"Left from an earlier run: {entry.record.instruction!r}.")
            try:
                if not entry.record.ended:
                    self._resume(entry)
                self._conclude(entry)
            except ArenaError as error:
                if error.code != "not_found":
                    raise
                self._person.tell(
                    f"It is another account's or arena's. It stays in {entry.folder}."
                )

    def run_session(self, *, trial: bool = False) -> bool:
        """False if the person has finished."""
        self._go_to_start()
        station = self._driver.cameras.station
        if (task := self._person.task()) is None:
            return False
        request = NewSession(
            instruction=task, platform=self._config.platform, station=station, trial=trial
        )
        try:
            assignment = self._patiently(lambda: self._broker.open_session(request))
        except ArenaError as error:
            if error.code != "no_pair":
                raise
            self._person.tell(f"There is no pair for you now: {error}.")
            return True
        entry = self._journal.begin(request.instruction, assignment)
        if assignment.notice:
            self._person.tell(assignment.notice)
        self._play(entry)
        self._conclude(entry)
        return True

    @cached_property
    def _driver(self) -> Driver:
        """Made late, so that uploads finish even when the robot is down."""
        robot = self._robot()
        cameras = Cameras.found(self._config, robot.observe().images)
        for name in sorted(self._config.cameras.keys() - cameras.names):
            self._person.tell(f"Warning: the {name} camera gives no image, so it is left out.")
        return Driver(self._config, robot, cameras, self._real_time)

    def _resume(self, entry: Entry) -> None:
        receipt = self._look(entry)
        closed = receipt is not None and receipt.state != SessionState.OPEN
        rollouts = entry.record.rollouts
        for label in rollouts:
            self._person.tell(f"Rollout {label} was finished. Its videos: {entry.folder / label}")
        if receipt:
            self._send_episodes(entry)
        # With both rollouts done a late verdict is still worth having: the operator may accept it.
        if not closed or len(rollouts) == 2:
            if self._person.goes_on():
                self._play(entry)
                return
        elif "A" in rollouts and rollouts["A"].progress is None and self._person.goes_on():
            self._score(entry, "A")
        self._give_up(entry)

    def _go_to_start(self, *, warned: bool = False) -> None:
        """The robot moves only straight after an answer, never at the end of a wait."""
        if not self._at_start:
            if not warned:
                self._person.stand_clear()
            self._driver.robot.reset()
            self._at_start = True

    def _play(self, entry: Entry) -> None:
        record, person = entry.record, self._person
        for side in record.assignment.sides:
            to_run = side.label not in record.rollouts
            while side.label not in record.rollouts:
                try:
                    self._roll_out(entry, side)
                except RolloutCut as cut:
                    if not self._may_repeat(entry, side, cut):
                        return
            if to_run:
                person.tell("Once you have scored it, the robot goes back to its starting pose.")
            self._score(entry, side.label)
            if to_run:
                self._go_to_start(warned=True)
            # While B is still to run. Afterwards the person's memory of it comes first.
            if len(record.rollouts) < 2:
                self._send_episodes(entry)
        if record.preference is None:
            record.preference = person.preference()
            entry.save()
        if record.reason is None:
            record.reason = person.reason()
            entry.save()
        valid = person.valid()
        record.verdict = Verdict(preference=record.preference, feedback=record.reason, valid=valid)
        entry.save()

    def _roll_out(self, entry: Entry, side: Side) -> None:
        self._go_to_start()
        driver, person = self._driver, self._person
        if entry.scene.exists():
            person.show(entry.scene)
        while not person.ready(side.label):
            driver.robot.reset()
        if not entry.scene.exists():
            picture = io.BytesIO()
            driver.cameras.picture(driver.robot.observe()).save(picture, "JPEG", quality=90)
            write_whole(entry.scene, picture.getvalue())
        # A policy that is reached directly does not learn the session or its label either.
        with connected(side.url, self._config.platform, str(uuid.uuid4())) as policy:
            folder, self._at_start = entry.empty_folder(side.label), False
            if steps := driver.roll_out(
                policy, entry.record.instruction, folder, person.wants_stop
            ):
                rollout = Rollout(steps=steps, camera=driver.cameras.third_person)
                entry.add_rollout(side.label, rollout)
            else:
                person.tell("Stopped before the first action, so there is no episode yet.")
            policy.reset()

    def _score(self, entry: Entry, label: Label) -> None:
        rollout = entry.record.rollouts[label]
        if rollout.progress is None:
            rollout.progress = self._person.progress(label) / 100
            entry.save()

    def _send_episodes(self, entry: Entry) -> None:
        try:
            self._broker.send_episodes(entry)
        except ArenaError as error:
            self._person.tell(f"Not sent yet ({error}). It is saved, and goes with the verdict.")

    def _may_repeat(self, entry: Entry, side: Side, cut: RolloutCut) -> bool:
        self._person.tell(f"Rollout {side.label} is broken off, and the robot is still. {cut}")
        relayed = is_relayed(side.url)
        for _ in range(_LOOKS_AFTER_CUT if relayed else 1):
            receipt = self._look(entry)
            if receipt and receipt.state != SessionState.OPEN:
                self._give_up(entry)
                return False
            self._person.wait(0.4)
        if self._person.goes_on():
            return True
        if not relayed:
            # The arena saw nothing, and after an abandonment would draw the same pair for ever.
            entry.record.verdict = Verdict(valid=False, feedback=f"Policy {side.label}: {cut}")
        self._give_up(entry)
        return False

    def _give_up(self, entry: Entry) -> None:
        entry.record.abandoned = True
        entry.save()

    def _look(self, entry: Entry) -> Receipt | None:
        try:
            return self._broker.receipt(entry)
        except ArenaError as error:
            if error.passing:
                return None
            raise

    def _conclude(self, entry: Entry) -> None:
        """No session opens before this one is delivered, since that would close it as restarted."""
        receipt = self._patiently(lambda: self._broker.send_all(entry))
        self._journal.put_away(entry)
        outcome = _OUTCOMES.get(receipt.status, f"The session is stored as {receipt.status}.")
        self._person.tell(" ".join(filter(None, [receipt.notice, outcome])))

    def _patiently(self, call: Callable[[], _Result]) -> _Result:
        pause, told = 0.5, None
        while True:
            self._broker.retry_after = None
            try:
                return call()
            except ArenaError as error:
                if not error.passing:
                    raise
                pause = min(pause * 2, LONGEST_PAUSE)
                seconds = self._broker.retry_after or pause
                if error.status == 429:
                    self._person.tell(f"The arena asks you to wait {seconds:.0f} s: {error}.")
                elif str(error) != told:
                    self._person.tell(
                        f"Trying again until it works: {error}. Everything is saved, so you can "
                        "also leave with Ctrl-C, and the next start sends it."
                    )
                told = str(error)
            self._person.wait(seconds)


@contextlib.contextmanager
def evaluation(
    config: Config, person: Person, make_robot: Callable[[], Robot], *, real_time: bool = True
) -> Iterator[Evaluation]:
    with contextlib.ExitStack() as stack:
        journal = stack.enter_context(open_journal(config.folder, config.keep_sent))
        broker = Broker(config.arena, config.code, person.tell)
        stack.callback(broker.close)
        broker.check_access()

        def robot() -> Robot:
            return stack.enter_context(contextlib.closing(make_robot()))

        yield Evaluation(config, person, journal, broker, robot, real_time)
