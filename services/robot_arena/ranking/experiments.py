"""Analysing an experiment whenever its rounds change."""

from typing import Any

import numpy as np
from prometheus_client import Histogram

from robot_arena.core.database.tables.experiments import Analysis, Experiment
from robot_arena.core.database.transactions import lock
from robot_arena.core.events.delivery import Delivery
from robot_arena.core.events.kinds import ExperimentChanged
from robot_arena.core.experiments import design_of, rounds_of
from robot_arena.sheets.rollouts.table import Rollouts
from robot_arena.sheets.tables import TableError
from robot_arena.stats.comparing.design import Question, Round
from robot_arena.stats.comparing.engine import compare_rollouts
from robot_arena.stats.comparing.result import CompareResult
from robot_arena.stats.comparing.schedule import State, analyse, state_of

SECONDS = Histogram("arena_experiment_analysis_seconds", "Time to analyse an experiment.")


def on_experiment_changed(event: ExperimentChanged, delivery: Delivery) -> None:
    with delivery.runtime.database.read(steady=True) as db:
        experiment = db.get_one(Experiment, event.experiment_id)
        wanted = event.revision or experiment.revision
        if experiment.analysis and experiment.analysis.revision >= wanted:
            return
        sheet = experiment.sheet
        design = None if sheet else design_of(experiment)
        rounds = [] if sheet else rounds_of(db, experiment)
    with SECONDS.time():
        analysis = _of_sheet(experiment, sheet) if sheet else _of_rounds(experiment, design, rounds)
    analysis.experiment_id, analysis.revision = experiment.id, experiment.revision
    with delivery.effect() as db:
        lock(db, f"analysis {experiment.id}")
        # Another replica may have read later rounds and finished sooner.
        if (
            stored := db.get(Analysis, experiment.id)
        ) is None or stored.revision < analysis.revision:
            db.merge(analysis)


def _of_rounds(experiment: Experiment, design: Any, rounds: list[Round]) -> Analysis:
    result = analyse(design, rounds, stopped=experiment.stopped_at is not None)
    return _analysis(result, state_of(design, rounds, result))


def _of_sheet(experiment: Experiment, sheet: dict[str, Any]) -> Analysis:
    indices = ("policy", "task", "scene", "cycle", "cycle_rounds")
    columns: dict[str, Any] = {
        name: np.array(sheet[name], np.intp) for name in indices if sheet[name]
    }
    columns |= {name: tuple(sheet[name]) for name in ("policies", "tasks")}
    try:
        table = Rollouts(score=np.array(sheet["score"]), **columns)
        asked = {name: getattr(experiment, name) for name in ("baseline", "margin", "confidence")}
        result = compare_rollouts(table, Question(budget=sheet["budget"], **asked), stopped=True)
    except TableError as error:
        return Analysis(
            state=State.SPENT.value, rollouts=0, playing=[], summary=str(error), result={}
        )
    return _analysis(result, State.DECIDED if result.best else State.SPENT)


def _analysis(result: CompareResult, state: State) -> Analysis:
    return Analysis(
        state=state.value,
        rollouts=result.rollouts,
        playing=list(result.playing),
        answer=result.answer or (result.best and "yes"),
        best=result.best,
        pick=result.pick and result.pick.policy,
        badge=result.badge,
        summary=result.summary,
        result=result.to_dict(),
    )
