"""Corrections of closed sessions."""

from sqlalchemy import select
from sqlalchemy.orm import joinedload

from robot_arena.broker.http.access import Access, caller
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.routing import Reading, Writing, api_blueprint, paged, route
from robot_arena.broker.sessions import corrections
from robot_arena.core.database.tables.sessions import Correction, Session
from robot_arena.wire.api import sessions as api
from robot_arena.wire.api.base import Page

blueprint = api_blueprint("Corrections")


@route(
    blueprint,
    "POST",
    "/sessions/<session_id>/corrections",
    Access.EVALUATOR_OR_OPERATOR,
    status=201,
)
def correct_session(db: Writing, session_id: str, body: api.NewCorrection) -> api.Correction:
    """Correct a score or the preference, as an operator or, for a short time, as its evaluator.

    On a public arena an evaluator's correction is held for an operator once the policies are named.
    """
    session = corrections.locked_session(db, session_id)
    if made := corrections.correct_session(db, runtime().settings, caller(), session, body):
        return corrections.described(made)
    raise Refusal(409, "give a preference or a progress that differs", code="unchanged")


@route(blueprint, "GET", "/corrections", Access.OPERATOR)
def list_corrections(db: Reading, query: api.CorrectionQuery) -> Page[api.Correction]:
    """Corrections, newest first. `state=held` lists those that wait for you."""
    sessions = joinedload(Correction.session).joinedload(Session.evaluator)
    newest = select(Correction).options(sessions).order_by(Correction.id.desc())
    if query.state:
        newest = newest.where(Correction.state == query.state)
    return paged(db, newest, query, corrections.described)


@route(blueprint, "POST", "/corrections/<id:correction_id>/decision", Access.OPERATOR)
def decide_correction(
    db: Writing, correction_id: int, body: api.CorrectionDecision
) -> api.Correction:
    """Accept or reject a held correction."""
    return corrections.described(corrections.decide_correction(db, caller(), correction_id, body))
