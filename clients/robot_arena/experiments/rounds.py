"""Round after round at one station, until the experiment ends."""

import contextlib
import io
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import PIL.Image

from robot_arena.evaluator.cameras import scene_picture
from robot_arena.evaluator.console import Amendment, Pause, Status
from robot_arena.evaluator.episodes import INTERRUPTED, UNATTENDED_REPEATS, Episodes, Player
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.journal import Entry, Record
from robot_arena.evaluator.policy import RelayDown
from robot_arena.evaluator.station import Station
from robot_arena.experiments.manual import VIDEO, CannotStart
from robot_arena.wire.api.experiments import ENDED, ExperimentState
from robot_arena.wire.api.rounds import NextRound, RoundAssignment, RoundRequest
from robot_arena.wire.api.sessions import MAX_ATTEMPTS, Assignment, Side, Verdict
from robot_arena.wire.errors import ArenaError

_SHORTEST_WAIT, _LONGEST_WAIT = 0.02, 2.0
# A shorter wait is the arena at work, and not worth a message.
_QUIET_SECONDS = 2
_LONG_WAIT_SECONDS = 20
_WAITING = "The arena's ranking worker, or another station's last round, is awaited."
_KEPT = {"seed", "attempts", "conditions", "failures", "max_seconds", "latency", "voucher"}

Turn = tuple[Episodes, Side]
"""A rollout for which all is ready."""


class _Left(Exception):
    """The evaluator has paused the experiment, and finished for today."""


