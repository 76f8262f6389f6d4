"""One's own credit, sessions and policies."""

from typing import Any

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue

from robot_arena.web import api, links, visitor
from robot_arena.web.pages import openpi_form
from robot_arena.web.pages.forms import shown_again
from robot_arena.web.pages.policies import named_policy, policy_path
from robot_arena.wire.api.credits import CreditEntry, Credits
from robot_arena.wire.api.platforms import StoredPlatform
from robot_arena.wire.api.policies import Failure, Policy, Reliability, ServerDetails
from robot_arena.wire.api.sessions import SessionSummary

PER_PAGE = 20

blueprint = Blueprint("account", __name__, url_prefix="/account")
blueprint.before_request(visitor.require_account)


@blueprint.get("")
def overview() -> str:
    return render_template(
        "account/credits.html",
        credits=api.get(Credits, "/credits"),
        entries=api.page(CreditEntry, "/credits/entries", **_page()),
    )


@blueprint.get("/sessions")
def sessions() -> str:
    found = api.page(SessionSummary, "/sessions", mine=True, status="any", **_page())
    return render_template("account/sessions.html", found=found)


@blueprint.get("/policies")
def policies() -> str:
    found = api.page(Policy, "/policies", mine=True, **_page())
    return render_template("account/policies.html", found=found)


@blueprint.get("/submit")
def submission(problem: api.Refused | None = None) -> str:
    platforms = [each.name for each in api.items(StoredPlatform, "/platforms") if each.description]
    return render_template("account/submit.html", platforms=platforms, problem=problem)


@blueprint.post("/submit")
def submit() -> ResponseReturnValue:
    body = _filled("name", "url", "platform", "owner") | _policy_fields()
    if config := openpi_form.from_fields(request.form):
        body["openpi_config"] = config
    try:
        made = api.send(Policy, "POST", "/policies", body)
    except api.Refused as refusal:
        return shown_again(refusal, "account.submission")
    return links.see_other(url_for(".policy", name=made.name, done="submitted"))


@blueprint.get("/policies/<path:name>")
def policy(name: str, problem: api.Refused | None = None) -> str:
    (found, server), path = _own_policy(name), policy_path(name)
    stored = dict(found, url=server.url) | openpi_form.to_fields(server.openpi_config)
    # What was typed is kept after an error, unless someone else has changed the settings since.
    outdated = request.form.get("etag", server.etag) != server.etag
    return render_template(
        "account/policy.html",
        policy=found,
        values=request.form if problem and "url" in request.form and not outdated else stored,
        reliability=api.get(Reliability, f"{path}/reliability"),
        failures=api.page(Failure, f"{path}/failures", **_page()),
        problem=problem,
    )


@blueprint.post("/policies/<path:name>")
def change_policy(name: str) -> ResponseReturnValue:
    found, server = _own_policy(name)
    change = _policy_fields() | _filled("etag", "same_weights")
    if version := request.form.get("next_version", "").strip():
        change["version"] = version
    if found.open_source is None and not change["open_source"]:
        del change["open_source"]  # an empty box does not say that it is closed
    # Sending these takes the policy out of the pool for a check, even if they are the same.
    stored = openpi_form.to_fields(server.openpi_config)
    typed = {field: request.form.get(field, text).strip() for field, text in stored.items()}
    if typed != stored:
        change["openpi_config"] = openpi_form.from_fields(typed)
    if request.form.get("url", "").strip() not in ("", server.url):
        change |= _filled("url")
    if "no_authorization" in request.form:
        change["authorization"] = None
    return _save(name, "PATCH", "", change, "changed")


@blueprint.post("/release/<path:name>")
def release(name: str) -> ResponseReturnValue:
    typed = _filled("new_version", "new_url")
    body = {field.removeprefix("new_"): value for field, value in typed.items()}
    return _save(name, "POST", "/versions", body, "released")


@blueprint.post("/rename/<path:name>")
def rename(name: str) -> ResponseReturnValue:
    body = {"name": request.form.get("new_name", "")} | _filled("reason")
    return _save(name, "POST", "/rename", body, "renamed")


@blueprint.post("/<any(approve, pause, resume, retire, recheck, hide, unhide):action>/<path:name>")
def act(action: str, name: str) -> ResponseReturnValue:
    acted = api.send(Policy, "POST", f"{policy_path(name)}/{action}", _filled("reason", "etag"))
    if action in ("approve", "resume") and acted.hidden:
        action = "still-hidden"
    elif action in ("approve", "resume") and acted.server and acted.server.weights:
        action = f"weights-{acted.server.weights}"
    if "from_list" in request.form:
        return links.see_other(url_for("operator.policies", done=action))
    return links.see_other(url_for(".policy", name=name, done=action))


def _save(
    name: str, method: str, ending: str, body: dict[str, Any], done: str
) -> ResponseReturnValue:
    """Send a form of the policy's page, and show the page again."""
    try:
        saved = api.send(Policy, method, policy_path(name) + ending, body)
    except api.Refused as refusal:
        return shown_again(refusal, "account.policy", name=name)
    return links.see_other(url_for(".policy", name=saved.name, done=done))


def _page() -> dict[str, Any]:
    return {"page": links.page_number(), "per_page": PER_PAGE}


def _own_policy(name: str) -> tuple[Policy, ServerDetails]:
    found = named_policy(name)
    if found.server is None:
        raise api.Refused(403, "only the policy's owner or an operator may see this")
    return found, found.server


def _filled(*names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := request.form.get(name, "").strip())}


def _policy_fields() -> dict[str, Any]:
    """The values of the fields that the forms for submitting and changing a policy share."""
    form = request.form
    fields = _filled("authorization")
    fields |= {"description": form.get("description", ""), "open_source": "open_source" in form}
    if visitor.has_role("operator"):
        fields["baseline"] = "baseline" in form
    return fields
