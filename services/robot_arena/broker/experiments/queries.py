"""Experiments, as the API describes them."""

from collections import defaultdict
from datetime import timedelta
from typing import Any

from natsort import natsorted
from sqlalchemy import bindparam, func, select

from robot_arena.broker.experiments.access import is_insider, may_manage
from robot_arena.broker.experiments.changes import changes_of
from robot_arena.broker.experiments.provenance import provenance_of
from robot_arena.broker.experiments.servers import server_state, servers_of
from robot_arena.broker.http.access import Caller, reads_every_experiment
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.etags import etag_of
from robot_arena.broker.sessions.visibility import without_emails
from robot_arena.core.clock import now
from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.experiments import UNFINISHED
from robot_arena.wire.api import experiments as api
from robot_arena.wire.api.experiments import ExperimentState

IDLE_AFTER = timedelta(minutes=10)

_LAST_PLAYED = (
    select(func.max(Session.active_at))
    .join(Round)
    .where(UNFINISHED, Round.experiment_id == bindparam("experiment"))
)


def is_current(experiment: Experiment) -> bool:
    return experiment.analysis is not None and experiment.analysis.revision >= experiment.revision


def standing_of(experiment: Experiment) -> api.Standing:
    """An experiment has ended only once its result says so for all that has happened."""
    analysis = experiment.analysis
    state = ExperimentState(analysis.state) if analysis else ExperimentState.RUNNING
    if experiment.imported and not analysis:
        state = ExperimentState.WAITING
    if experiment.stopped_at and state is not ExperimentState.DECIDED:
        state = ExperimentState.STOPPED
    if state in api.ENDED and not is_current(experiment):
        state = ExperimentState.WAITING
    return api.Standing(
        state=state,
        rollouts=analysis.rollouts if analysis else 0,
        budget=experiment.budget,
        policies_left=(analysis and analysis.policies_left) or len(experiment.policies),
    )


def summary_of(db: Transaction, experiment: Experiment) -> api.ExperimentSummary:
    copied = (
        "name", "platform", "policies", "published", "imported", "series", "manual", "blind",
        "goal", "baseline", "created_at", "last_round_at",
    )  # fmt: skip
    analysed = ("answer", "best", "pick", "badge", "summary")
    summary = api.ExperimentSummary(
        experiment_id=experiment.public_id,
        organization=experiment.organization.name,
        **dict(standing_of(experiment)),
        **{name: getattr(experiment, name) for name in copied},
        **{name: getattr(experiment.analysis, name, None) for name in analysed},
    )
    ended = summary.state in api.ENDED
    played_at = None if ended else db.scalar(_LAST_PLAYED, {"experiment": experiment.id})
    heard_at = max(filter(None, (played_at, experiment.last_round_at, experiment.active_at)))
    summary.round_open = played_at is not None
    if ended:
        summary.ended_at = experiment.stopped_at or summary.last_round_at or summary.created_at
    elif experiment.paused_for and heard_at == experiment.active_at and not experiment.stopped_at:
        summary.state = ExperimentState.PAUSED
        summary.paused_for = "server" if experiment.paused_for == "server" else "station"
    else:
        begun = played_at or experiment.last_round_at
        summary.idle = not (experiment.imported or (begun and now() - heard_at < IDLE_AFTER))
    summary.revision = etag_of(summary.model_dump(), experiment.revision, is_current(experiment))
    return summary


def detail_of(
    db: Transaction, experiment: Experiment, who: Caller | None, task_page: int | None = None
) -> api.Experiment:
    summary, servers = summary_of(db, experiment), None
    manageable = may_manage(who, experiment)
    # While a round is open, a server's state could show which label it has.
    if manageable and not db.scalar(_LAST_PLAYED, {"experiment": experiment.id}):
        servers = (
            [] if experiment.manual else [*map(server_state, servers_of(db, experiment.entries))]
        )
    analysis = experiment.analysis
    tasks, result = experiment.tasks, (analysis and analysis.result) or None
    if task_page:
        tasks = tasks[(task_page - 1) * api.TASKS_A_PAGE :][: api.TASKS_A_PAGE]
        result = result and _of_tasks(result, {task["instruction"] for task in tasks})
    is_open = experiment.published or reads_every_experiment()
    copied = ("failures", "max_seconds", "margin", "threshold", "confidence")
    return api.Experiment(
        tasks=tasks,
        task_count=len(experiment.tasks),
        conditions=conditions_of(experiment),
        result=result,
        current=bool(analysis and analysis.revision >= experiment.awaited_revision),
        stop_reason=experiment.stop_reason and without_emails(experiment.stop_reason),
        changes=changes_of(db, experiment, manageable),
        provenance=provenance_of(db, experiment, is_insider(who, experiment)),
        needs_sign_in=runtime().settings.private or not is_open,
        manageable=manageable,
        servers=servers,
        **dict(summary),
        **{name: getattr(experiment, name) for name in copied},
    )


def conditions_of(experiment: Experiment) -> dict[str, list[str]]:
    """Each condition's values, as people count."""
    values = defaultdict(set)
    for task in experiment.tasks:
        for scene in task.get("scenes", ()):
            for name, value in scene.items():
                values[name].add(value)
    return {name: natsorted(each) for name, each in values.items()}


def _of_tasks(result: dict[str, Any], shown: set[str]) -> dict[str, Any]:
    # An imported sheet may have one task with no name.
    return result | {
        "tasks": [row for row in result["tasks"] if row["task"] in shown or not row["task"]]
    }
