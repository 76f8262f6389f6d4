"""Changes that move the board. The operator sees each one's dry run, and then confirms it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue
from itsdangerous import BadData, URLSafeSerializer

from robot_arena.web import api, links, visitor
from robot_arena.web.pages.forms import shown_again
from robot_arena.wire.api.integrity import HoldOutcome, Preview, Void, VoidOutcome
from robot_arena.wire.api.people import Organization
from robot_arena.wire.api.sessions import SessionDetail, SessionStatus
from robot_arena.wire.client import segment

_DECISIONS = {"accept": "accepted", "reject": "rejected"}

blueprint = Blueprint("review", __name__, url_prefix="/operator")
blueprint.before_request(visitor.require_operator)


class _Plan(NamedTuple):
    """A change and its dry run. It is kept, signed, in the preview's URL."""

    kind: str
    subject: Any
    dry_run_id: int
    etag: str


@blueprint.get("/voids")
def voids(problem: api.Refused | None = None) -> str:
    return render_template(
        "operator/voids.html",
        found=api.page(Void, "/voids", page=links.page_number()),
        organizations=[each.name for each in api.items(Organization, "/organizations")],
        problem=problem,
    )


@blueprint.post("/voids")  # so that a refused form is shown again at its own address
@blueprint.post("/dry-runs")
def start() -> ResponseReturnValue:
    kind = request.form["change"]
    try:
        return _start(kind, _scope(request.form) if kind == "void" else request.form["target"])
    except api.Refused as refusal:
        if kind != "void":
            raise
        return shown_again(refusal, "review.voids")


@blueprint.get("/dry-runs/<signed>")
def preview(signed: str, problem: api.Refused | None = None) -> str:
    plan = _read_plan(signed)
    held = plan.kind in _DECISIONS
    return render_template(
        "operator/dry_run.html",
        result=api.get_if_ready(Preview, f"/dry-runs/{plan.dry_run_id}"),
        kind=plan.kind,
        subject=plan.subject,
        held=api.get(SessionDetail, f"/sessions/{segment(plan.subject)}") if held else None,
        problem=problem,
    )


@blueprint.post("/dry-runs/<signed>")
def confirm(signed: str) -> ResponseReturnValue:
    plan = _read_plan(signed)
    if "again" in request.form:
        return _start(plan.kind, plan.subject)
    try:
        done = _apply(plan)
    except api.Refused as refusal:
        return shown_again(refusal, "review.preview", signed=signed)
    page = "operator.holds" if plan.kind in _DECISIONS else ".voids"
    return links.see_other(url_for(page, done=done))


def _start(kind: str, subject: Any) -> ResponseReturnValue:
    dry_run = api.send(Preview, "POST", "/dry-runs", {kind: subject})
    plan = _Plan(kind, subject, dry_run.id, dry_run.etag)
    return links.see_other(url_for(".preview", signed=_signer().dumps(plan)))


def _apply(plan: _Plan) -> str:
    """Make the change, and return the key of the notice in `wording.DONE` that describes it."""
    body = {"reason": request.form.get("reason", ""), "etag": plan.etag}
    if plan.kind in _DECISIONS:
        meant = request.form.get("preference") or None
        decision = body | {"decision": _DECISIONS[plan.kind], "preference": meant}
        held = api.send(HoldOutcome, "POST", f"/holds/{segment(plan.subject)}/decision", decision)
        return "accept-unmoved" if held.status == SessionStatus.VOIDED else plan.kind
    if plan.kind == "void":
        void = api.send(VoidOutcome, "POST", "/voids", plan.subject | body)
    else:
        void = api.send(VoidOutcome, "POST", f"/voids/{segment(plan.subject)}/restoration", body)
    return plan.kind if void.moved else f"{plan.kind}-unmoved"


def _scope(form: Mapping[str, str]) -> dict[str, str]:
    """The `VoidScope` that the form describes."""
    period = {name: form[name] for name in ("since", "until") if form.get(name)}
    return {form["scope"]: form["target"].strip(), **period}


def _signer() -> URLSafeSerializer:
    # Signed, so that nobody can send an operator one change with the dry run of another.
    return URLSafeSerializer(visitor.form_key(), salt="plan")


def _read_plan(signed: str) -> _Plan:
    try:
        return _Plan(*_signer().loads(signed))
    except BadData:
        raise api.Refused(404, "this dry run is not yours; start it again") from None
