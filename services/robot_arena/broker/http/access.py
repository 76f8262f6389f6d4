"""Who is calling, whether they may, and how often."""

import re
import time
from dataclasses import dataclass
from enum import StrEnum

from flask import current_app, g, request
from limits import RateLimitItemPerMinute
from limits.strategies import RateLimiter
from sqlalchemy import bindparam, select

from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.errors import Refusal
from robot_arena.core.database.tables.people import Account, Credential
from robot_arena.core.secrets import digest
from robot_arena.wire.api.people import Station

_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")


class Access(StrEnum):
    ANYONE = "anyone"  # even in a private arena
    PUBLIC = "public"  # a token in a private arena
    ACCOUNT = "account"
    EVALUATOR = "evaluator"  # an access code opens only this kind and the next
    EVALUATOR_OR_OPERATOR = "evaluator or operator"
    SUBMITTER = "submitter"
    OPERATOR = "operator"


@dataclass(frozen=True)
class Caller:
    id: int
    email: str
    organization_id: int | None
    operator: bool
    evaluator: bool
    submitter: bool
    trained: bool
    station: Station | None
    by_code: bool


_HOLDER = (
    select(
        Account.id,
        Account.email,
        Account.organization_id,
        Account.operator,
        Account.evaluator,
        Account.submitter,
        Account.trained,
        Account.station,
        Credential.kind,
    )
    .join(Credential, Credential.account_id == Account.id)
    .where(Credential.digest == bindparam("digest"), Credential.revoked_at.is_(None))
)


def viewer() -> Caller | None:
    """The signed-in caller of a route that does not need one."""
    found: Caller | None = g.get("caller")
    return found


def caller() -> Caller:
    if found := viewer():
        return found
    raise Refusal(401, "send your token as `Authorization: Bearer TOKEN`")


def reads_every_experiment() -> bool:
    """Whether this is a request from the machine of an arena that only it can reach.

    A page from elsewhere in that machine's browser, or one through a proxy, does not count.
    """
    settings, headers = runtime().settings, request.headers
    if not settings.open_on_loopback or "X-Forwarded-For" in headers or "Forwarded" in headers:
        return False
    here = request.host_url.removesuffix("/")
    # Such a page sends no Origin for a picture or a video, but cannot read them either.
    return bool(_LOOPBACK.fullmatch(request.host)) and headers.get("Origin", here) == here


def admit(access: Access, secret: str | None, *, field: str = "Authorization") -> None:
    settings = runtime().settings
    g.caller = who = _identify(secret, field) if secret else None
    _limit(f"account {who.id}" if who else f"{request.remote_addr}", settings.requests_per_minute)
    if who and who.by_code and access not in (Access.EVALUATOR, Access.EVALUATOR_OR_OPERATOR):
        raise Refusal(403, "an access code opens only the session routes; use your token")
    if access is Access.ANYONE or (access is Access.PUBLIC and not settings.private):
        return
    who = caller()
    allowed = {
        Access.EVALUATOR: who.evaluator and who.organization_id is not None,
        Access.EVALUATOR_OR_OPERATOR: who.evaluator or (who.operator and not who.by_code),
        Access.SUBMITTER: who.submitter or who.operator,
        Access.OPERATOR: who.operator,
    }
    if not allowed.get(access, True):
        raise Refusal(403, f"this needs an account with the {access} role")


def _identify(secret: str, field: str) -> Caller:
    with runtime().database.connect() as db:
        row = db.execute(_HOLDER, {"digest": digest(secret.strip())}).first()
    if row is None:
        # Only failures are slowed, so a neighbour's mistakes never cost an evaluator a trial.
        _limit(f"failures {request.remote_addr}", runtime().settings.failed_sign_ins_per_minute)
        raise Refusal(401, "unknown or revoked code or token", field=field)
    values = row._asdict()
    station, kind = values.pop("station"), values.pop("kind")
    return Caller(**values, station=station and Station(**station), by_code=kind == "code")


def _limit(key: str, per_minute: int) -> None:
    limiter: RateLimiter = current_app.extensions["limiter"]
    rate = RateLimitItemPerMinute(per_minute)
    if not limiter.hit(rate, key):
        wait = limiter.get_window_stats(rate, key).reset_time - time.time()
        raise Refusal(429, f"more than {per_minute} such requests a minute", retry_after=wait)
