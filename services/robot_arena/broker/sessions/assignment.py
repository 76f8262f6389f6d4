"""Opening a session."""

import uuid
from datetime import timedelta
from random import SystemRandom
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import Row, bindparam, insert, select

from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.integrity.holds import STAKE
from robot_arena.broker.platforms.registry import runnable_platform
from robot_arena.broker.platforms.stations import offered
from robot_arena.broker.policies.pool import Entrant, entrants, has_stake
from robot_arena.broker.sessions.lifecycle import close_session, own_session
from robot_arena.broker.sessions.pairing import Pair, draw, pair_of, with_rivals
from robot_arena.broker.sessions.visibility import PAIR_RELEASED
from robot_arena.core.clock import now
from robot_arena.core.database.tables.policies import PolicyVersion
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.secrets import digest, new_ticket
from robot_arena.core.settings import Settings
from robot_arena.wire.api.people import Station
from robot_arena.wire.api.policies import PolicyStatus
from robot_arena.wire.api.sessions import (
    LABELS,
    Assignment,
    NewSession,
    SessionKind,
    SessionState,
    SessionStatus,
    Side,
)
from robot_arena.wire.config import OVERLAP

FIRST_WAIT = timedelta(seconds=15)
LONGEST_WAIT = timedelta(hours=1)

_FINISHED = (SessionStatus.COUNTED, SessionStatus.VOIDED)
_EXEMPT = (*_FINISHED, SessionStatus.POLICY_FAILED, SessionStatus.TRIAL)

_OF_THE_ARENA = (SessionKind.LIVE, SessionKind.TRIAL)

_NEWEST_FIRST = (
    select(
        Session.id,
        Session.public_id,
        Session.kind,
        Session.platform,
        Session.state,
        Session.status,
        Session.first_policy_id,
    )
    .where(Session.evaluator_id == bindparam("evaluator"), Session.kind.in_(_OF_THE_ARENA))
    .order_by(Session.id.desc())
    .limit(1)
)
_RELEASED = select(PAIR_RELEASED).where(Session.id == bindparam("id"))
_INSERT_SESSION = insert(Session).returning(Session.id)
_INSERT_EPISODES = insert(Episode)

_random = SystemRandom()

_LastSession = Row[*tuple[Any, ...]]


def open_session(
    db: Transaction, settings: Settings, who: Caller, request: NewSession, relay_url: str
) -> Assignment:
    assert who.organization_id
    if request.trial and not who.trained:
        raise Refusal(403, "only an evaluator marked as trained supervises trials", field="trial")
    kind = SessionKind.TRIAL if request.trial else SessionKind.LIVE
    # One draw at a time, so that two cannot spend the same credit.
    lock(db, "draw")
    last = _close_last(db, settings, who, kind, request.platform)
    stake = settings.conflict_rule == "strict" and has_stake(db, who.organization_id)
    if last and last.status not in _EXEMPT and not stake:
        _check_unfinished(db, settings, who)

    pair = _choose(db, settings, who, request, last)
    public_id = str(uuid.uuid4())
    columns = {
        "public_id": public_id,
        "kind": kind,
        "platform": request.platform,
        "cameras": runnable_platform(db, request.platform).cameras,
        "instruction": request.instruction,
        "evaluator_id": who.id,
        "organization_id": who.organization_id,
        "first_policy_id": pair.first.id,
        "payer_id": None if request.trial else pair.payer_id,
        "state": SessionState.OPEN,
        "status": SessionStatus.OPEN,
    }
    session_id = db.connection().scalar(_INSERT_SESSION, columns)
    episodes, sides = [], []
    for label, entrant in zip(LABELS, _random.sample((pair.first, pair.second), 2), strict=True):
        episode = {"session_id": session_id, "label": label, "version_id": entrant.version_id}
        url = entrant.url or ""
        if settings.relay:
            episode["ticket"], url = new_ticket_url(relay_url, public_id, label)
        episodes.append(episode)
        sides.append(Side(label=label, url=url))
    db.connection().execute(_INSERT_EPISODES, episodes)
    return Assignment(session_id=public_id, sides=sides, notice=STAKE if stake else None)


def new_ticket_url(relay_url: str, session_id: str, label: str) -> tuple[str, str]:
    """Returns a new ticket's digest, and the relay's URL with that ticket in it."""
    relay, ticket = urlsplit(relay_url), new_ticket(session_id)
    return digest(ticket), f"{relay.scheme}://{label}:{ticket}@{relay.netloc}"


