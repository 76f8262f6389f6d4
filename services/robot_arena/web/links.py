"""The site's addresses. Everything that shapes a page is in its URL."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urlencode

from flask import g, redirect, request, url_for
from werkzeug.wrappers import Response

from robot_arena.web import api, visitor
from robot_arena.wire.api.experiments import Experiment
from robot_arena.wire.platforms import DEFAULT_PLATFORM

STYLES = ("page.css", "tables.css", "forms.css", "charts.css", "parts.css", "experiments.css")

_WHOLE_NUMBER = re.compile(r"[1-9][0-9]{0,8}")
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


def whole_number(name: str) -> int | None:
    if (text := chosen(name).get(name)) and not _WHOLE_NUMBER.fullmatch(text):
        raise api.Refused(422, f"{name} must be a whole number, from 1")
    return int(text) if text else None


def paged(items: Sequence[Any], name: str, per_page: int) -> dict[str, Any]:
    """The part of a long list that the URL's parameter `name` asks for, shaped like a `Page`."""
    page = whole_number(name) or 1
    end = page * per_page
    return {"rows": items[end - per_page : end], "page": page, "has_more": end < len(items)}


def this_page() -> str:
    return g.get("page_path") or quote(request.path)


def query(**changes: Any) -> str:
    """This URL's query, with some parameters changed or, for None, removed."""
    values = {**request.args.to_dict(flat=False), "done": None, **changes}
    kept = {name: value for name, value in values.items() if value not in (None, "", [""])}
    return f"?{urlencode(kept, doseq=True)}" if kept else ""


def changed(**changes: Any) -> str:
    return this_page() + query(**changes)


def rounds(experiment: Experiment, **filters: Any) -> str | None:
    """The experiment's page with only these rounds. None in a report, or if it has no rounds."""
    if experiment.imported or "embedded_videos" in g:
        return None
    return f"{this_page()}?{urlencode(filters, doseq=True)}"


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
