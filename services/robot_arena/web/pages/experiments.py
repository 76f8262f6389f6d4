"""Experiments: their list, each one's result and rounds, and series of them."""

import hashlib
from typing import Any

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue

from robot_arena.web import api, links
from robot_arena.web.pages.forms import shown_again
from robot_arena.wire.api.experiments import TASKS_A_PAGE, Experiment, ExperimentSummary
from robot_arena.wire.api.reports import ExperimentBehaviours
from robot_arena.wire.api.rounds import Round
from robot_arena.wire.api.series import Series
from robot_arena.wire.client import segment

ROUNDS_PER_PAGE, VIDEOS_PER_PAGE = 6, 30

blueprint = Blueprint("experiments", __name__)


@blueprint.get("/experiments")
def index() -> str:
    found = api.page(ExperimentSummary, "/experiments", page=links.page_number())
    return render_template("experiments/index.html", found=found)


@blueprint.get("/series/<path:name>")
def series(name: str) -> str:
    found = api.get(Series, f"/series/{segment(name)}", **links.chosen("organization"))
    return render_template("experiments/series.html", series=found)


@blueprint.get("/experiments/<experiment_id>")
def experiment(experiment_id: str, problem: api.Refused | None = None) -> ResponseReturnValue:
    path = experiment_path(experiment_id)
    # An open page asks every few seconds, and mostly nothing has changed.
    summary = api.get(ExperimentSummary, f"{path}/summary")
    revision = hashlib.sha256(summary.model_dump_json().encode()).hexdigest()[:16]
    if request.headers.get("X-Revision") == revision:
        return "", 204
    # A link names a task by its number, since an instruction can be too long for an address.
    task = links.whole_number("task")
    task_page = (task - 1) // TASKS_A_PAGE + 1 if task else links.whole_number("tasks") or 1
    found = api.get(Experiment, path, task_page=task_page)
    tasks = dict(enumerate(found.tasks, (task_page - 1) * TASKS_A_PAGE + 1))
    if task and task not in tasks:
        raise api.Refused(404, f"this experiment has no task {task}")
    filters: dict[str, Any] = links.chosen("policy", "outcome", "failure")
    if conditions := list(filter(None, request.args.getlist("condition"))):
        filters["condition"] = conditions
    order = links.chosen("order").get("order") or ("difference" if found.ended_at else "newest")
    rounds = api.page(
        Round,
        f"{path}/rounds",
        order=order,
        task=task and tasks[task].instruction,
        page=links.page_number(),
        per_page=min(max(VIDEOS_PER_PAGE // len(found.policies), 1), ROUNDS_PER_PAGE),
        **filters,
    )
    return render_template(
        "experiments/experiment.html",
        experiment=found,
        revision=revision,
        tasks=tasks,
        task_page={"page": task_page, "has_more": task_page * TASKS_A_PAGE < found.task_count},
        rounds=rounds,
        filters=filters | links.chosen("task"),
        order=order,
        behaviours=api.get(ExperimentBehaviours, f"{path}/behaviours").policies,
        problem=problem,
    )


@blueprint.post("/experiments/<experiment_id>/stop")
def stop(experiment_id: str) -> ResponseReturnValue:
    return _act(experiment_id, "POST", "stop", {"reason": request.form.get("reason") or None})


@blueprint.post("/experiments/<experiment_id>/publication")
def publish(experiment_id: str) -> ResponseReturnValue:
    body = {"published": request.form.get("published") == "yes"}
    return _act(experiment_id, "PUT", "publication", body)


@blueprint.post("/experiments/<experiment_id>/rounds/<int:number>/void")
def void(experiment_id: str, number: int) -> ResponseReturnValue:
    body = {"reason": request.form.get("reason", "")}
    return _act(experiment_id, "POST", f"rounds/{number}/void", body)


def experiment_path(experiment_id: str) -> str:
    return f"/experiments/{segment(experiment_id)}"


def _act(experiment_id: str, method: str, action: str, body: dict[str, Any]) -> ResponseReturnValue:
    try:
        api.send(Experiment, method, f"{experiment_path(experiment_id)}/{action}", body)
    except api.Refused as refusal:
        return shown_again(refusal, "experiments.experiment", experiment_id=experiment_id)
    return links.see_other(url_for(".experiment", experiment_id=experiment_id) + links.query())
