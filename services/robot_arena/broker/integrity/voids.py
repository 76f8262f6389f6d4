"""Taking results out, and putting them back."""

from sqlalchemy import select

from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.people.accounts import named_account
from robot_arena.broker.people.organizations import named_organization
from robot_arena.broker.sessions.counting import (
    covers,
    guard_counting,
    recount,
    standing_voids,
)
from robot_arena.core.clock import now
from robot_arena.core.database.tables.integrity import Void
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api.integrity import NewVoid, VoidScope
from robot_arena.wire.api.sessions import SessionStatus


def void_sessions(db: Transaction, request: NewVoid, author_id: int | None = None) -> Void:
    """The new void, or the one in force that has the same scope.

    A second one would keep the sessions out after the first was restored.
    """
    guard_counting(db, exclusive=True)
    void = planned_void(db, request)
    for standing in standing_voids(db):
        if scope_of(standing) == scope_of(void):
            return standing
    void.reason, void.author_id = request.reason, author_id
    db.add(void)
    void.sessions = recount(db, sessions_covered(db, void))
    db.flush()
    return void


def restore_sessions(db: Transaction, void_id: int, reason: str) -> Void:
    guard_counting(db, exclusive=True)
    void = standing_void(db, void_id)
    void.restored_at, void.restore_reason = now(), reason
    recount(db, sessions_covered(db, void))
    return void


def scope_of(void: Void) -> tuple[object, ...]:
    return void.session_id, void.evaluator_id, void.organization_id, void.since, void.until


def planned_void(db: Transaction, scope: VoidScope) -> Void:
    """A void that is not stored yet."""
    void = Void(since=scope.since, until=scope.until)
    if scope.organization:
        void.organization_id = named_organization(db, scope.organization).id
    elif scope.evaluator:
        void.evaluator_id = named_account(db, scope.evaluator, "evaluator").id
    else:
        void.session_id = db.scalar(select(Session.id).filter_by(public_id=scope.session_id))
        if void.session_id is None:
            raise Refusal(404, "there is no such session", field="session_id")
    return void


def standing_void(db: Transaction, void_id: int) -> Void:
    void = db.get(Void, void_id)
    if void is None:
        raise Refusal(404, f"there is no void {void_id}")
    if void.restored_at:
        raise Refusal(409, f"void {void_id} has already been restored")
    return void


def sessions_covered(db: Transaction, void: Void) -> list[Session]:
    """The sessions in the void's scope that count, or would but for a void."""
    target = {
        "id": void.session_id,
        "evaluator_id": void.evaluator_id,
        "organization_id": void.organization_id,
    }
    sessions = select(Session).filter_by(**{key: value for key, value in target.items() if value})
    statuses = (SessionStatus.COUNTED, SessionStatus.SCORED, SessionStatus.VOIDED)
    judged = sessions.where(Session.status.in_(statuses))
    return [session for session in db.scalars(judged) if covers(void, session)]
