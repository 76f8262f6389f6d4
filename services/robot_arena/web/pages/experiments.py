"""Experiments: their list, and each one's result and rounds."""

from typing import Any

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue

from robot_arena.web import api, links
from robot_arena.web.pages.forms import shown_again
from robot_arena.web.pages.sessions import video_to_show
from robot_arena.wire.api.experiments import Experiment, ExperimentPage, RoundPage
from robot_arena.wire.api.reports import ExperimentBehaviours
from robot_arena.wire.client import segment

ROUNDS_PER_PAGE = 6

blueprint = Blueprint("experiments", __name__)


@blueprint.get("/experiments")
def index() -> str:
    found = api.get(ExperimentPage, "/experiments", page=links.page_number())
    return render_template("experiments/index.html", found=found)


@blueprint.get("/experiments/<experiment_id>")
def experiment(experiment_id: str, problem: api.Refused | None = None) -> str:
    path, chosen = _path(experiment_id), links.chosen("order", "camera")
    found, order = api.get(Experiment, path), chosen.get("order", "difference")
    page = {"page": links.page_number(), "per_page": ROUNDS_PER_PAGE}
    rounds = api.get(RoundPage, f"{path}/rounds", order=order, **page)
    episodes = [episode for each in rounds.items for episode in each.episodes]
    return render_template(
        "experiments/experiment.html",
        experiment=found,
        result=found.result if found.result and found.result["policies"] else None,
        rounds=rounds,
        behaviours=api.get(ExperimentBehaviours, f"{path}/behaviours").policies,
        order=order,
        camera=chosen.get("camera"),
        cameras=sorted({video.camera for episode in episodes for video in episode.videos}),
        video_to_show=video_to_show,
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


def _act(experiment_id: str, method: str, action: str, body: dict[str, Any]) -> ResponseReturnValue:
    try:
        api.send(Experiment, method, f"{_path(experiment_id)}/{action}", body)
    except api.Refused as refusal:
        return shown_again(refusal, "experiments.experiment", experiment_id=experiment_id)
    return links.see_other(url_for(".experiment", experiment_id=experiment_id))


def _path(experiment_id: str) -> str:
    return f"/experiments/{segment(experiment_id)}"
