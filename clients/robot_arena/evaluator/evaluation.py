"""Sessions of the arena: a task of the evaluator's choice, two rollouts and a preference."""

import contextlib
from collections.abc import Iterator

from robot_arena.evaluator.config import Config
from robot_arena.evaluator.console import Amendment, ChangePreference, ChangeTask, Console
from robot_arena.evaluator.driver import Driver
from robot_arena.evaluator.episodes import UNATTENDED_REPEATS, Episodes
from robot_arena.evaluator.journal import Entry, Record
from robot_arena.evaluator.policy import RelayDown, is_relayed
from robot_arena.evaluator.robot_player import LoadDriver, RobotPlayer
from robot_arena.evaluator.station import Station, open_station
from robot_arena.wire.api.sessions import NewSession, Preference, SessionState, Side, Verdict
from robot_arena.wire.errors import ArenaError

# The broker learns of a policy's failure a moment after the relay.
_LOOKS_AFTER_CUT = 5


class Evaluation:
    """Session after session: opening each at the arena, playing it and delivering it."""

    def __init__(self, station: Station, robot: RobotPlayer) -> None:
        self.station, self.robot = station, robot

    def finish_earlier(self) -> None:
        """Sends what earlier runs left, and offers to continue a session that was broken off."""
        station = self.station
        for entry in station.pending():
            if entry.record.experiment and not entry.record.ended:
                station.console.tell("An experiment's round is left for `arena experiment run`.")
                continue
            with station.taking_up(entry):
                if not entry.record.ended:
                    _Session(station, self.robot, entry).play(resumed=True)
                station.deliver(entry)

    def run_session(
        self, *, trial: bool = False, task: str | None = None, seed: int | None = None
    ) -> bool:
        """Plays one session. Without `task` it is asked; False if the answer is none."""
        station, robot, console = self.station, self.robot, self.station.console
        if not robot.unattended:
            robot.prepare()
        if not (instruction := task or console.task()):
            return False
        rig = robot.connect()
        request = NewSession(
            instruction=instruction,
            platform=rig.platform.name,
            station=rig.cameras.station,
            cameras=rig.cameras.names,
            history=True,
            overlap=True,
            trial=trial,
        )
        try:
            assignment = station.retrying(lambda: station.broker.open_session(request))
        except ArenaError as error:
            if error.code != "no_pair" or task:
                raise
            console.tell(f"There is no pair for you now: {error}.")
            return True
        record = Record(
            instruction=request.instruction, assignment=assignment, unattended=robot.unattended
        )
        if seed is not None:
            record.seed = seed
        entry = station.journal.begin(record)
        if assignment.notice:
            console.tell(assignment.notice)
        _Session(station, robot, entry).play()
        station.deliver(entry)
        return True


class _Session:
    def __init__(self, station: Station, robot: RobotPlayer, entry: Entry) -> None:
        self._entry, self._record = entry, entry.record
        self._console, self._broker = station.console, station.broker
        self._episodes = Episodes(station, robot, entry)
        # A preference and scores that the evaluator stands by, though they disagree.
        self._confirmed: object = None

    def play(self, *, resumed: bool = False) -> None:
        """Afterwards the record has ended, with a verdict or given up."""
        record, episodes = self._record, self._episodes
        self._console.begin(self._entry)
        while not record.ended:
            try:
                if resumed:
                    self._offer_to_continue()
                    resumed = False
                elif side := episodes.next_side():
                    episodes.play(side)
                    if episodes.cut:
                        self._after_cut(side)
                else:
                    self._entry.end(self._verdict())
            except ChangePreference:
                record.preference = record.reason = None
            except ChangeTask:
                if not (record.rollouts or record.cuts):
                    self._entry.end(None)
            except Amendment as amendment:
                episodes.amend(amendment)
        self._console.end()

    def _offer_to_continue(self) -> None:
        record, receipt = self._record, self._broker.receipt_if_reachable(self._entry)
        if receipt:
            self._episodes.send()
        # With every rollout done a late verdict is still worth having: the operator may accept it.
        if receipt is None or receipt.state == SessionState.OPEN or record.all_run:
            if self._continues():
                return
        elif len(record.scores) < len(record.rollouts) and self._continues():
            self._episodes.settle()
        self._entry.end(None)

    def _after_cut(self, side: Side) -> None:
        episodes, label, relayed = self._episodes, side.label, is_relayed(side.url)
        for _ in range(_LOOKS_AFTER_CUT if relayed else 1):
            receipt = self._broker.receipt_if_reachable(self._entry)
            if receipt and receipt.state != SessionState.OPEN:
                if label in receipt.failed and label in self._record.rollouts:
                    self._entry.forfeit(label)
                self._entry.end(None)
                return
            self._console.wait(0.4)
        episodes.settle()
        if self._record.unattended and isinstance(episodes.cut, RelayDown):
            episodes.await_relay(side)
        if not self._continues():
            # Without a relay the arena saw nothing, and would draw the same pair for ever.
            invalid = Verdict(valid=False, feedback=f"Policy {label}: {episodes.cut}")
            self._entry.end(None if relayed else invalid)

    def _continues(self) -> bool:
        if self._record.unattended:
            self._episodes.repeats += 1
            return self._episodes.repeats <= UNATTENDED_REPEATS
        return self._console.goes_on()

    def _verdict(self) -> Verdict:
        record, console = self._record, self._console
        if record.unattended:
            return Verdict(preference=self._higher_score(), valid=True)
        if record.preference is None:
            record.preference = console.preference()
            self._entry.save()
        disagree = {record.preference, self._higher_score()} == {"A", "B"}
        if disagree and self._confirmed != (record.preference, record.scores):
            match console.reconsider(record.preference, record.scores):
                case "preference":
                    record.preference = console.preference()
                    self._entry.save()
                case "scores":
                    for label in record.rollouts:
                        self._episodes.score(label)
            self._confirmed = record.preference, record.scores
        if record.reason is None:
            record.reason = console.reason()
            self._entry.save()
        return Verdict(preference=record.preference, feedback=record.reason, valid=console.valid())

    def _higher_score(self) -> Preference:
        lead = self._record.scores["A"] - self._record.scores["B"]
        return "A" if lead > 0 else "B" if lead < 0 else "TIE"


@contextlib.contextmanager
def evaluation(
    config: Config, console: Console, load_driver: LoadDriver = Driver.load
) -> Iterator[Evaluation]:
    with (
        open_station(config, console) as station,
        RobotPlayer(config, console, station.broker.platform, load_driver) as robot,
    ):
        yield Evaluation(station, robot)
