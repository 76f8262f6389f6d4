"""Experiments, their rounds and their results."""

from functools import partial
from typing import Any

from flask import Response, request
from pydantic import model_validator
from sqlalchemy import select
from sqlalchemy.orm import joinedload

from robot_arena.broker.experiments import queries, round_queries
from robot_arena.broker.experiments.access import (
    managed_experiment,
    own_to,
    played_experiment,
    shown_experiment,
)
from robot_arena.broker.experiments.export import (
    MEDIA_TYPES,
    as_csv,
    as_parquet,
    result_as,
    rollout_table,
)
from robot_arena.broker.experiments.recovery import recover_round
from robot_arena.broker.experiments.rounds import next_round
from robot_arena.broker.experiments.starting import start_experiment
from robot_arena.broker.experiments.tallies import mark_changed
from robot_arena.broker.http.access import Access, caller, viewer
from robot_arena.broker.http.context import relay_url, runtime
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.openapi import file_of
from robot_arena.broker.http.routing import Reading, Steady, Writing, api_blueprint, paged, route
from robot_arena.broker.integrity.operator_log import record
from robot_arena.broker.integrity.voids import void_sessions
from robot_arena.broker.sessions.lifecycle import receipt_for
from robot_arena.broker.sessions.visibility import experiments_shown_to
from robot_arena.core.clock import now
from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.experiments import FINISHED, STANDING
from robot_arena.wire.api import experiments as api
from robot_arena.wire.api import rounds
from robot_arena.wire.api.base import Page
from robot_arena.wire.api.designs import NewExperiment
from robot_arena.wire.api.integrity import NewVoid
from robot_arena.wire.api.sessions import Receipt

blueprint = api_blueprint("Experiments")

_ONE = "/experiments/<experiment_id>"
_EXPORT = file_of(*MEDIA_TYPES.values())


class _RoundQuery(rounds.RoundQuery):
    @model_validator(mode="before")
    @classmethod
    def _every_condition(cls, query: dict[str, Any]) -> dict[str, Any]:
        """APIFlask passes only the first value of a parameter that is repeated."""
        return query | {"condition": request.args.getlist("condition")}


@route(blueprint, "GET", "/experiments", Access.PUBLIC)
def list_experiments(db: Reading, query: api.ExperimentQuery) -> Page[api.ExperimentSummary]:
    """The published experiments and your organization's, newest first."""
    rows = select(Experiment).where(~Experiment.discarded, experiments_shown_to(viewer()))
    if query.mine:
        rows = rows.where(own_to(caller()))
    if query.name:
        rows = rows.where(Experiment.name == query.name)
    if query.series:
        rows = rows.where(Experiment.series == query.series)
    rows = rows.options(joinedload(Experiment.organization), joinedload(Experiment.analysis))
    newest = rows.order_by(Experiment.id.desc())
    return paged(db, newest, query, partial(queries.summary_of, db))


@route(blueprint, "POST", "/experiments", Access.SUBMITTER, max_bytes=8 * 2**20)
def create_experiment(db: Writing, body: NewExperiment) -> api.Experiment:
    """Start an experiment. The same request again returns it, and a changed one is a conflict."""
    return _detail(db, start_experiment(db, runtime().settings, caller(), body))


@route(blueprint, "GET", _ONE, Access.PUBLIC)
def get_experiment(db: Steady, experiment_id: str, query: api.ExperimentView) -> api.Experiment:
    """An experiment, with its result so far."""
    experiment = shown_experiment(db, viewer(), experiment_id)
    return queries.detail_of(db, experiment, viewer(), query.task_page)


@route(blueprint, "GET", f"{_ONE}/summary", Access.PUBLIC)
def get_experiment_summary(db: Steady, experiment_id: str) -> api.ExperimentSummary:
    """Where an experiment stands. It is cheap to ask for again and again."""
    return queries.summary_of(db, shown_experiment(db, viewer(), experiment_id))


@route(blueprint, "POST", f"{_ONE}/rounds", Access.EVALUATOR)
def start_round(db: Writing, experiment_id: str, body: rounds.RoundRequest) -> rounds.NextRound:
    """Get your next round, which is then played like any session but has no preference.

    An unfinished round comes back with the same labels and new tickets. While the experiment
    is `waiting` or `paused`, ask again.
    """
    experiment = played_experiment(db, caller(), experiment_id)
    return next_round(db, runtime().settings, caller(), experiment, body, relay_url())


