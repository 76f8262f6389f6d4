"""What of a session each person may see."""

import re

from sqlalchemy import (
    ColumnElement,
    SQLColumnExpression,
    and_,
    case,
    exists,
    false,
    func,
    or_,
    true,
)
from sqlalchemy.orm import aliased

from robot_arena.broker.http.access import Caller, reads_every_experiment
from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.relay import Rollout
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.experiments import FINISHED
from robot_arena.wire.api.sessions import SessionKind, SessionState, SessionStatus

# The public also sees what was excluded.
PUBLIC_STATUSES = (SessionStatus.COUNTED, SessionStatus.VOIDED, SessionStatus.REJECTED)

_JUDGED = (SessionStatus.COUNTED, SessionStatus.SCORED, SessionStatus.VOIDED)
# Its domain must end like a real one, so `success@3` and `mAP@0.5` are no addresses. The classes
# are spelt out, so that PostgreSQL matches what Python does in any locale.
_LETTER = r"A-Za-z\u00c0-\uffff"
_EMAIL = re.compile(
    r"[^\u0001-\u0020@<>(),;]{1,64}@"
    rf"(?:(?:[-_0-9{_LETTER}]+\.)+[{_LETTER}][-_0-9{_LETTER}]+|localhost)"
)

_IS_ROUND = Session.kind == SessionKind.ROUND
_episode, _rollout = aliased(Episode), aliased(Rollout)
_RELAYED = exists().where(
    _rollout.session_id == _episode.session_id,
    _rollout.label == _episode.label,
    _rollout.inferences > 0,
)
# Without the relay, the evaluator's word is all there is.
_RAN = _RELAYED | (_episode.ticket.is_(None) & _episode.reported_at.is_not(None))
_ALL_RAN = ~exists().where(
    _episode.session_id == Session.id, _episode.cut_reason.is_(None), ~_RAN
).correlate_except(_episode)

# Whether a session's policies may be named. If not, its evaluator gets the same pair again, so
# that a pair cannot be shed or learnt without running it.
PAIR_RELEASED = or_(
    Session.status.in_(_JUDGED),
    Session.kind == SessionKind.IMPORTED,
    Session.state == SessionState.POLICY_FAILED,
    and_(Session.state.in_((SessionState.COMPLETED, SessionState.INVALID)), _ALL_RAN),
)


def experiments_shown_to(who: Caller | None) -> ColumnElement[bool]:
    if (who and who.operator and not who.by_code) or reads_every_experiment():
        return true()
    own = Experiment.organization_id == who.organization_id if who else false()
    return Experiment.published | own


def visible_to(who: Caller | None) -> ColumnElement[bool]:
    closed = Session.state != SessionState.OPEN
    if who and who.operator:
        return closed
    own = Session.evaluator_id == who.id if who else false()
    public = Session.status.in_(PUBLIC_STATUSES) & ~_IS_ROUND
    shown = exists().where(
        Round.session_id == Session.id,
        Round.experiment_id == Experiment.id,
        experiments_shown_to(who),
    )
    return closed & or_(
        own, public, _IS_ROUND & Session.status.in_(FINISHED) & shown.correlate(Session)
    )


def named_to(who: Caller | None) -> ColumnElement[bool]:
    """Whether the policies may be named. Operators are blind in rounds and their own sessions."""
    if who and who.operator:
        return or_(PAIR_RELEASED, (Session.evaluator_id != who.id) & ~_IS_ROUND)
    return PAIR_RELEASED


def without_emails(text: str) -> str:
    return _EMAIL.sub("[address withheld]", text)


def searchable(text: SQLColumnExpression[str]) -> SQLColumnExpression[str]:
    """The text with a line break, which no search holds, in place of each e-mail address.

    Searches could otherwise spell out a withheld address letter by letter.
    """
    cleared = func.regexp_replace(text, _EMAIL.pattern, "\n", "g")
    return case((text.contains("@"), cleared), else_=text)
