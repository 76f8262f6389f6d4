"""What every station has, whatever plays its rollouts: a console, a journal and the arena."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from robot_arena.evaluator.broker import Broker
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.console import Console
from robot_arena.evaluator.journal import Entry, Journal, open_journal
from robot_arena.wire.api.sessions import SessionStatus
from robot_arena.wire.errors import ArenaError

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
_ROUND_OUTCOMES = {
    SessionStatus.SCORED: "",
    SessionStatus.HELD: "Until then the round does not count.",
}
_ROUND_OVER = "That round does not count: the experiment has ended, or the round is played anew."

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Station:
    console: Console
    journal: Journal
    broker: Broker

    def retrying(self, call: Callable[[], _Result]) -> _Result:
        """Returns what `call` does, however long the arena is away."""
        return self.broker.with_retries(call, self.console)

    def pending(self) -> list[Entry]:
        """The sessions that the arena does not have whole, oldest first."""
        return list(self.journal.pending(self.console.tell))

    def deliver(self, entry: Entry) -> None:
        """Sends an ended session. Opening another before this would close it as restarted."""
        receipt = self.retrying(lambda: self.broker.send_all(entry))
        self.journal.put_away(entry)
        outcome = _OUTCOMES.get(receipt.status, f"The session is stored as {receipt.status}.")
        if entry.record.experiment:
            outcome = _ROUND_OUTCOMES.get(receipt.status, _ROUND_OVER)
        if message := " ".join(filter(None, [receipt.notice, outcome])):
            self.console.tell(message)

    def deliver_rounds(self) -> None:
        """Sends the ended rounds that earlier runs left."""
        for entry in self.pending():
            if entry.record.experiment and entry.record.ended:
                with self.taking_up(entry):
                    self.deliver(entry)

    @contextlib.contextmanager
    def taking_up(self, entry: Entry) -> Iterator[None]:
        """Surrounds the work on a session of an earlier run, which this arena may not know."""
        self.console.tell(f"Left from an earlier run: {entry.record.instruction!r}.")
        for label in () if entry.record.ended else entry.record.amendable:
            self.console.tell(f"Rollout {label} was finished. Its folder: {entry.folder / label}")
        try:
            yield
        except ArenaError as error:
            if error.code != "not_found":
                raise
            self.console.tell(f"It is another account's or arena's. It stays in {entry.folder}.")


@contextlib.contextmanager
def open_station(config: Config, console: Console) -> Iterator[Station]:
    with (
        open_journal(config.folder, config.keep_sent) as journal,
        contextlib.closing(Broker(config.arena, config.code, console.tell)) as broker,
    ):
        broker.check_access()
        yield Station(console, journal, broker)
