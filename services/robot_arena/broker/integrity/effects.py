"""What a void, a restoration or a decision on a held session would do, worked out beforehand."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import func, select

from robot_arena.broker.http.etags import check_etag, etag_of
from robot_arena.broker.integrity import voids
from robot_arena.broker.integrity.holds import held_session
from robot_arena.broker.sessions.counting import (
    covers,
    guard_counting,
    holds_of,
    standing_voids,
    status_of,
)
from robot_arena.core.clock import now
from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.integrity import Void
from robot_arena.core.database.tables.sessions import Hold, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api.integrity import DryRun
from robot_arena.wire.api.sessions import SessionKind, SessionStatus

_TIME = "%Y%m%d%H%M%S%f"


@dataclass(frozen=True)
class Effect:
    """`start` and `stop` are the ids of the sessions that would begin and cease to count."""

    start: list[int]
    stop: list[int]
    notes: list[str]
    etag: str


def effect_of(db: Transaction, change: DryRun, etag: str | None = None) -> Effect:
    """The change's effect now. Its etag equals the one given if that dry run still holds.

    A void also covers sessions that are run later, so those do not outdate its dry run: a lab
    could otherwise prevent its own void by carrying on. So the etag also holds a closing time.
    """
    standing = list(standing_voids(db))
    if session_id := change.accept or change.reject:
        session = held_session(db, session_id, locked=False)
        decision = "accepted" if change.accept else "rejected"
        sessions: Sequence[Session] = [session]
        holds = {session.id: [Hold(kind=hold.kind, decision=decision) for hold in session.holds]}
        notes = list(_decision_notes(session, standing if change.accept else []))
        decisions = [(hold.kind, hold.decision, hold.decided_at) for hold in session.holds]
        facts: object = (session.id, decision, session.preference, decisions, tuple(notes))
    else:
        void = voids.planned_void(db, change.void) if change.void else None
        void = void or voids.standing_void(db, change.restore or 0)
        sessions = voids.sessions_covered(db, void)
        holds = holds_of(db, sessions)
        others = [other for other in standing if other is not void]
        standing = [*others, void] if change.void else others
        notes = list(_void_notes(void, others, sessions))
        history = db.execute(select(Void.id, Void.restored_at).order_by(Void.id)).all()
        facts = (void.id, voids.scope_of(void), list(map(tuple, history)))
    notes += _round_notes(db, {row: status_of(row, holds[row.id], standing) for row in sessions})
    counted = SessionStatus.COUNTED
    before = {row.id for row in sessions if row.status == counted}
    after = {row.id for row in sessions if status_of(row, holds[row.id], standing) == counted}
    seen_at = _time_of(etag) or _last_closed(db)
    later = {row.id for row in sessions if _run_after(row, seen_at)}
    state = etag_of(facts, sorted((before ^ after) - later))
    return Effect(
        sorted(after - before), sorted(before - after), notes, f"{seen_at:{_TIME}}-{state}"
    )


def confirm(db: Transaction, change: DryRun, etag: str | None) -> Effect:
    """Lock what the change depends on and return its effect. Refuses if the etag is outdated."""
    session_id = change.accept or change.reject
    guard_counting(db, exclusive=not session_id)
    if session_id:
        held_session(db, session_id, locked=True)
    effect = effect_of(db, change, etag)
    message = "the dry run is out of date, or was of another change; make a new one."
    check_etag(etag, effect.etag, " ".join([message, *effect.notes]))
    return effect


def _decision_notes(session: Session, standing: Sequence[Void]) -> Iterator[str]:
    if earlier := next((hold for hold in session.holds if hold.decision), None):
        yield (
            f"An operator {earlier.decision} this session on"
            f" {earlier.decided_at:%Y-%m-%d at %H:%M} UTC, with the reason “{earlier.reason}”."
        )
    for void in standing:
        if covers(void, session):
            yield f"Void {void.id} covers this session, so it counts only once that is restored."


def _void_notes(void: Void, others: Sequence[Void], sessions: Sequence[Session]) -> Iterator[str]:
    shared = Counter(other.id for other in others for row in sessions if covers(other, row))
    for other in others:
        if voids.scope_of(other) == voids.scope_of(void):
            yield f"Void {other.id}, of exactly the same sessions, is in force."
        elif shared[other.id]:
            yield f"Void {other.id} keeps {shared[other.id]:,} of these sessions out in any case."


def _round_notes(db: Transaction, after: Mapping[Session, SessionStatus]) -> Iterator[str]:
    """Rounds move no board, so what happens to their experiments is said in words."""
    moved = defaultdict(list)
    for session, status in after.items():
        if status != session.status and SessionStatus.SCORED in (status, session.status):
            place = db.get_one(Round, session.id)
            if not place.replayed_at:
                moved[place.experiment_id, status == SessionStatus.SCORED].append(place.number)
    for (experiment_id, counts), numbers in moved.items():
        which = f"Round {numbers[0]}" if len(numbers) == 1 else f"{len(numbers):,} rounds"
        yield (
            f"{which} of the experiment “{db.get_one(Experiment, experiment_id).name}” would "
            f"{'count, beside all that count now' if counts else 'be left out'}. "
            "Its answer may change."
        )


def _run_after(session: Session, moment: datetime) -> bool:
    return session.kind != SessionKind.IMPORTED and (session.closed_at or moment) > moment


def _last_closed(db: Transaction) -> datetime:
    # Not the clock, by which a verdict that is still being committed would seem to be earlier.
    latest = select(func.max(Session.closed_at)).where(Session.kind != SessionKind.IMPORTED)
    return db.scalar(latest) or now()


def _time_of(etag: str | None) -> datetime | None:
    try:
        return datetime.strptime((etag or "").partition("-")[0], _TIME).replace(tzinfo=UTC)
    except ValueError:
        return None
