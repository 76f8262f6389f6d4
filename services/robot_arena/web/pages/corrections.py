"""Correcting a session, and deciding the corrections that are held."""

from typing import Any

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue

from robot_arena.web import api, links, visitor
from robot_arena.web.pages.forms import shown_again
from robot_arena.wire.api.sessions import ALL_LABELS, Correction
from robot_arena.wire.client import segment

blueprint = Blueprint("corrections", __name__)


@blueprint.post("/account/sessions/<session_id>/corrections")
def correct(session_id: str) -> ResponseReturnValue:
    visitor.require_account()
    try:
        path = f"/sessions/{segment(session_id)}/corrections"
        made = api.send(Correction, "POST", path, _correction())
    except api.Refused as refusal:
        return shown_again(refusal, "sessions.session", session_id=session_id)
    return links.see_other(links.session(session_id, done=f"correction-{made.state}"))


@blueprint.get("/operator/corrections")
def review() -> ResponseReturnValue:
    visitor.require_operator()
    state = request.args.get("state") or "held"
    found = api.page(Correction, "/corrections", state=state, page=links.page_number())
    return render_template("operator/corrections.html", found=found, state=state)


@blueprint.post("/operator/corrections/<int:correction_id>")
def decide(correction_id: int) -> ResponseReturnValue:
    visitor.require_operator()
    body = {name: request.form.get(name, "") for name in ("decision", "reason")}
    decided = api.send(Correction, "POST", f"/corrections/{correction_id}/decision", body)
    return links.see_other(url_for(".review", done=f"correction-{decided.state}"))


def _correction() -> dict[str, Any]:
    """The form's fields start empty, so a stale page cannot undo another's correction."""
    form, progress = request.form, {}
    for label in ALL_LABELS:
        if typed := form.get(f"progress_{label}", "").strip():
            try:
                progress[label] = round(float(typed) / 100, 10)
            except ValueError:
                progress[label] = -1
            if not 0 <= progress[label] <= 1:
                raise api.Refused(422, f"the progress of {label} must be from 0 to 100")
    preference = form.get("preference") or None
    return {"preference": preference, "progress": progress, "reason": form.get("reason", "")}
