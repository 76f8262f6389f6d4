"""The routes of a session in progress: the only ones that an access code opens."""

from flask import request
from pydantic import ValidationError

from robot_arena.broker.http.access import Access, caller
from robot_arena.broker.http.context import body_stream, relay_url, runtime
from robot_arena.broker.http.errors import invalid_model
from robot_arena.broker.http.routing import Reading, Writing, api_blueprint, route
from robot_arena.broker.sessions import lifecycle, uploads
from robot_arena.broker.sessions.assignment import open_session
from robot_arena.wire.api.sessions import (
    MAX_FORM_BYTES,
    Assignment,
    EpisodeResult,
    NewSession,
    Receipt,
    Rerun,
    SessionState,
    UploadConfirmation,
    UploadRequest,
    UploadTarget,
    Verdict,
)

blueprint = api_blueprint("Evaluation")

_EPISODE = "/sessions/<session_id>/episodes/<label>"
_FILE = f"{_EPISODE}/files/<kind>"


@route(blueprint, "POST", "/sessions", Access.EVALUATOR, status=201)
def start_session(db: Writing, body: NewSession) -> Assignment:
    """State a task and get two policies. An open session is restarted with the same two."""
    return open_session(db, runtime().settings, caller(), body, relay_url())


@route(blueprint, "GET", "/sessions/<session_id>/receipt", Access.EVALUATOR)
def get_receipt(db: Reading, session_id: str) -> Receipt:
    """What the arena holds of your session."""
    session = lifecycle.own_session(db, caller(), session_id, locked=False)
    return lifecycle.receipt_for(db, session)


@route(blueprint, "PUT", _EPISODE, Access.EVALUATOR)
def put_episode(db: Writing, session_id: str, label: str, body: EpisodeResult) -> Receipt:
    """Report how the policy with this label did. A second report replaces the first."""
    session = lifecycle.own_session(db, caller(), session_id)
    lifecycle.record_episode(db, session, label, body)
    return lifecycle.receipt_for(db, session)


@route(blueprint, "POST", _EPISODE, Access.EVALUATOR, max_bytes=MAX_FORM_BYTES)
def post_episode(session_id: str, label: str) -> Receipt:
    """A result and its small files in one form: `result` as JSON, and each file by its kind."""
    try:
        result = EpisodeResult.model_validate_json(request.form.get("result", ""))
    except ValidationError as error:
        raise invalid_model(error) from None
    files = {kind: file.stream for kind, file in request.files.items()}
    return uploads.receive_episode(runtime(), caller(), session_id, label, result, files)


@route(blueprint, "POST", f"{_EPISODE}/reruns", Access.EVALUATOR)
def run_episode_again(db: Writing, session_id: str, label: str, body: Rerun) -> Receipt:
    """Set a spoiled or cut attempt aside, to run the policy again. Send its result and files first.

    The attempt stays on record. The same request again changes nothing.
    """
    session = lifecycle.own_session(db, caller(), session_id)
    lifecycle.run_again(db, session, label, body)
    return lifecycle.receipt_for(db, session)


@route(blueprint, "PUT", _FILE, Access.EVALUATOR)
def put_file(session_id: str, label: str, kind: str) -> Receipt:
    """Send the video of one of the platform's cameras, or the `trajectory`, as the raw body."""
    return uploads.receive_file(runtime(), caller(), session_id, label, kind, body_stream())


@route(blueprint, "POST", f"{_FILE}/target", Access.EVALUATOR)
def get_upload_target(session_id: str, label: str, kind: str, body: UploadRequest) -> UploadTarget:
    """Ask where in the object store to put a file."""
    return uploads.offer_upload(runtime(), caller(), session_id, label, kind, body.size)


@route(blueprint, "POST", f"{_FILE}/confirmation", Access.EVALUATOR)
def confirm_upload(session_id: str, label: str, kind: str, body: UploadConfirmation) -> Receipt:
    """Say that the file has been put there."""
    uploads.confirm_upload(runtime(), caller(), session_id, label, kind, body.upload_id)
    with runtime().database.read() as db:
        return get_receipt(db, session_id)


@route(blueprint, "PUT", "/sessions/<session_id>/verdict", Access.EVALUATOR)
def put_verdict(db: Writing, session_id: str, body: Verdict) -> Receipt:
    """End the session. The same verdict again changes nothing, and another is a conflict."""
    session = lifecycle.own_session(db, caller(), session_id)
    lifecycle.record_verdict(db, runtime().settings, session, body)
    return lifecycle.receipt_for(db, session)


@route(blueprint, "POST", "/sessions/<session_id>/abandonment", Access.EVALUATOR)
def abandon_session(db: Writing, session_id: str) -> Receipt:
    """Give the session up. Your next one has the same two policies."""
    session = lifecycle.own_session(db, caller(), session_id)
    lifecycle.close_session(db, runtime().settings, session, SessionState.ABANDONED)
    return lifecycle.receipt_for(db, session)
