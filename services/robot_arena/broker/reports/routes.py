"""Policy reports, experiments' behaviour tables and scene labels."""

from robot_arena.broker.experiments.access import shown_experiment
from robot_arena.broker.http.access import Access, viewer
from robot_arena.broker.http.routing import Reading, Steady, api_blueprint, route
from robot_arena.broker.reports import queries
from robot_arena.wire.api.reports import ExperimentBehaviours, Report, SceneLabel

blueprint = api_blueprint("Reports")


@route(blueprint, "GET", "/policies/<name:name>/report", Access.PUBLIC)
def get_report(db: Reading, name: str) -> Report:
    """A policy's record, and claims about it with the sessions that they rest on."""
    return queries.report_of(db, name)


@route(blueprint, "GET", "/experiments/<experiment_id>/behaviours", Access.PUBLIC)
def get_experiment_behaviours(db: Steady, experiment_id: str) -> ExperimentBehaviours:
    """How often an experiment's notes mention each behaviour of each policy. Model-labelled."""
    return queries.behaviours_of(db, shown_experiment(db, viewer(), experiment_id))


@route(blueprint, "GET", "/sessions/<session_id>/label", Access.PUBLIC)
def get_scene_label(db: Reading, session_id: str) -> SceneLabel:
    """A session's task category, and what a model made of its scene."""
    return queries.label_of(db, session_id, viewer())
