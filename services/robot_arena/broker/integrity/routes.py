"""Voids, held sessions, the operator's log and parked events."""

from functools import partial

from sqlalchemy import ColumnElement, select, true
from sqlalchemy.orm import joinedload, selectinload

from robot_arena.broker.http.access import Access, caller, viewer
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.routing import Reading, Writing, api_blueprint, from_row, paged, route
from robot_arena.broker.integrity import effects, holds, voids
from robot_arena.broker.integrity.operator_log import record
from robot_arena.broker.sessions.visibility import without_emails
from robot_arena.core.database.tables.integrity import OperatorAction, Void
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.sessions import Hold, Session
from robot_arena.core.events.outbox import PARKED, retry_parked
from robot_arena.wire.api import integrity as api
from robot_arena.wire.api.base import Page, PageQuery
from robot_arena.wire.api.sessions import SessionKind, SessionStatus

blueprint = api_blueprint("Integrity")


@route(blueprint, "GET", "/voids", Access.PUBLIC)
def list_voids(db: Reading, query: PageQuery) -> Page[api.Void]:
    """What was excluded and why, newest first."""
    targets = map(joinedload, (Void.session, Void.evaluator, Void.organization))
    newest = select(Void).outerjoin(Session).where(_listed()).options(*targets)
    newest = newest.order_by(Void.id.desc())
    return paged(db, newest, query, _void)


@route(blueprint, "POST", "/voids", Access.OPERATOR, status=201)
def void_sessions(db: Writing, body: api.NewVoid) -> api.VoidOutcome:
    """Exclude a session, an evaluator or an organization. With no end, also future sessions.

    If a void of the same scope is in force, that one is returned.
    """
    effect = effects.confirm(db, api.DryRun(void=body), body.etag)
    void = voids.void_sessions(db, body, caller().id)
    target = body.session_id or body.evaluator or body.organization
    record(db, caller(), "void", f"void {void.id}: {target}", body.reason)
    return _void_outcome(void, effect)


@route(blueprint, "POST", "/voids/<id:void_id>/restoration", Access.OPERATOR)
def restore_sessions(db: Writing, void_id: int, body: api.Restoration) -> api.VoidOutcome:
    """Undo a void."""
    effect = effects.confirm(db, api.DryRun.model_construct(restore=void_id), body.etag)
    void = voids.restore_sessions(db, void_id, body.reason)
    record(db, caller(), "restore", f"void {void_id}", body.reason)
    return _void_outcome(void, effect)


@route(blueprint, "GET", "/holds", Access.PUBLIC)
def list_held_sessions(db: Reading, query: api.HoldQuery) -> Page[api.HeldSession]:
    """Sessions that wait for review, or have had it, newest first."""
    if query.decision != "rejected" and not caller().operator:
        raise Refusal(403, "only operators see these", field="decision")
    decision = None if query.decision == "pending" else query.decision
    held = (
        select(Session)
        .where(Session.id.in_(select(Hold.session_id).filter_by(decision=decision)), _listed())
        .options(*map(selectinload, (Session.holds, Session.organization, Session.evaluator)))
        .order_by(Session.id.desc())
    )
    return paged(db, held, query, _held)


@route(blueprint, "POST", "/holds/<session_id>/decision", Access.OPERATOR)
def decide_held_session(db: Writing, session_id: str, body: api.HoldDecision) -> api.HoldOutcome:
    """Accept or reject a held session. A later decision replaces an earlier one."""
    accept, reject = (session_id, None) if body.decision == "accepted" else (None, session_id)
    change = api.DryRun.model_construct(accept=accept, reject=reject)
    effect = effects.confirm(db, change, body.etag)
    session = holds.decide_holds(db, session_id, body)
    record(db, caller(), f"hold.{body.decision}", session_id, body.reason)
    return api.HoldOutcome(**dict(_held(session)), notes=effect.notes)


@route(blueprint, "GET", "/operator-log", Access.OPERATOR)
def list_operator_actions(db: Reading, query: PageQuery) -> Page[api.OperatorAction]:
    """Everything that operators did, newest first."""
    log = select(OperatorAction).options(joinedload(OperatorAction.actor))
    newest = log.order_by(OperatorAction.id.desc())
    return paged(
        db, newest, query, lambda row: from_row(api.OperatorAction, row, actor=row.actor.email)
    )


@route(blueprint, "GET", "/parked-events", Access.OPERATOR)
def list_parked_events(db: Reading, query: PageQuery) -> Page[api.ParkedEvent]:
    """Events that failed too often, each with its last error."""
    parked = select(OutboxRow).where(PARKED).order_by(OutboxRow.id)
    return paged(db, parked, query, partial(from_row, api.ParkedEvent))


@route(blueprint, "POST", "/parked-events/<id:event_id>/retry", Access.OPERATOR)
def retry_event(db: Writing, event_id: int) -> api.ParkedEvent:
    """Hand a parked event to its consumer again."""
    row = db.scalar(select(OutboxRow).where(PARKED, OutboxRow.id == event_id).with_for_update())
    if row is None:
        raise Refusal(404, f"event {event_id} is not parked")
    as_parked = from_row(api.ParkedEvent, row)
    retry_parked(db, row)
    record(db, caller(), "event.retry", f"event {event_id}: {row.name}")
    return as_parked


def _listed() -> ColumnElement[bool]:
    """What was done to a round is listed on its experiment, which may be private."""
    who = viewer()
    return true() if who and who.operator else Session.kind.is_distinct_from(SessionKind.ROUND)


def _shown(text: str) -> str:
    who = viewer()
    return text if who and who.operator else without_emails(text)


def _void(void: Void) -> api.Void:
    return from_row(
        api.Void,
        void,
        session_id=void.session.public_id if void.session else None,
        evaluator=void.evaluator.pseudonym if void.evaluator else None,
        organization=void.organization.name if void.organization else None,
        reason=_shown(void.reason),
        restore_reason=void.restore_reason and _shown(void.restore_reason),
    )


def _void_outcome(void: Void, effect: effects.Effect) -> api.VoidOutcome:
    moved = len(effect.start) + len(effect.stop)
    return api.VoidOutcome(**dict(_void(void)), moved=moved, notes=effect.notes)


def _held(session: Session) -> api.HeldSession:
    return api.HeldSession(
        session_id=session.public_id,
        status=SessionStatus(session.status),
        organization=session.organization.name,
        evaluator=session.evaluator.pseudonym,
        causes=[
            api.HoldCause(kind=api.HoldKind(hold.kind), detail=_shown(hold.detail))
            for hold in session.holds
        ],
        reason=next((_shown(hold.reason) for hold in session.holds if hold.reason), None),
        closed_at=session.closed_at,
    )
