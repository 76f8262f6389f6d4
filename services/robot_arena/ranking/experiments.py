"""Analysing an experiment whenever its rounds change."""

from prometheus_client import Histogram

from robot_arena.core.database.tables.experiments import Analysis, Experiment
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.delivery import Delivery
from robot_arena.core.events.kinds import ExperimentChanged
from robot_arena.core.experiments import design_of, rollout_columns, rounds_of
from robot_arena.sheets.tables import TableError
from robot_arena.stats.comparing.engine import empty_result
from robot_arena.stats.comparing.schedule import State, analyse_columns, state_of

SECONDS = Histogram("arena_experiment_analysis_seconds", "Time to analyse an experiment.")

_REPEATED = ("rollouts", "answer", "best", "badge", "summary")


def on_experiment_changed(event: ExperimentChanged, delivery: Delivery) -> None:
    with delivery.runtime.database.read(steady=True) as db:
        experiment = db.get_one(Experiment, event.experiment_id)
        wanted = event.revision or experiment.revision
        if experiment.analysis and experiment.analysis.revision >= wanted:
            return
        with SECONDS.time():
            analysis = _analysis(db, experiment)
    analysis.experiment_id, analysis.revision = experiment.id, experiment.revision
    with delivery.effect() as db:
        lock(db, f"analysis {experiment.id}")
        # Another replica may have read later rounds and finished sooner.
        stored = db.get(Analysis, experiment.id)
        if stored is None or stored.revision < analysis.revision:
            db.merge(analysis)


def _analysis(db: Transaction, experiment: Experiment) -> Analysis:
    rounds, tasks = rounds_of(db, experiment), [task["instruction"] for task in experiment.tasks]
    try:
        if columns := rollout_columns(experiment, rounds):
            result = analyse_columns(columns, tasks)
        else:
            result = empty_result(design_of(experiment), experiment.stopped_at is not None)
    except TableError as error:
        if rounds:  # they are this arena's own, so the fault is too
            raise
        return Analysis(state=State.SPENT, rollouts=0, playing=[], summary=str(error), result={})
    state = State.DECIDED if result.answer else State.SPENT
    if not experiment.imported:  # it may go on
        state = state_of(design_of(experiment), rounds, result)
    return Analysis(
        state=state,
        playing=list(result.playing),
        policies_left=len(result.running),
        pick=result.pick and result.pick.policy,
        result=result.to_dict(),
        **{name: getattr(result, name) for name in _REPEATED},
    )
