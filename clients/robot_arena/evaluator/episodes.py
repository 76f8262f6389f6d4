"""The one way to run, score and save an episode, in a session of the arena or in a round.

Each step is saved before the next, so a session goes on from wherever it was left.
"""

import socket
from typing import Protocol
from urllib.parse import urlsplit

from robot_arena.evaluator.console import Amendment, Annotate, ChangeScore, RunAgain
from robot_arena.evaluator.journal import Entry, PlayerKind, as_reason
from robot_arena.evaluator.policy import RolloutCut
from robot_arena.evaluator.station import Station
from robot_arena.wire.api.sessions import MAX_ATTEMPTS, Side
from robot_arena.wire.errors import ArenaError

# How often a session that nobody attends goes on after a rollout was broken off.
UNATTENDED_REPEATS = 3
INTERRUPTED = "The station was stopped during the rollout."


class Player(Protocol):
    """What plays a rollout: a robot with a policy, a command, or the lab's own loop."""

    kind: PlayerKind

    @property
    def unattended(self) -> bool:
        """Whether it needs nobody to set a scene or to give a score."""

    def get_ready(self, entry: Entry, side: Side) -> None:
        """Returns once the scene is set and the rollout may start."""

    def play(self, entry: Entry, side: Side) -> None:
        """Adds the rollout to `entry`, if it came to one. Raises RolloutCut if it was cut."""

    def reset(self) -> None:
        """Goes back to the start. Called straight after a score, if `record.resets`."""


class Episodes:
    """The episodes of one session. Any method that asks the evaluator may raise an Amendment."""

    def __init__(self, station: Station, player: Player, entry: Entry) -> None:
        self.entry, self._record = entry, entry.record
        self._station, self._console, self._player = station, station.console, player
        # Why the latest rollout was broken off, if it was.
        self.cut: RolloutCut | None = None
        # How often the flow has gone on after a cut with nobody to ask.
        self.repeats = 0
        self._just_run: str | None = None
        self._to_rescore: str | None = None

    def next_side(self) -> Side | None:
        """Returns the side to play now, once all is ready for it. None if all are scored."""
        record = self._record
        if record.running:
            self.entry.set_aside(record.running, INTERRUPTED)
        self.settle()
        side = next((s for s in record.assignment.sides if s.label not in record.rollouts), None)
        # The last rollout is sent after the verdict, which is asked while it is fresh in mind.
        if side:
            self.send()
            self._player.get_ready(self.entry, side)
        return side

    def play(self, side: Side) -> None:
        self.cut, self._just_run = None, side.label
        try:
            self._player.play(self.entry, side)
        except RolloutCut as cut:
            self.cut = cut
            self._console.tell(f"Rollout {side.label} is broken off. {cut}")

    def amend(self, amendment: Amendment) -> None:
        """Makes the change to a rollout that the evaluator asked for."""
        record = self._record
        match amendment:
            case ChangeScore(label) if label in record.amendable:
                self._to_rescore = label
            case Annotate(label, measures) if label in record.rollouts:
                self.entry.update(label, **measures)
            case RunAgain(label) if record.attempts.get(label, 1) >= MAX_ATTEMPTS:
                self._console.tell(f"Policy {label} has been run too often to be run again.")
            case RunAgain(label, reason) if label in record.amendable:
                record.rollouts[label].cut_reason, self._to_rescore = as_reason(reason), None
                self.entry.save()

    def settle(self) -> None:
        """Afterwards every rollout is scored, and those to be run again are set aside."""
        if self._to_rescore:
            self.score(self._to_rescore)
            self._to_rescore = None
        for label, rollout in self._record.rollouts.items():
            if rollout.progress is None:
                # A robot that was broken off stays still until someone has looked at it.
                resets = self._record.resets and label == self._just_run and not rollout.cut_reason
                self.score(label, then_resets=resets)
                if resets:
                    self._player.reset()
        for label, rollout in list(self._record.rollouts.items()):
            if rollout.cut_reason:
                self.entry.set_aside(label, rollout.cut_reason)

    def score(self, label: str, *, then_resets: bool = False) -> None:
        score = self._console.score(label, then_resets=then_resets)
        ended = self._record.rollouts[label].ended
        # The score has the last word on whether it succeeded, and a crash is one that scores 0.
        if ended == "success" and score.progress < 100:
            ended = "stopped"
        elif ended == "crashed" and score.progress:
            ended = "finished"
        self.entry.update(label, progress=score.progress / 100, failure=score.failure, ended=ended)

    def send(self) -> None:
        broker = self._station.broker
        if self._record.has_unsent_cuts:
            # The relay has to count the next rollout as a new attempt.
            self._station.retrying(lambda: broker.send_episodes(self.entry))
        try:
            broker.send_episodes(self.entry)
        except ArenaError as error:
            self._console.tell(f"Not sent yet ({error}). It is saved, and goes with the verdict.")

    def await_relay(self, side: Side) -> None:
        """Returns once the relay takes connections again."""
        self._console.paused("The arena's relay cannot be reached.")
        url = urlsplit(side.url)
        address = url.hostname, url.port or (443 if url.scheme == "wss" else 80)
        while True:
            # Wait first, since a proxy takes connections while the relay behind it is down.
            self._console.wait(1)
            try:
                socket.create_connection(address, timeout=5).close()
                break
            except OSError:
                continue
        self._console.paused(None)