def _close_last(
    db: Transaction, settings: Settings, who: Caller, kind: SessionKind, platform: str
) -> _LastSession | None:
    """Close any open session as restarted, and return the last one of this kind and platform."""
    mine = {"evaluator": who.id}
    last = db.connection().execute(_NEWEST_FIRST, mine).first()
    if last and last.state == SessionState.OPEN:
        close_session(db, settings, own_session(db, who, last.public_id), SessionState.RESTARTED)
        db.flush()
    elif last is None or (last.kind, last.platform) == (kind, platform):
        return last
    return db.execute(_NEWEST_FIRST.filter_by(kind=kind, platform=platform), mine).first()


def _choose(
    db: Transaction, settings: Settings, who: Caller, request: NewSession, last: _LastSession | None
) -> Pair:
    def available(offer: frozenset[str]) -> tuple[list[Entrant], list[Entrant]]:
        asked = (db, settings, who.organization_id or 0, request.platform, offer)
        return entrants(*asked), entrants(*asked, PolicyStatus.CHECKED) if request.trial else []

    platform, station = runnable_platform(db, request.platform), who.station or Station()
    recorded = offered(platform, station, None, history=request.history)
    stated = offered(platform, request.station or station, request.cameras, history=request.history)
    if not request.overlap:
        recorded, stated = recorded - {OVERLAP}, stated - {OVERLAP}
    pool, candidates = available(stated)
    # Asking again never redraws.
    if last and last.status not in _FINISHED and not db.scalar(_RELEASED, {"id": last.id}):
        if kept := _kept_pair(db, last, settings, pool, candidates):
            return kept
        # The evaluator's own word on cameras would be a way to shed any pair that needs one.
        if stated != recorded and _kept_pair(db, last, settings, *available(recorded)):
            raise Refusal(
                409,
                "the pair of your unfinished session needs a camera that you no longer declare; "
                "restore it, or ask the operator to record your cameras on your account",
                field="station",
                code="no_pair",
            )
    if request.trial and not candidates:
        raise Refusal(409, "no policy is waiting for a trial that you can run", code="no_pair")
    if not (drawable := with_rivals(candidates or pool, pool + candidates)):
        raise Refusal(
            409,
            f"fewer than two policies for the platform {request.platform!r} are approved, healthy, "
            "on separate servers, able to run on your cameras and open to your organization; "
            "try again later",
            code="no_pair",
        )
    if not request.trial:
        return draw(drawable, settings, _random)
    candidate = _random.choice(drawable)
    rivals = with_rivals(pool, [candidate]) or with_rivals(candidates, [candidate])
    return Pair(candidate, _random.choice(rivals), None)


def _kept_pair(
    db: Transaction,
    last: _LastSession,
    settings: Settings,
    pool: list[Entrant],
    candidates: list[Entrant],
) -> Pair | None:
    by_id = {entrant.id: entrant for entrant in pool + candidates}
    drawn = select(PolicyVersion.policy_id).join(Episode).where(Episode.session_id == last.id)
    (second,) = set(db.scalars(drawn)) - {last.first_policy_id}
    first = by_id.get(last.first_policy_id)
    if first and second in by_id and first.is_rival_of(by_id[second]):
        return pair_of(first, by_id[second], settings)
    return None


def _check_unfinished(db: Transaction, settings: Settings, who: Caller) -> None:
    """Refuse for a while after many unfinished sessions, which could hide a policy's losses."""
    # Limited, so that many finished sessions cannot excuse as many unfinished ones.
    recent = db.execute(
        select(Session.status, Session.created_at)
        .filter_by(evaluator_id=who.id, kind=SessionKind.LIVE)
        .order_by(Session.id.desc())
        .limit(settings.unfinished_allowance + 100)
    ).all()
    today = [row for row in recent if row.created_at > now() - timedelta(days=1)]
    finished = sum(row.status in _FINISHED for row in today)
    unfinished = sum(row.status not in _EXEMPT for row in today)
    excess = unfinished - finished - settings.unfinished_allowance
    if excess <= 0:
        return
    wait = min(FIRST_WAIT * 2 ** min(excess - 1, 10), LONGEST_WAIT)
    left = (today[0].created_at + wait - now()).total_seconds()
    if left > 0:
        raise Refusal(
            429,
            f"in the last day you finished {finished} sessions, and {unfinished} were restarted, "
            f"abandoned, expired, invalid or held; wait {int(left) + 1} s for the next. "
            "Finishing sessions shortens the wait",
            code="too_many_unfinished",
            retry_after=left,
        )
