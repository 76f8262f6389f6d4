"""The operator's lists, and the changes that move no board."""

from typing import Any

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue

from robot_arena.web import api, links, visitor
from robot_arena.web.pages.forms import shown_again
from robot_arena.wire.api.boards import FindingPage
from robot_arena.wire.api.integrity import FileStates, HeldSession, OperatorAction, ParkedEvent
from robot_arena.wire.api.people import Account, Credentials, Organization
from robot_arena.wire.api.policies import Policy, PolicyStatus
from robot_arena.wire.api.sessions import Correction
from robot_arena.wire.client import segment

_WAITING = (PolicyStatus.SUBMITTED, PolicyStatus.CHECKED, PolicyStatus.TRIALLED)

blueprint = Blueprint("operator", __name__, url_prefix="/operator")
blueprint.before_request(visitor.require_operator)


@blueprint.get("")
def policies() -> str:
    every = list(api.items(Policy, "/policies", hidden=True))
    return render_template(
        "operator/policies.html",
        waiting=[policy for policy in every if policy.status in _WAITING],
        others=[policy for policy in every if policy.status not in _WAITING],
        findings=api.get(FindingPage, "/findings"),
        held=api.page(HeldSession, "/holds"),
        corrections=api.page(Correction, "/corrections", state="held"),
        parked=api.page(ParkedEvent, "/parked-events"),
    )


@blueprint.get("/accounts")
def accounts(problem: api.Refused | None = None) -> str:
    return render_template(
        "operator/accounts.html",
        found=api.page(Account, "/accounts", page=links.page_number()),
        organizations=[each.name for each in api.items(Organization, "/organizations")],
        problem=problem,
    )


@blueprint.post("/accounts")
def create_account() -> ResponseReturnValue:
    body = {name: request.form.get(name, "") for name in ("email", "organization")} | _rights()
    try:
        made = api.send(Credentials, "POST", "/accounts", body)
    except api.Refused as refusal:
        return shown_again(refusal, "operator.accounts")
    # In this reply and not after a redirect, so that the secrets are stored nowhere.
    return render_template("operator/credentials.html", made=made), 201


@blueprint.post("/accounts/rights")
def change_account() -> ResponseReturnValue:
    api.send(Account, "PATCH", _account_path(), _rights() | {"etag": request.form.get("etag")})
    return links.see_other(url_for(".accounts", page=request.args.get("page"), done="changed"))


@blueprint.post("/accounts/credentials")
def reissue() -> ResponseReturnValue:
    # A reload sends the form again, and its old etag then protects the secret just copied.
    body = {"kinds": request.form.getlist("kind"), "etag": request.form.get("etag")}
    try:
        made = api.send(Credentials, "POST", f"{_account_path()}/credentials", body)
    except api.Refused as refusal:
        if refusal.status != 409:
            raise
        return render_template("operator/credentials.html", made=None, problem=refusal), 409
    return render_template("operator/credentials.html", made=made)


@blueprint.post("/accounts/revocation")
def revoke() -> ResponseReturnValue:
    """Revoke the credential that the form names, or else both."""
    kinds = request.form.getlist("kind")
    api.send(Account, "POST", f"{_account_path()}/revocation", {"kinds": kinds} if kinds else {})
    done = "revoked" if kinds else "account-revoked"
    return links.see_other(url_for(".accounts", page=request.args.get("page"), done=done))


@blueprint.get("/findings")
def findings() -> str:
    found = api.get(FindingPage, "/findings", page=links.page_number())
    return render_template("operator/findings.html", found=found)


@blueprint.get("/holds")
def holds() -> str:
    decision = request.args.get("decision") or "pending"
    found = api.page(HeldSession, "/holds", decision=decision, page=links.page_number())
    return render_template("operator/holds.html", found=found, decision=decision)


@blueprint.post("/take-downs/<session_id>")
def take_down(session_id: str) -> ResponseReturnValue:
    label, _, camera = request.form.get("files", "").partition("/")
    body = {
        "label": label or None,
        "camera": camera or None,
        "reason": request.form.get("reason", ""),
    }
    path, done = f"/sessions/{segment(session_id)}/take-down", "taken-down"
    if "restore" in request.form:
        path, done = f"{path}/restoration", "put-back"
    api.send(FileStates, "POST", path, body)
    return links.see_other(links.session(session_id, done=done))


@blueprint.get("/events")
def events() -> str:
    found = api.page(ParkedEvent, "/parked-events", page=links.page_number())
    return render_template("operator/events.html", found=found)


@blueprint.post("/events/<int:event_id>/retry")
def retry(event_id: int) -> ResponseReturnValue:
    api.send(ParkedEvent, "POST", f"/parked-events/{event_id}/retry", {})
    return links.see_other(url_for(".events", done="retried"))


@blueprint.get("/log")
def log() -> str:
    found = api.page(OperatorAction, "/operator-log", page=links.page_number())
    return render_template("operator/log.html", found=found)


def _account_path() -> str:
    # From the form, which keeps e-mail addresses out of URLs and so out of proxies' logs.
    return f"/accounts/{segment(request.form['email'])}"


def _rights() -> dict[str, Any]:
    return {"roles": request.form.getlist("roles"), "trained": "trained" in request.form}
