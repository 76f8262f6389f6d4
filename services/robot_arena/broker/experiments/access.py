"""Who may see and who may run an experiment."""

from sqlalchemy import ColumnElement, false, select

from robot_arena.broker.http.access import Caller, reads_every_experiment
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.sessions.visibility import experiments_shown_to
from robot_arena.core.database.tables.experiments import Experiment
from robot_arena.core.database.transactions import Transaction


def own_to(who: Caller | None) -> ColumnElement[bool]:
    if who is None or who.organization_id is None:
        return false()
    return Experiment.organization_id == who.organization_id


def may_manage(who: Caller | None, experiment: Experiment) -> bool:
    if who is None or who.by_code:
        return False
    member = who.organization_id == experiment.organization_id
    return who.operator or (member and (who.evaluator or who.submitter))


def is_insider(who: Caller | None, experiment: Experiment) -> bool:
    """Whether the caller could see it even if it were not published."""
    return may_manage(who, experiment) or reads_every_experiment()


def shown_experiment(db: Transaction, who: Caller | None, experiment_id: str) -> Experiment:
    wanted = select(Experiment).filter_by(public_id=experiment_id, discarded=False)
    if experiment := db.scalar(wanted.where(experiments_shown_to(who))):
        return experiment
    raise Refusal(404, "there is no such experiment, or it is private", field="experiment_id")


def managed_experiment(db: Transaction, who: Caller, experiment_id: str) -> Experiment:
    if may_manage(who, experiment := shown_experiment(db, who, experiment_id)):
        return experiment
    raise Refusal(403, "only its organization or an operator may do this")


def played_experiment(db: Transaction, who: Caller, experiment_id: str) -> Experiment:
    experiment = shown_experiment(db, who, experiment_id)
    if experiment.imported:
        raise Refusal(409, "it was imported, and has no rounds to run")
    if who.organization_id != experiment.organization_id:
        raise Refusal(403, "only its own organization runs an experiment")
    return experiment
