"""Bringing back a round that its station still holds, after an older backup was restored.

Each assignment comes with a voucher, which the station keeps. It holds the round's place and,
encrypted, which policy had which label, and is signed with the experiment's secret.
"""

import base64
import hmac
import json
from typing import Any

from sqlalchemy import select

from robot_arena.broker.experiments.opening import PLACE, add_round
from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.sessions.counting import guard_counting
from robot_arena.core.clock import now
from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.experiments import STANDING
from robot_arena.wire.api.rounds import Recovery


def voucher_for(experiment: Experiment, place: Round) -> str:
    session = place.session
    versions = [entry.version_id for entry in experiment.entries]
    order = [versions.index(episode.version_id) for episode in session.episodes]
    facts = {name: getattr(place, name) for name in PLACE}
    sealed = _masked(experiment, session.public_id, order)
    text = base64.urlsafe_b64encode(json.dumps([session.public_id, sealed, facts]).encode())
    return f"{text.decode()}.{_digest(experiment, text.decode()).hex()}"


def recover_round(
    db: Transaction, who: Caller, experiment: Experiment, request: Recovery
) -> Session:
    """Returns the round's session, ready for its results. Asking again changes nothing."""
    session_id, sealed, facts = _opened(experiment, request.voucher)
    lock(db, f"experiment {experiment.id}")
    guard_counting(db)
    own = select(Round).filter_by(experiment_id=experiment.id, number=facts["number"])
    place = db.scalar(own.where(STANDING))
    known = db.scalar(select(Session).filter_by(public_id=session_id))
    if (place and place.session) is not known or (known and known.evaluator_id != who.id):
        raise Refusal(409, f"round {facts['number']} has been given out again", field="voucher")
    if place is None:
        entries = [experiment.entries[each] for each in _masked(experiment, session_id, sealed)]
        place = add_round(db, who, experiment, facts, entries, session_id)
        place.station_id = request.station_id
    if not place.finished_at:
        place.recovered_at = place.recovered_at or now()
    return place.session


def _opened(experiment: Experiment, voucher: str) -> Any:
    text, _, signature = voucher.partition(".")
    if not hmac.compare_digest(_digest(experiment, text).hex().encode(), signature.encode()):
        raise Refusal(409, "it is not of this experiment", field="voucher")
    return json.loads(base64.urlsafe_b64decode(text))


def _masked(experiment: Experiment, session_id: str, order: list[int]) -> list[int]:
    """Encrypts or decrypts up to 32 small numbers, with a pad that is this session's alone."""
    pad = _digest(experiment, f"labels of {session_id}")
    return [number ^ byte for number, byte in zip(order, pad, strict=False)]


def _digest(experiment: Experiment, text: str) -> bytes:
    return hmac.digest(experiment.secret.encode(), text.encode(), "sha256")
