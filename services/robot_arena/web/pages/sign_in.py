"""Signing in with an account's token, and out again."""

import time

from flask import Blueprint, current_app, render_template, request, url_for
from flask.typing import ResponseReturnValue
from limits import RateLimitItemPerMinute
from limits.strategies import RateLimiter

from robot_arena.web import api, links, visitor

_CAUSES = {
    401: "That token is unknown or has been revoked. Paste it again, or ask for a new one.",
    403: "That is an access code, which works only at the robot. Use the token that came with it.",
}

blueprint = Blueprint("sign_in", __name__)


@blueprint.get("/sign-in")
def form() -> str:
    return render_template("sign_in.html", problem=None)


@blueprint.post("/sign-in")
def sign_in() -> ResponseReturnValue:
    limiter: RateLimiter = current_app.extensions["limiter"]
    limit = RateLimitItemPerMinute(visitor.settings().site_sign_in_attempts)
    address = request.remote_addr or ""
    # Before the token is looked at, or a lucky guess would still get through.
    if not limiter.test(limit, address):
        wait = int(limiter.get_window_stats(limit, address).reset_time - time.time()) + 1
        problem = f"Too many wrong tokens came from your address. Try again in {wait} seconds."
        return render_template("sign_in.html", problem=problem), 429, {"Retry-After": str(wait)}
    try:
        visitor.sign_in(request.form.get("token", "").strip())
    except api.Refused as refusal:
        if refusal.status not in _CAUSES:
            raise
        limiter.hit(limit, address)
        return render_template("sign_in.html", problem=_CAUSES[refusal.status]), 403
    home = url_for("boards.ranking" if visitor.arena().private else "account.overview")
    return links.see_other(links.on_this_site(request.args.get("next"), home))


@blueprint.post("/sign-out")
def sign_out() -> ResponseReturnValue:
    # Another site's form arrives without the cookie, and must not clear it.
    if not visitor.account():
        return links.see_other(url_for("boards.ranking"))
    visitor.sign_out()
    reply = links.see_other(url_for("boards.ranking"))
    if request.is_secure:
        reply.headers["Clear-Site-Data"] = '"cache"'
    return reply