@route(blueprint, "POST", f"{_ONE}/rounds/recover", Access.EVALUATOR)
def recover(db: Writing, experiment_id: str, body: rounds.Recovery) -> Receipt:
    """Bring back a round that a restored backup lacks. Then send its results again."""
    experiment = played_experiment(db, caller(), experiment_id)
    return receipt_for(db, recover_round(db, caller(), experiment, body))


@route(blueprint, "POST", f"{_ONE}/pause", Access.EVALUATOR)
def pause_experiment(db: Writing, experiment_id: str, body: rounds.Pause) -> api.Standing:
    """Say that your station is taking a break. It lasts until any station goes on."""
    experiment = played_experiment(db, caller(), experiment_id)
    experiment.active_at, experiment.paused_for = now(), "station"
    if not queries.is_current(experiment):
        # An analysis that was put off would outlast an arena that stops with its station.
        mark_changed(db, experiment.id)
    return queries.standing_of(experiment)


@route(blueprint, "GET", f"{_ONE}/rounds", Access.PUBLIC)
def list_rounds(db: Reading, experiment_id: str, query: _RoundQuery) -> Page[rounds.Round]:
    """The finished rounds, with their videos."""
    experiment = shown_experiment(db, viewer(), experiment_id)
    rows = round_queries.finished_rounds(experiment, query)
    present = partial(round_queries.round_of, db, experiment)
    return paged(db, rows, query, present)


@route(blueprint, "POST", f"{_ONE}/rounds/<id:number>/void", Access.ACCOUNT)
def void_round(
    db: Writing, experiment_id: str, number: int, body: rounds.RoundVoid
) -> api.Experiment:
    """Leave a finished round out. The experiment lists it, and an operator can restore it."""
    experiment = managed_experiment(db, caller(), experiment_id)
    own = Round.experiment_id == experiment.id, Round.number == number, STANDING
    finished = select(Session.public_id).join(Round).where(*own, Session.status.in_(FINISHED))
    if (session_id := db.scalar(finished)) is None:
        raise Refusal(404, f"it has no finished round {number}")
    void = void_sessions(db, NewVoid(session_id=session_id, reason=body.reason), caller().id)
    record(db, caller(), "void", f"void {void.id}: {session_id}", body.reason)
    return _detail(db, experiment)


@route(blueprint, "POST", f"{_ONE}/stop", Access.ACCOUNT)
def stop_experiment(db: Writing, experiment_id: str, body: api.Stop) -> api.Experiment:
    """End it for good. Its result stays valid, and a round under way may still finish."""
    experiment = managed_experiment(db, caller(), experiment_id)
    lock(db, f"experiment {experiment.id}")
    db.refresh(experiment)
    if not experiment.stopped_at and queries.standing_of(experiment).state not in api.ENDED:
        experiment.stopped_at, experiment.stop_reason = now(), body.reason
        mark_changed(db, experiment.id)
        record(db, caller(), "experiment.stop", experiment_id, body.reason or "")
    return _detail(db, experiment)


@route(blueprint, "PUT", f"{_ONE}/publication", Access.ACCOUNT)
def publish_experiment(db: Writing, experiment_id: str, body: api.Publication) -> api.Experiment:
    """Show it, with its rounds and videos, to everyone who can read this arena, or no longer."""
    experiment = managed_experiment(db, caller(), experiment_id)
    experiment.published = body.published
    action = "experiment.publish" if body.published else "experiment.unpublish"
    record(db, caller(), action, experiment_id)
    return _detail(db, experiment)


@route(blueprint, "GET", f"{_ONE}/export", Access.PUBLIC, responses=_EXPORT)
def export_experiment(db: Steady, experiment_id: str, query: api.ExportQuery) -> Response:
    """Its rollouts, from which `arena compare` gives the same result; or that result."""
    experiment, kind = shown_experiment(db, viewer(), experiment_id), query.format
    if kind in ("csv", "parquet"):
        content = (as_csv if kind == "csv" else as_parquet)(*rollout_table(db, experiment))
    elif kind == "json":
        content = queries.detail_of(db, experiment, viewer()).model_dump_json(indent=2).encode()
    else:
        content = result_as(kind, experiment)
    attachment = {"Content-Disposition": f"attachment; filename={experiment.public_id}.{kind}"}
    return Response(content, mimetype=MEDIA_TYPES[kind], headers=attachment)


def _detail(db: Transaction, experiment: Experiment) -> api.Experiment:
    db.flush()
    db.expire(experiment)
    return queries.detail_of(db, experiment, viewer())