class Rounds:
    """A round is never given up by choice, or a bad one could be dropped."""

    def __init__(
        self, station: Station, player: Player, experiment_id: str, request: RoundRequest
    ) -> None:
        self._station, self._console, self._player = station, station.console, player
        self._id, self._request = experiment_id, request
        self._seconds_a_rollout: deque[float] = deque(maxlen=9)

    def play(self) -> None:
        for episodes, side in self.turns():
            episodes.play(side)

    def turns(
        self,
        check_jobs: Callable[[], None] = lambda: None,
        recheck_servers: Callable[[], object] = lambda: None,
    ) -> Iterator[Turn]:
        """Yields each rollout to be played, until the experiment ends or the evaluator leaves.

        `check_jobs` is called whenever a round is asked for, and `recheck_servers` now and then
        while a policy's server is not ready.
        """
        self._check_jobs, self._recheck_servers = check_jobs, recheck_servers
        with contextlib.suppress(_Left):
            for entry in self._pending():
                if entry.record.job == self._request.job:
                    with self._station.taking_up(entry):
                        yield from self._round(entry, resumed=True)
            began = time.monotonic()
            while round_ := (reply := self._ask()).round:
                self._console.between_rounds(self._status(reply))
                yield from self._round(entry := self._begin(round_))
                rollouts = max(len(entry.record.rollouts), 1) * self._request.jobs
                self._seconds_a_rollout.append((time.monotonic() - began) / rollouts)
                began = time.monotonic()
            self._console.tell("\nThe experiment has ended.")

    def hand_back_other_jobs(self) -> None:
        """Sends what an earlier run with more jobs left, so that the present ones can go on."""
        for entry in self._pending():
            if entry.record.job > self._request.jobs:
                if entry.record.running:
                    entry.set_aside(entry.record.running, INTERRUPTED)
                entry.end(None)
                self._station.retrying(partial(self._station.broker.send_all, entry))
                self._station.journal.put_away(entry)

    def report_pause(self) -> None:
        """Only the experiment's page depends on it, so it is not repeated."""
        with contextlib.suppress(ArenaError):
            self._station.broker.pause(self._id, self._request.station_id)

    def _pending(self) -> list[Entry]:
        return [each for each in self._station.pending() if each.record.experiment == self._id]

    def _begin(self, round_: RoundAssignment) -> Entry:
        if round_.scored:
            self._console.tell(
                f"The arena already has the result of {', '.join(round_.scored)} in this "
                "round. The others must start from the same scene."
            )
        sides = [side for side in round_.sides if side.label not in round_.scored]
        record = Record(
            instruction=round_.task.instruction,
            assignment=Assignment(session_id=round_.session_id, sides=sides),
            experiment=self._id,
            round=round_.number,
            stages=round_.task.stages,
            job=self._request.job,
            **round_.model_dump(include=_KEPT),
        )
        return self._station.journal.begin(record)

    def _round(self, entry: Entry, *, resumed: bool = False) -> Iterator[Turn]:
        record, episodes = entry.record, Episodes(self._station, self._player, entry)
        record.player, record.unattended = self._player.kind, self._player.unattended
        self._console.begin(entry)
        if resumed and not record.ended:
            self._rejoin(entry)
        if record.conditions and not (record.unattended or record.rollouts or entry.scene.exists()):
            self._show_earlier_scene(entry)
        while not record.ended:
            try:
                if side := episodes.next_side():
                    yield episodes, side
                    if episodes.cut:
                        self._after_cut(episodes, side)
                else:
                    entry.end(Verdict(feedback="" if record.unattended else self._console.note()))
            except Pause:
                self._pause(entry)
            except Amendment as amendment:
                episodes.amend(amendment)
        self._console.end()
        self._station.deliver(entry)

    def _show_earlier_scene(self, entry: Entry) -> None:
        """Shows how this scene was set up the last time, in any experiment."""
        views = {}
        for camera in self._request.cameras or [VIDEO]:
            if content := self._station.broker.earlier_picture(entry, camera):
                views[camera] = np.asarray(PIL.Image.open(io.BytesIO(content)).convert("RGB"))
        if views:
            scene_picture(views).save(picture := entry.folder / "earlier.jpg", quality=90)
            self._console.show(picture, earlier=True)

    def _pause(self, entry: Entry) -> None:
        self.report_pause()
        if not self._console.resumes():
            self._console.end()
            raise _Left
        # The round may have expired meanwhile.
        self._rejoin(entry)

    def _after_cut(self, episodes: Episodes, side: Side) -> None:
        entry, label, cut = episodes.entry, side.label, episodes.cut
        if isinstance(cut, CannotStart):
            raise Pause
        self._take_failures(entry)
        rollout = entry.record.rollouts.get(label)
        if rollout and rollout.failed:
            return
        if relay_down := isinstance(cut, RelayDown):
            episodes.await_relay(side)
        elif rollout is None:
            # The relay refuses an attempt on which a server has failed.
            entry.set_aside(label, f"Before its first action: {cut}")
        # Waiting for the relay costs no attempt, and may go on for ever.
        if entry.record.unattended and (rollout or not relay_down):
            episodes.repeats += 1
            if episodes.repeats > (MAX_ATTEMPTS if relay_down else UNATTENDED_REPEATS):
                raise EvaluationError(f"rollout {label} keeps being broken off. {cut}")
        self._rejoin(entry)

    def _rejoin(self, entry: Entry) -> None:
        """Waits out any pause and takes new tickets. Gives the round up if it is over."""
        self._take_failures(entry)
        if entry.record.all_run:
            return
        round_, assignment = self._ask().round, entry.record.assignment
        if round_ is None or round_.session_id != assignment.session_id:
            entry.end(None)
            return
        labels = {side.label for side in assignment.sides}
        assignment.sides = [side for side in round_.sides if side.label in labels]
        entry.save()

    def _take_failures(self, entry: Entry) -> None:
        failed = self._station.retrying(lambda: self._station.broker.receipt(entry)).failed
        for side in entry.record.assignment.sides:
            rollout = entry.record.rollouts.get(side.label)
            if side.label in failed and not (rollout and rollout.failed):
                entry.forfeit(side.label)
                self._console.tell(f"Policy {side.label} failed, so it scores 0 in this round.")

    def _status(self, reply: NextRound) -> Status:
        """The median keeps a lunch break out of the time left."""
        left, timed = reply.budget - reply.rollouts, self._seconds_a_rollout
        seconds = left * statistics.median(timed) if timed else None
        return Status(reply.rollouts, reply.budget, reply.policies_left, seconds)

    def _ask(self) -> NextRound:
        """Returns once there is a round to play, or the experiment has ended."""
        station, console = self._station, self._console
        since = tried_at = time.monotonic()
        told = set[str]()
        while True:
            self._check_jobs()
            reply = station.retrying(lambda: station.broker.next_round(self._id, self._request))
            if reply.round or reply.state in ENDED:
                break
            paused, now = reply.state is ExperimentState.PAUSED, time.monotonic()
            notice = reply.notice or _WAITING
            quiet = _QUIET_SECONDS if paused else _LONG_WAIT_SECONDS
            if notice not in told and now - since >= quiet:
                console.paused(notice)
                told.add(notice)
            if paused and now - tried_at >= _LONG_WAIT_SECONDS:
                station.retrying(self._recheck_servers)
                tried_at = now
            console.wait(poll_seconds(since))
        if told:
            console.paused(None)
        return reply


def poll_seconds(since: float) -> float:
    """How long to wait before asking again. It adds at most a fifth to the time waited."""
    return min(max((time.monotonic() - since) / 5, _SHORTEST_WAIT), _LONGEST_WAIT)
