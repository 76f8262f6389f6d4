"""Giving an arena that was restored from an older backup the rounds that it has lost."""

from robot_arena.evaluator.journal import Entry
from robot_arena.evaluator.station import Station
from robot_arena.wire.api.sessions import SessionState, SessionStatus
from robot_arena.wire.errors import ArenaError


def recover_rounds(station: Station, experiment_id: str, station_id: str | None) -> None:
    """Makes each round of which the arena lacks something pending, with all of it unsent."""

    def is_own(entry: Entry) -> bool:
        return entry.record.experiment == experiment_id and bool(entry.record.voucher)

    lost = [each for each in station.pending() if is_own(each) and _is_lost(station, each)]
    # The latest first. A backup that has one round whole has those that were sent before it.
    for entry in filter(is_own, station.journal.sent()):
        if "verdict" in entry.record.sent:
            if not _is_lost(station, entry):
                break
            lost.append(entry)
    if lost:
        station.console.tell(f"The arena has lost {len(lost)} of the rounds. They are sent again.")
    for entry in sorted(lost, key=lambda each: each.record.round or 0):
        try:
            station.retrying(lambda: station.broker.recover(entry, station_id))  # noqa: B023
        except ArenaError as error:
            station.console.tell(f"Round {entry.record.round} stays in {entry.folder}: {error}.")
        else:
            station.journal.send_again(entry)


def _is_lost(station: Station, entry: Entry) -> bool:
    """Whether the arena lacks something that it has acknowledged."""
    try:
        receipt = station.retrying(lambda: station.broker.receipt(entry))
    except ArenaError as error:
        if error.code != "not_found":
            raise
        return True
    record = entry.record
    if "verdict" in record.sent:
        return receipt.state != SessionState.COMPLETED and receipt.status != SessionStatus.HELD
    return any(label in record.sent for label in record.rollouts.keys() - set(receipt.episodes))
