"""Correcting a session's scores or preference. The values that are replaced stay on record."""

from datetime import timedelta
from typing import Any

from sqlalchemy import select

from robot_arena.broker.experiments.tallies import follow_rounds
from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.routing import from_row
from robot_arena.broker.integrity.operator_log import record
from robot_arena.broker.sessions.counting import guard_counting
from robot_arena.broker.sessions.lifecycle import failed_labels
from robot_arena.broker.sessions.visibility import PAIR_RELEASED, without_emails
from robot_arena.core.clock import now
from robot_arena.core.database.tables.sessions import Correction, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.events.kinds import SessionCounted
from robot_arena.core.events.outbox import announce
from robot_arena.core.settings import Settings
from robot_arena.wire.api import sessions as api
from robot_arena.wire.api.sessions import CorrectionState, SessionKind, SessionState, SessionStatus

MAX_PER_EVALUATOR = 10

Values = dict[str, Any]


def locked_session(db: Transaction, session_id: str) -> Session:
    guard_counting(db)
    wanted = select(Session).filter_by(public_id=session_id).with_for_update(key_share=True)
    if session := db.scalar(wanted):
        return session
    raise Refusal(404, "there is no such session", field="session_id")


def obstacle(settings: Settings, who: Caller | None, session: Session) -> Refusal | None:
    """Why this person cannot correct the session now, or None if they can."""
    own = who and who.id == session.evaluator_id and session.kind != SessionKind.IMPORTED
    if not (own or _is_operator(who)):
        return Refusal(404, "you have no such session", field="session_id")
    if session.state == SessionState.POLICY_FAILED:
        return Refusal(409, "a policy failed, and that is the result; an operator can void it")
    judged = session.preference or session.state == SessionState.COMPLETED
    if session.closed_at is None or session.state == SessionState.INVALID or not judged:
        return Refusal(409, f"the session is {session.state}, so it has no result to correct")
    period = timedelta(seconds=settings.correction_seconds)
    if not _is_operator(who) and now() > session.closed_at + period:
        minutes = f"{period.total_seconds() / 60:g}"
        return Refusal(403, f"an evaluator has {minutes} minutes to correct; ask an operator")
    return None


def correct_session(
    db: Transaction, settings: Settings, who: Caller, session: Session, request: api.NewCorrection
) -> Correction | None:
    """Apply or hold a correction of a locked session. Returns None if no value would change."""
    if refusal := obstacle(settings, who, session):
        raise refusal
    if not (after := _changes(db, session, request)):
        return None
    earlier = corrections_of(db, session)
    if not _is_operator(who):
        if repeat := [x for x in earlier if x.state == CorrectionState.HELD and x.after == after]:
            return repeat[0]
        if len(earlier) >= MAX_PER_EVALUATOR:
            raise Refusal(409, f"it has had {MAX_PER_EVALUATOR} corrections; ask an operator")
    for each in earlier:
        if each.state == CorrectionState.HELD:
            each.state = CorrectionState.REPLACED
    correction = Correction(session=session, author_id=who.id, reason=request.reason, after=after)
    correction.before, correction.state = _present(session, after), CorrectionState.HELD
    # Someone who has learnt which policy was which could now favour one.
    named = db.scalar(select(PAIR_RELEASED).where(Session.id == session.id))
    # An experiment is its own lab's affair, and lists the correction.
    own_affair = settings.private or session.kind == SessionKind.ROUND
    if _is_operator(who) or own_affair or not named:
        _apply(db, correction)
    db.add(correction)
    db.flush()
    record(db, who, "session.correct", session.public_id, request.reason)
    return correction


def decide_correction(
    db: Transaction, who: Caller, correction_id: int, decision: api.CorrectionDecision
) -> Correction:
    if (correction := db.get(Correction, correction_id)) is None:
        raise Refusal(404, f"there is no correction {correction_id}")
    session = locked_session(db, correction.session.public_id)
    db.expire_all()
    if correction.state != CorrectionState.HELD:
        raise Refusal(409, f"correction {correction_id} has already been {correction.state}")
    if decision.decision == "rejected":
        correction.state = CorrectionState.REJECTED
    elif _present(session, correction.after) != correction.before:
        raise Refusal(409, "the session has changed since; reject this, and correct it yourself")
    else:
        _apply(db, correction)
    correction.decided_at, correction.decision_reason = now(), decision.reason
    record(db, who, f"correction.{decision.decision}", session.public_id, decision.reason)
    return correction


def corrections_of(db: Transaction, session: Session) -> list[Correction]:
    own = select(Correction).filter_by(session_id=session.id)
    return list(db.scalars(own.order_by(Correction.id)))


def described(correction: Correction, as_typed: bool = True) -> api.Correction:
    session, answer = correction.session, correction.decision_reason
    by_evaluator = correction.author_id == session.evaluator_id
    return from_row(
        api.Correction,
        correction,
        session_id=session.public_id,
        author=session.evaluator.pseudonym if by_evaluator else "operator",
        reason=correction.reason if as_typed else without_emails(correction.reason),
        decision_reason=answer if as_typed or not answer else without_emails(answer),
    )


def _is_operator(who: Caller | None) -> bool:
    """An access code travels unencrypted, so it never carries an operator's rights."""
    return who is not None and who.operator and not who.by_code


def _changes(db: Transaction, session: Session, request: api.NewCorrection) -> Values:
    """The requested values that differ from the session's."""
    changes: Values = {}
    if request.preference not in (None, session.preference):
        if session.preference is None:
            raise Refusal(409, "the session has no preference to correct", field="preference")
        changes["preference"] = request.preference
    reported = {each.label: each.progress for each in session.episodes if each.reported_at}
    for label, progress in sorted(request.progress.items()):
        if label not in reported:
            raise Refusal(422, f"the session has no result for {label}", field="progress")
        if progress is None and session.kind == SessionKind.ROUND:
            raise Refusal(422, "a round needs every score", field="progress")
        if progress != reported[label]:
            changes.setdefault("progress", {})[label] = progress
    if failed := failed_labels(db, session).intersection(changes.get("progress", ())):
        raise Refusal(409, f"policy {min(failed)} failed, and that is its result", field="progress")
    return changes


def _present(session: Session, changes: Values) -> Values:
    """The session's values for what `changes` would change."""
    progress = {label: session.episode(label).progress for label in changes.get("progress", ())}
    values = {"preference": session.preference, "progress": progress}
    return {name: values[name] for name in changes}


def _apply(db: Transaction, correction: Correction) -> None:
    session, correction.state = correction.session, CorrectionState.APPLIED
    session.preference = correction.after.get("preference", session.preference)
    for label, progress in correction.after.get("progress", {}).items():
        episode = session.episode(label)
        # Clients derive it from the score, unless it was judged apart.
        if episode.success == (episode.progress == 1):
            episode.success = progress == 1
        episode.progress = progress
    if session.kind == SessionKind.ROUND:
        follow_rounds(db, {session: session.status})
    if session.status == SessionStatus.COUNTED:
        # It goes on counting, and the boards and reports must read it again.
        announce(db, SessionCounted(session.id))
