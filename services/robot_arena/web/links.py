"""The site's addresses. Everything that shapes a page is in its URL."""

import re
from typing import Any
from urllib.parse import quote, urlencode

from flask import redirect, request, url_for
from werkzeug.wrappers import Response

from robot_arena.web import api, visitor
from robot_arena.wire.api.policies import DEFAULT_PLATFORM

# Browsers read `//host` and `/\host` as other sites, and drop white space before they look.
_ON_THIS_SITE = re.compile(r"/(?![/\\])[!-~]*")


def chosen(*names: str) -> dict[str, str]:
    """These parameters of the URL, where filled in. Any others are ignored."""
    return {name: value for name in names if (value := request.args.get(name, "").strip())}


def platform() -> str:
    known = visitor.arena().platforms
    default = known[0] if known and DEFAULT_PLATFORM not in known else DEFAULT_PLATFORM
    return chosen("platform").get("platform", default).upper()


def page_number(name: str = "page") -> str:
    return request.args.get(name) or "1"


def changed(**changes: Any) -> str:
    """This page, with some parameters changed or, for None, removed."""
    values = {**request.args.to_dict(), "done": None, **changes}
    query = urlencode({name: value for name, value in values.items() if value not in (None, "")})
    return quote(request.path) + (f"?{query}" if query else "")


def policy(name: str) -> str:
    return url_for("policies.policy", name=name)


def session(session_id: str, **query: Any) -> str:
    return url_for("sessions.session", session_id=session_id, **query)


def passed_through(api_url: str) -> str:
    """Where the site serves a file of the API, with the visitor's sign-in."""
    return api_url.removeprefix(api.PREFIX)


def sign_in() -> str:
    returning = request.method == "GET" and request.blueprint != "sign_in" and changed() != "/"
    return url_for("sign_in.form", next=changed() if returning else None)


def on_this_site(url: str | None, default: str) -> str:
    return url if url and _ON_THIS_SITE.fullmatch(url) else default


def see_other(url: str) -> Response:
    return redirect(url, 303)
