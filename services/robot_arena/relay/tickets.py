"""Looking up the episode that a ticket opens."""

import hmac
import re
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from typing import Final, Literal

from sqlalchemy import bindparam, case, exists, func, select
from sqlalchemy.orm import aliased, contains_eager, joinedload
from websockets.datastructures import Headers
from websockets.exceptions import InvalidHeader
from websockets.headers import parse_authorization_basic

from robot_arena.core.database.tables.people import Account, Credential
from robot_arena.core.database.tables.policies import Policy, PolicyVersion
from robot_arena.core.database.tables.relay import PolicyHealth, Rollout
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.platforms import find_platform
from robot_arena.core.secrets import digest, session_of_ticket
from robot_arena.core.settings import Settings
from robot_arena.relay.records import policy_server
from robot_arena.relay.schedule import is_relayed, passed_config
from robot_arena.relay.upstream import PolicyServer
from robot_arena.wire.api.sessions import ALL_LABELS, SessionKind, SessionState
from robot_arena.wire.config import PolicyConfig

# An open session whose evaluator has lost the role, or a code or token, since it began.
REVOKED: Final = "revoked"
TicketState = SessionState | Literal["revoked"]

_ACCESS_LOST = exists().where(
    Account.id == Session.evaluator_id, ~Account.evaluator
) | exists().where(
    Credential.account_id == Session.evaluator_id, Credential.revoked_at >= Session.created_at
)
_STATE = case(((Session.state == SessionState.OPEN) & _ACCESS_LOST, REVOKED), else_=Session.state)
_STATES = select(Session.id, _STATE).where(Session.id.in_(bindparam("ids", expanding=True)))

_ANY_EPISODE = aliased(Episode)
_LABELS = select(func.count()).where(
    _ANY_EPISODE.session_id == Session.id, _ANY_EPISODE.cut_reason.is_(None)
)
_FAILED = exists().where(
    Rollout.session_id == Session.id,
    Rollout.label == Episode.label,
    Rollout.attempt == Episode.attempt,
    Rollout.failed_at.is_not(None),
)
_SIDE = (
    select(Session, Episode, Policy, PolicyHealth)
    .add_columns(_STATE, _LABELS.scalar_subquery(), _FAILED, is_relayed(Policy.id.expression))
    .join_from(Session, Episode, Episode.session_id == Session.id)
    .join(Episode.version)
    .join(PolicyVersion.policy)
    .outerjoin(PolicyHealth)
    .where(Session.public_id == bindparam("id"), Episode.label == bindparam("label"))
    .where(Episode.cut_reason.is_(None))
    .options(contains_eager(Episode.version), joinedload(Policy.owner))
)


class NoLimits(Exception):
    """The session's platform has no description, so nothing may be sent to its robot."""


@dataclass(frozen=True, kw_only=True)
class Side:
    """One side of a session, as it stood when its ticket was shown."""

    session_id: int
    label: str
    attempt: int
    # How many labels the session has.
    labels: int
    in_experiment: bool
    state: TicketState
    instruction: str
    policy_id: int
    server: PolicyServer
    checked_config: PolicyConfig | None
    # What the server must state, if its version is known by one.
    fingerprint: str | None
    # How the server is reached has changed, and no check has followed yet.
    awaiting_check: bool
    # Why the server may not be used, for its owner.
    barred: str | None
    failed: bool
    # Another rollout had the policy's server.
    busy: bool
    # The session id that the policy is told: made up, and the same on every replica.
    alias: str


def read_credentials(headers: Headers) -> tuple[str, str] | None:
    """The label and the ticket."""
    try:
        label, ticket = parse_authorization_basic(headers["Authorization"])
    except (LookupError, InvalidHeader, ValueError):
        return None
    return (label, ticket) if label in ALL_LABELS and re.fullmatch(r"[!-~]+", ticket) else None


def find_side(db: Transaction, settings: Settings, label: str, ticket: str) -> Side | None:
    row = db.execute(_SIDE, {"id": session_of_ticket(ticket), "label": label}).first()
    if row is None:
        return None
    session, episode, policy, health, state, labels, failed, busy = row
    if not hmac.compare_digest(episode.ticket or "", digest(ticket)):
        return None
    version = episode.version
    if (platform := find_platform(db, policy.platform)) is None:
        raise NoLimits(policy.platform)
    current = health if health and health.revision == policy.revision else None
    barred = None
    if version.replaced_at:
        barred = "another version was released after this session was drawn"
    elif current and not current.format_ok:
        barred = "it had not passed its latest format check"
    return Side(
        session_id=session.id,
        label=label,
        attempt=episode.attempt,
        labels=labels,
        in_experiment=session.kind == SessionKind.ROUND,
        state=_ticket_state(state),
        instruction=session.instruction,
        policy_id=policy.id,
        server=policy_server(policy, platform, settings),
        checked_config=passed_config(health, platform),
        fingerprint=version.fingerprint or (health.fingerprint if health else None),
        awaiting_check=not barred and (current is None or policy.weights_unconfirmed),
        barred=barred,
        failed=failed,
        busy=busy,
        alias=str(uuid.UUID(digest(f"alias {ticket}")[:32], version=4)),
    )


def session_states(db: Transaction, session_ids: Collection[int]) -> dict[int, TicketState]:
    return {key: _ticket_state(state) for key, state in db.execute(_STATES, {"ids": session_ids})}


def _ticket_state(state: str) -> TicketState:
    return REVOKED if state == REVOKED else SessionState(state)
