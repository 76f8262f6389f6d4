"""The one place that decides whether a session counts."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from sqlalchemy import select, update

from robot_arena.broker.experiments.tallies import follow_rounds
from robot_arena.core.credits.spending import count_paid_sessions
from robot_arena.core.database.tables.integrity import Void
from robot_arena.core.database.tables.policies import PolicyVersion
from robot_arena.core.database.tables.sessions import Episode, Hold, Session
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.kinds import RoundChanged, SessionCounted, SessionUncounted
from robot_arena.core.events.outbox import announce
from robot_arena.wire.api.integrity import HoldKind
from robot_arena.wire.api.sessions import LABELS, SessionKind, SessionState, SessionStatus

_BATCH = 5000
_STANDING_VOIDS = select(Void).filter_by(restored_at=None)


def guard_counting(db: Transaction, *, exclusive: bool = False) -> None:
    """Take the lock that orders voids and verdicts. Call it before locking any session."""
    lock(db, "counting", shared=not exclusive)


def recount(db: Transaction, sessions: Sequence[Session]) -> int:
    """Bring these sessions' statuses up to date, and return how many began or ceased to count."""
    voids, holds = standing_voids(db), holds_of(db, sessions)
    changes: dict[int, int] = {}
    moved_rounds = {}
    for session in sessions:
        before = session.status
        was_counted = session.status == SessionStatus.COUNTED
        session.status = status_of(session, holds[session.id], voids)
        if change := (session.status == SessionStatus.COUNTED) - was_counted:
            changes[session.id] = change
        if session.status != before and session.kind == SessionKind.ROUND:
            moved_rounds[session] = before
            if SessionStatus.SCORED in (before, session.status):
                announce(db, RoundChanged(session.id), ring=False)
    follow_rounds(db, moved_rounds)
    if not changes:
        return 0
    _update_comparisons(db, changes)
    count_paid_sessions(db, {row: changes[row.id] for row in sessions if row.id in changes})
    kinds = {1: SessionCounted, -1: SessionUncounted}
    announce(db, *(kinds[change](session_id) for session_id, change in changes.items()))
    return len(changes)


def status_of(session: Session, holds: Sequence[Hold], voids: Sequence[Void]) -> SessionStatus:
    if session.kind == SessionKind.TRIAL and session.state != SessionState.OPEN:
        return SessionStatus.TRIAL
    if any(hold.decision == "rejected" for hold in holds):
        return SessionStatus.REJECTED
    if pending := {hold.kind for hold in holds if hold.decision is None}:
        return SessionStatus.INCOMPLETE if HoldKind.INCOMPLETE in pending else SessionStatus.HELD
    finished = session.state in (SessionState.COMPLETED, SessionState.POLICY_FAILED)
    is_round = session.kind == SessionKind.ROUND
    late = any(hold.kind == HoldKind.LATE for hold in holds)
    if (session.preference or is_round) and (finished or late):
        if any(covers(void, session) for void in voids):
            return SessionStatus.VOIDED
        return SessionStatus.SCORED if is_round else SessionStatus.COUNTED
    if session.state == SessionState.COMPLETED:
        return SessionStatus.INCOMPLETE
    return SessionStatus(session.state)


def standing_voids(db: Transaction) -> Sequence[Void]:
    return db.scalars(_STANDING_VOIDS).all()


def holds_of(db: Transaction, sessions: Sequence[Session]) -> defaultdict[int, list[Hold]]:
    found: defaultdict[int, list[Hold]] = defaultdict(list)
    for start in range(0, len(sessions), _BATCH):
        ids = [session.id for session in sessions[start : start + _BATCH]]
        for hold in db.scalars(select(Hold).where(Hold.session_id.in_(ids))):
            found[hold.session_id].append(hold)
    return found


def _update_comparisons(db: Transaction, changes: dict[int, int]) -> None:
    """Add each session's change, 1 or -1, to the counts of the two versions that it compares."""
    compared = select(Episode.session_id, Episode.version_id).filter_by(cut_reason=None)
    compared, ids = compared.where(Episode.label.in_(LABELS)), list(changes)
    totals: Counter[int] = Counter()
    for start in range(0, len(ids), _BATCH):
        batch = compared.where(Episode.session_id.in_(ids[start : start + _BATCH]))
        for session_id, version_id in db.execute(batch):
            totals[version_id] += changes[session_id]
    # In order of id, so that two transactions never wait for each other.
    for version_id, change in sorted(totals.items()):
        version = update(PolicyVersion).filter_by(id=version_id)
        db.execute(version.values(comparisons=PolicyVersion.comparisons + change))


def covers(void: Void, session: Session) -> bool:
    closed_at = session.closed_at or session.created_at
    return (
        void.session_id in (None, session.id)
        and void.evaluator_id in (None, session.evaluator_id)
        and void.organization_id in (None, session.organization_id)
        and (void.since is None or void.since <= closed_at)
        and (void.until is None or closed_at < void.until)
    )
