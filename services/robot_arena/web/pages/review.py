"""Changes that move the board. The operator sees each one's dry run, and then confirms it."""

from collections.abc import Mapping
from typing import Any

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue
from itsdangerous import BadData, URLSafeSerializer

from robot_arena.web import api, links, visitor
from robot_arena.wire.api.boards import DryRunResult
from robot_arena.wire.api.integrity import HeldSession, Void, VoidPage
from robot_arena.wire.api.people import OrganizationPage
from robot_arena.wire.api.sessions import SessionDetail
from robot_arena.wire.client import segment

_DECISIONS = {"accept": "accepted", "reject": "rejected"}

blueprint = Blueprint("review", __name__, url_prefix="/operator")
blueprint.before_request(visitor.require_operator)


@blueprint.get("/voids")
def voids(problem: api.Refused | None = None) -> str:
    return render_template(
        "operator/voids.html",
        found=api.get(VoidPage, "/voids", page=links.page_number()),
        organizations=[each.name for each in api.items(OrganizationPage, "/organizations")],
        problem=problem,
    )


@blueprint.post("/voids")  # so that a refused form is shown again at its own address
@blueprint.post("/dry-runs")
def start() -> ResponseReturnValue:
    kind = request.form["change"]
    subject = _scope(request.form) if kind == "void" else request.form["target"]
    try:
        dry_run = api.send(DryRunResult, "POST", "/dry-runs", {kind: subject})
    except api.Refused as refusal:
        if kind != "void" or not refusal.about_input:
            raise
        return voids(refusal), refusal.status
    return links.see_other(url_for(".preview", plan=_plans().dumps([dry_run.id, kind, subject])))


@blueprint.get("/dry-runs/<plan>")
def preview(plan: str, problem: api.Refused | None = None) -> str:
    dry_run_id, kind, subject = _opened(plan)
    return render_template(
        "operator/dry_run.html",
        result=api.get_if_ready(DryRunResult, f"/dry-runs/{dry_run_id}"),
        kind=kind,
        subject=subject,
        held=api.get(SessionDetail, f"/sessions/{segment(subject)}")
        if kind in _DECISIONS
        else None,
        problem=problem,
    )


@blueprint.post("/dry-runs/<plan>")
def confirm(plan: str) -> ResponseReturnValue:
    _, kind, subject = _opened(plan)
    body = {"reason": request.form.get("reason", "")}
    try:
        if kind == "void":
            api.send(Void, "POST", "/voids", subject | body)
        elif kind == "restore":
            api.send(Void, "POST", f"/voids/{segment(subject)}/restoration", body)
        else:
            meant = request.form.get("preference") or None
            decision = body | {"decision": _DECISIONS[kind], "preference": meant}
            api.send(HeldSession, "POST", f"/holds/{segment(subject)}/decision", decision)
    except api.Refused as refusal:
        if not refusal.about_input:
            raise
        return preview(plan, refusal), refusal.status
    return links.see_other(url_for("operator.holds" if kind in _DECISIONS else ".voids", done=kind))


def _scope(form: Mapping[str, str]) -> dict[str, str]:
    period = {name: form[name] for name in ("since", "until") if form.get(name)}
    return {form["scope"]: form["target"].strip(), **period}


def _plans() -> URLSafeSerializer:
    """Signed, so that nobody can send an operator one change with the dry run of another."""
    return URLSafeSerializer(visitor.form_key(), salt="dry run")


def _opened(plan: str) -> Any:
    try:
        return _plans().loads(plan)
    except BadData:
        raise api.Refused(404, "this dry run is not yours; start it again") from None
