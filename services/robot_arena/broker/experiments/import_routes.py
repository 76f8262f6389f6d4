"""A lab's past sheet of rollouts, kept as a finished experiment."""

from typing import Any

from robot_arena.broker.experiments.queries import detail_of
from robot_arena.broker.experiments.starting import add_experiment, namesake, owning_organization
from robot_arena.broker.http.access import Access, caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.routing import Writing, api_blueprint, route
from robot_arena.core.database.tables import experiments as tables
from robot_arena.core.experiments import QUESTION
from robot_arena.wire.api.experiments import Experiment
from robot_arena.wire.api.past_experiments import PastExperiment

blueprint = api_blueprint("Experiment imports")

_IDENTIFYING = ("policies", "tasks", "policy", "task", "score", "scene", "budget")


@route(blueprint, "POST", "/imports/experiments", Access.SUBMITTER, max_bytes=64 * 2**20)
def import_experiment(db: Writing, body: PastExperiment) -> Experiment:
    """Keep rollouts that were run elsewhere. The same request again changes nothing."""
    columns = body.model_dump(include={"platform", *QUESTION})
    columns["sheet"] = body.sheet.model_dump(exclude_defaults=True) | {"budget": body.sheet.budget}
    organization_id = owning_organization(db, caller(), body.organization)
    if (experiment := namesake(db, organization_id, body.name)) is None:
        experiment = add_experiment(
            db,
            caller(),
            organization_id,
            body.name,
            imported=True,
            published=body.published,
            policies=body.sheet.policies,
            tasks=[{"instruction": task, "stages": []} for task in body.sheet.tasks if task],
            budget=body.sheet.budget or len(body.sheet.score),
            **columns,
        )
    elif not _is_same(experiment, columns):
        message = f"another experiment is called {body.name!r}; give this one its own name"
        raise Refusal(409, message, code="experiment_changed")
    db.flush()
    db.expire(experiment)
    return detail_of(db, experiment, caller())


def _is_same(experiment: tables.Experiment, columns: dict[str, Any]) -> bool:
    """The same question about the same scores. Further columns do not make it another."""
    stored, asked = experiment.sheet or {}, columns["sheet"]
    return all(
        getattr(experiment, name) == value for name, value in columns.items() if name != "sheet"
    ) and all(stored.get(name) == asked.get(name) for name in _IDENTIFYING)
