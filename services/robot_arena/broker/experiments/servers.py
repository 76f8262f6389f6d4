"""Whether an experiment's policies can be run now."""

from collections.abc import Collection

from sqlalchemy import select

from robot_arena.broker.http.errors import Refusal
from robot_arena.core.database.tables.experiments import (
    IN_EXPERIMENT,
    Experiment,
    ExperimentEntry,
    Round,
)
from robot_arena.core.database.tables.relay import CheckSchedule, PolicyHealth
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.experiments import FINISHED, STANDING
from robot_arena.wire.api.experiments import ServerState
from robot_arena.wire.api.policies import PolicyStatus

_WITHDRAWN = (PolicyStatus.PAUSED, PolicyStatus.RETIRED)
_CHANGED = "its weights are not those that the experiment began with; put them back"


def server_state(db: Transaction, entry: ExperimentEntry) -> ServerState:
    version, policy = entry.version, entry.version.policy
    health, state, problem = db.get(PolicyHealth, policy.id), "ready", None
    # A baseline's errors and address are its owner's.
    own = policy.status == IN_EXPERIMENT
    if version.replaced_at or policy.weights_unconfirmed:
        state, problem = "changed", _CHANGED
    elif policy.status in _WITHDRAWN:
        state, problem = "withdrawn", f"the policy is {policy.status}"
    elif health is None or health.revision != policy.revision:
        state, problem = "checking", "it is being checked"
    elif (schedule := db.get(CheckSchedule, policy.id)) and schedule.failures:
        # It has failed in a rollout since its last check.
        state, problem = "checking", "it is being checked"
    elif not health.healthy:
        state, problem = "unreachable", (own and health.error) or "its server does not answer"
    elif version.fingerprint not in (None, health.fingerprint):
        state, problem = "changed", _CHANGED
    elif not health.format_ok:
        state, problem = "malformed", (own and health.error) or "it failed the format check"
    elif version.fingerprint != health.fingerprint:
        state, problem = "checking", "it is being checked"
    return ServerState.model_validate({"name": entry.name, "state": state, "problem": problem})


def has_open_round(db: Transaction, experiment: Experiment) -> bool:
    """While one is, a server's state could show which label it has."""
    rounds = select(Round.number).filter_by(experiment_id=experiment.id).join(Session)
    return db.scalar(rounds.where(STANDING, Session.status.not_in(FINISHED)).limit(1)) is not None


def why_paused(
    db: Transaction, experiment: Experiment, entries: Collection[ExperimentEntry]
) -> str | None:
    """Returns what keeps these from playing, or None if they are all ready."""
    states = (server_state(db, entry) for entry in entries)
    if not (troubled := [each for each in states if each.state != "ready"]):
        return None
    if not has_open_round(db, experiment):
        return " ".join(f"{each.name}: {each.problem}." for each in troubled)
    if all(each.state == "checking" for each in troubled):
        return "A policy's server is being checked."
    cause = "has other weights" if "changed" in {e.state for e in troubled} else "is not ready"
    return f"A policy's server {cause}. Naming it would give its label away, so check them all."


def check_station(
    db: Transaction, entries: Collection[ExperimentEntry], offered: frozenset[str]
) -> None:
    needs = (db.get_one(PolicyHealth, entry.version.policy_id).needs for entry in entries)
    if lacking := set(" ".join(needs).split()) - offered:
        message = f"a policy needs what this station lacks: {', '.join(sorted(lacking))}"
        raise Refusal(409, message, field="cameras")
