"""The visitor's sign-in, and the CSRF check of their forms.

The cookie holds the account's own token, and forms are signed with it. So the site keeps no secret
and no state: any replica can answer, and revoking a token signs its browsers out.
"""

import hmac
import re
import secrets
from datetime import timedelta
from urllib.parse import urlsplit

from flask import Response, after_this_request, current_app, g, request

from robot_arena.core.settings import Settings
from robot_arena.web import api
from robot_arena.wire.api.people import Account, ArenaInfo, Role

_TOKEN, _VISIT = "token", "visit"
_VALID_TOKEN = re.compile(r"[ -~]{1,1000}")


def settings() -> Settings:
    found: Settings = current_app.extensions["settings"]
    return found


def arena() -> ArenaInfo:
    found: ArenaInfo = g.arena
    return found


def account() -> Account | None:
    found: Account | None = g.get("account")
    return found


def has_role(*roles: str) -> bool:
    who = account()
    return who is not None and any(role in who.roles for role in roles)


def is_confidential() -> bool:
    """Whether the reply needs a sign-in or takes a token, so that no browser may keep it."""
    return bool(g.get("token")) or request.blueprint == "sign_in"


def require_account() -> None:
    if account() is None:
        raise api.Refused(401, "sign in first")


def require_operator() -> None:
    require_account()
    if not has_role(Role.OPERATOR):
        raise api.Refused(403, "this page is for the arena's operators")


def read_token() -> None:
    token = request.cookies.get(_cookie_name(_TOKEN), "")
    if request.blueprint == "report" and request.authorization:  # from `arena experiment export`
        token = request.authorization.token or ""
    g.token = token if _VALID_TOKEN.fullmatch(token) else None


def load_account() -> None:
    """Fetch the visitor's account and the arena's facts. A revoked token signs the visitor out."""
    if g.token:
        try:
            g.account = api.get(Account, "/account")
        except api.Refused as refusal:
            if refusal.status not in (401, 403):
                raise
            sign_out()
    g.arena = api.get(ArenaInfo, "/arena")


def sign_in(token: str) -> None:
    if not _VALID_TOKEN.fullmatch(token):
        raise api.Refused(401, "unknown or revoked token")
    before, g.token = g.token, token
    try:
        api.get(Account, "/account")
    finally:
        g.token = before
    _set_cookie(_TOKEN, token, timedelta(days=settings().site_sign_in_days))


def sign_out() -> None:
    g.token = g.account = None
    _set_cookie(_TOKEN, "", timedelta(0))


def form_key() -> str:
    """The visitor's CSRF key, derived from their token or, before sign-in, a random cookie."""
    if not (key := g.token or g.get("visit") or request.cookies.get(_cookie_name(_VISIT))):
        key = g.visit = secrets.token_hex(16)
        _set_cookie(_VISIT, key, None)
    return hmac.new(key.encode(), b"robot-arena form", "sha256").hexdigest()


def check_form() -> None:
    if not hmac.compare_digest(request.form.get("csrf", "").encode(), form_key().encode()):
        raise api.Refused(
            403, "this form is out of date, came from another site, or was sent without cookies"
        )


def _cookie_name(kind: str) -> str:
    # Cookies ignore ports, and a demo often runs beside a real arena. The prefix stops a sibling
    # domain or a plain HTTP reply from planting one.
    port = urlsplit(request.host_url).port
    return f"{'__Host-' * request.is_secure}arena-{kind}{f'-{port}' if port else ''}"


def _set_cookie(kind: str, value: str, lifetime: timedelta | None) -> None:
    @after_this_request
    def add_cookie(reply: Response) -> Response:
        name, secure = _cookie_name(kind), request.is_secure
        reply.set_cookie(name, value, lifetime, secure=secure, httponly=True, samesite="Lax")
        return reply
