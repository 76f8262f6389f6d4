"""The site's addresses. Everything that shapes a page is in its URL."""

import re
from typing import Any
from urllib.parse import quote, urlencode

from flask import g, redirect, request, url_for
from werkzeug.wrappers import Response

from robot_arena.web import api, visitor
from robot_arena.wire.platforms import DEFAULT_PLATFORM

# Browsers read `//host` and `/\host` as other sites, and drop white space before they look.
_ON_THIS_SITE = re.compile(r"/(?![/\\])[!-~]*")


def chosen(*names: str) -> dict[str, str]:
    """The values of these URL parameters, without the blank ones."""
    return {name: value for name in names if (value := request.args.get(name, "").strip())}


def platform() -> str:
    """The platform that the URL names, or the arena's default."""
    known = visitor.arena().platforms
    default = known[0] if known and DEFAULT_PLATFORM not in known else DEFAULT_PLATFORM
    return chosen("platform").get("platform", default).upper()


def page_number(name: str = "page") -> str:
    return request.args.get(name) or "1"


def changed(**changes: Any) -> str:
    """This page's URL, with some parameters changed or, for None, removed."""
    values = {**request.args.to_dict(), "done": None, **changes}
    query = urlencode({name: value for name, value in values.items() if value not in (None, "")})
    return str(g.get("page_path") or quote(request.path)) + (f"?{query}" if query else "")


def policy(name: str) -> str:
    return url_for("policies.policy", name=name)


def session(session_id: str, **query: Any) -> str:
    return url_for("sessions.session", session_id=session_id, **query)


def passed_through(api_url: str) -> str:
    """The site's URL for a file of the API, which takes the visitor's cookie."""
    return api_url.removeprefix(api.PREFIX)


def sign_in() -> str:
    """The URL of the sign-in form, which then returns to this page."""
    returning = request.method == "GET" and request.blueprint != "sign_in" and changed() != "/"
    return url_for("sign_in.form", next=changed() if returning else None)


def on_this_site(url: str | None, default: str) -> str:
    """`url` if it is a path on this site, and otherwise `default`."""
    return url if url and _ON_THIS_SITE.fullmatch(url) else default


def see_other(url: str) -> Response:
    return redirect(url, 303)
