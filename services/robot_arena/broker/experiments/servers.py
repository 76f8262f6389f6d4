"""Whether an experiment's policies can be run now."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import bindparam, select

from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.platforms.registry import runnable_platform
from robot_arena.broker.platforms.stations import offered
from robot_arena.core.database.tables.experiments import IN_EXPERIMENT, Experiment, ExperimentEntry
from robot_arena.core.database.tables.policies import Policy
from robot_arena.core.database.tables.relay import CheckSchedule, PolicyHealth
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api.experiments import ServerState
from robot_arena.wire.api.people import Station
from robot_arena.wire.api.policies import PolicyStatus
from robot_arena.wire.api.rounds import RoundRequest
from robot_arena.wire.config import OVERLAP

_WITHDRAWN = (PolicyStatus.PAUSED, PolicyStatus.RETIRED)
_CHANGED = "its weights are not those that the experiment began with; put them back"
_SERVERS = (
    select(Policy, PolicyHealth, CheckSchedule.failures)
    .outerjoin_from(Policy, PolicyHealth)
    .outerjoin_from(Policy, CheckSchedule)
    .where(Policy.id.in_(bindparam("policies", expanding=True)))
)


class Server(NamedTuple):
    entry: ExperimentEntry
    policy: Policy
    health: PolicyHealth | None
    # Failures in rollouts that no check has followed yet.
    failures: int | None


def servers_of(db: Transaction, entries: Collection[ExperimentEntry]) -> list[Server]:
    ids = [entry.version.policy_id for entry in entries]
    rows = {row[0].id: row for row in db.execute(_SERVERS, {"policies": ids})}
    return [Server(entry, *rows[entry.version.policy_id]) for entry in entries]


def server_state(server: Server) -> ServerState:
    entry, policy, health, failures = server
    version, state, problem, rows = entry.version, "ready", None, None
    # A baseline's errors and address are its owner's.
    own = policy.status == IN_EXPERIMENT
    if version.replaced_at or policy.weights_unconfirmed:
        state, problem = "changed", _CHANGED
    elif policy.status in _WITHDRAWN:
        state, problem = "withdrawn", f"the policy is {policy.status}"
    elif health is None or health.revision != policy.revision or failures:
        state, problem = "checking", "it is being checked"
    elif not health.healthy:
        state, problem = "unreachable", (own and health.error) or "its server does not answer"
    elif version.fingerprint not in (None, health.fingerprint):
        state, problem = "changed", _CHANGED
    elif version.execution not in (None, health.execution):
        state, problem = "changed", f"it began with the execution {version.execution}; put it back"
    elif not health.format_ok:
        state, problem = "malformed", (own and health.error) or "it failed the format check"
    elif version.fingerprint != health.fingerprint:
        state, problem = "checking", "it is being checked"
    elif own and health.execution != "wait":
        # It can be run, but its chunks may be too short to hold the platform's rate.
        steps = {step["name"]: step for step in health.steps}
        problem, rows = steps.get("rate", {}).get("message"), steps.get("shapes", {}).get("rows")
    return ServerState.model_validate(
        {"name": entry.name, "state": state, "problem": problem, "rows": rows}
    )


def why_paused(servers: Collection[Server]) -> str | None:
    """Returns what keeps these from playing, or None if they are all ready.

    It names no policy: the evaluator may just have seen one label fail.
    """
    if not (states := {server_state(server).state for server in servers} - {"ready"}):
        return None
    if states == {"checking"}:
        return "A policy's server is being checked."
    cause = "has other weights or settings" if "changed" in states else "is not ready"
    return f"A policy's server {cause}. Between rounds, `arena experiment show` says which."


def check_station(
    db: Transaction,
    who: Caller,
    experiment: Experiment,
    servers: Collection[Server],
    request: RoundRequest,
) -> None:
    platform = runnable_platform(db, experiment.platform)
    station = request.station or who.station or Station()
    has = offered(platform, station, request.cameras, history=request.history)
    has -= set() if request.overlap else {OVERLAP}
    needs = (server.health.needs for server in servers if server.health)
    if lacking := set(" ".join(needs).split()) - has:
        message = f"a policy needs what this station lacks: {', '.join(sorted(lacking))}"
        raise Refusal(409, message, field="cameras")
