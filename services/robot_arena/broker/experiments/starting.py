"""Starting an experiment, or finding the one that the same request started before."""

import re
import secrets
from importlib.metadata import version as installed_version
from typing import Any

from sqlalchemy import func, select

from robot_arena.broker.experiments.provenance import without_secrets
from robot_arena.broker.experiments.servers import server_state, servers_of
from robot_arena.broker.experiments.tallies import mark_changed
from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.etags import etag_of
from robot_arena.broker.integrity.operator_log import record
from robot_arena.broker.people.organizations import ensure_organization, named_organization
from robot_arena.broker.platforms.registry import runnable_platform
from robot_arena.broker.policies.admission import check_operator_fields, check_suits_platform
from robot_arena.broker.policies.names import named_version
from robot_arena.core.clock import now
from robot_arena.core.database.tables.experiments import (
    IN_EXPERIMENT,
    Experiment,
    ExperimentEntry,
    Round,
)
from robot_arena.core.database.tables.policies import Policy, PolicyVersion
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.experiments import QUESTION
from robot_arena.core.settings import Settings
from robot_arena.wire.api.designs import MANUAL_PLATFORM, Entry, NewExperiment, Task
from robot_arena.wire.api.policies import PolicyStatus

MAX_PER_ORGANIZATION = 10_000

_FIXED = ("platform", *QUESTION, "max_seconds", "series", "manual", "blind")


def start_experiment(
    db: Transaction, settings: Settings, who: Caller, request: NewExperiment
) -> Experiment:
    """Returns the organization's experiment of this name, which must be the one described."""
    if request.manual:
        request = request.model_copy(update={"platform": MANUAL_PLATFORM})
    elif settings.relay:
        runnable_platform(db, request.platform)
    else:
        raise Refusal(409, "this arena has no relay, so an experiment could not be blind")
    organization_id = owning_organization(db, who, request.organization)
    if earlier := namesake(db, organization_id, request.name):
        if not (changed := _differences(earlier, request)):
            _update_servers(db, earlier, request)
            earlier.failures = request.failures
            return earlier
        if earlier.imported or db.scalar(select(Round.number).filter_by(experiment_id=earlier.id)):
            raise Refusal(
                409,
                f"the experiment {request.name!r} began with other {' and '.join(changed)}, which "
                "cannot change under that name",
                code="experiment_changed",
            )
        # Nothing has been learnt from it, so a mistake in the file can still be put right.
        earlier.discarded = True
    experiment = add_experiment(
        db,
        who,
        organization_id,
        request.name,
        policies=[entry.name for entry in request.policies],
        **request.model_dump(include={*_FIXED, "tasks", "published", "failures", "seed"}),
    )
    for entry in request.policies:
        version = _version(db, who, experiment, entry)
        described = {"identity": _identity(entry), "details": _details(entry)}
        experiment.entries.append(ExperimentEntry(name=entry.name, version=version, **described))
    if not request.manual:
        _check_distinct(experiment)
    return experiment


def owning_organization(db: Transaction, who: Caller, name: str | None) -> int:
    """The caller's organization, or the one that an operator names."""
    if name is None and who.organization_id is None:
        raise Refusal(422, "your account has none, so name one", field="organization")
    if name and who.operator:
        return ensure_organization(db, name).id
    other = name is not None and named_organization(db, name).id != who.organization_id
    check_operator_fields(who, organization=other)
    assert who.organization_id
    return who.organization_id


def namesake(db: Transaction, organization_id: int, name: str) -> Experiment | None:
    """The organization's experiment of this name. No other can take the name meanwhile."""
    lock(db, f"experiments of {organization_id}")
    own = select(Experiment).filter_by(organization_id=organization_id, name=name, discarded=False)
    if experiment := db.scalar(own.order_by(Experiment.id.desc())):
        lock(db, f"experiment {experiment.id}")
    return experiment


def add_experiment(
    db: Transaction,
    who: Caller,
    organization_id: int,
    name: str,
    seed: int | None = None,
    **columns: Any,
) -> Experiment:
    owned = select(func.count(Experiment.id)).filter_by(organization_id=organization_id)
    if db.execute(owned).scalar_one() >= MAX_PER_ORGANIZATION:
        raise Refusal(409, f"an organization may have {MAX_PER_ORGANIZATION} experiments")
    words = re.findall("[a-z0-9]+", name.lower()[:40])
    experiment = Experiment(
        public_id="-".join([*words, secrets.token_hex(4)]),
        name=name,
        organization_id=organization_id,
        author_id=who.id,
        seed=secrets.randbits(31) if seed is None else seed,
        secret=secrets.token_hex(32),
        arena_version=installed_version("robot-arena"),
        **columns,
    )
    db.add(experiment)
    db.flush()
    mark_changed(db, experiment.id)
    record(db, who, "experiment.start", experiment.public_id)
    return experiment


def _identity(entry: Entry) -> dict[str, Any]:
    """What may not change. A checkpoint that is served anew gets another address."""
    if not (entry.url or entry.policy):
        return {"source": etag_of(entry.source)}
    kept = {"policy", "fingerprint", "openpi_config", "latency"}
    kept |= set() if entry.fingerprint else {"url"}
    return entry.model_dump(mode="json", include=kept, exclude_none=True) | entry.settings()


def _details(entry: Entry) -> Any:
    return without_secrets(entry.model_dump(include={"source", "step", "latency"}))


def _differences(experiment: Experiment, request: NewExperiment) -> list[str]:
    fixed = _FIXED if request.seed is None else (*_FIXED, "seed")
    stored = {name: getattr(experiment, name) for name in fixed}
    stored["policies"] = {entry.name: entry.identity for entry in experiment.entries}
    stored["tasks"] = {
        task["instruction"]: dict(Task.model_construct(**task)) for task in experiment.tasks
    }
    asked = request.model_dump(include={*fixed})
    asked["policies"] = {entry.name: _identity(entry) for entry in request.policies}
    asked["tasks"] = {task.instruction: dict(task) for task in request.tasks}
    began, wanted = stored["policies"], asked["policies"]
    others = ", ".join(name for name in began | wanted if began.get(name) != wanted.get(name))
    changed = [name for name in stored if stored[name] != asked[name]]
    return [f"policies or weights ({others})" if name == "policies" else name for name in changed]


def _version(db: Transaction, who: Caller, experiment: Experiment, entry: Entry) -> PolicyVersion:
    if entry.policy:
        return _arenas_version(db, who, experiment, entry.policy)
    policy = Policy(
        name=f"{experiment.public_id}/{entry.name}",
        platform=experiment.platform,
        status=IN_EXPERIMENT,
        owner_id=who.id,
        playback=entry.settings() or None,
        **entry.model_dump(
            mode="json", include={"url", "authorization", "openpi_config"}, exclude_unset=True
        ),
    )
    if entry.url:
        check_suits_platform(db, policy, entry.openpi_config)
    policy.version.fingerprint = entry.fingerprint
    db.add(policy)
    return policy.version


def _arenas_version(
    db: Transaction, who: Caller, experiment: Experiment, name: str
) -> PolicyVersion:
    version = named_version(db, name, "policies")
    policy = version.policy
    own = policy.owner and policy.owner.organization_id == experiment.organization_id
    # The built-in operator's policies are no organization's.
    if not (own or policy.baseline or policy.owner_id == who.id):
        raise Refusal(403, f"{name!r} is neither your organization's nor a baseline")
    if policy.platform != experiment.platform:
        raise Refusal(409, f"{name!r} is for the platform {policy.platform}", field="policies")
    if version.replaced_at or policy.status in (PolicyStatus.RETIRED, PolicyStatus.INACTIVE):
        raise Refusal(409, f"{name!r} has no server any more", field="policies")
    return version


def _check_distinct(experiment: Experiment) -> None:
    seen: dict[object, str] = {}
    for entry in experiment.entries:
        policy = entry.version.policy
        played = policy.openpi_config, policy.playback, entry.identity.get("latency")
        server = policy.url, policy.authorization, etag_of(played)
        if (other := seen.setdefault(server, entry.name)) != entry.name:
            raise Refusal(409, f"{other!r} and {entry.name!r} are one server", field="policies")


def _update_servers(db: Transaction, experiment: Experiment, request: NewExperiment) -> None:
    """Takes new addresses and tokens, and has any server that is not ready checked again."""
    given = {entry.name: entry for entry in request.policies}
    for server in servers_of(db, experiment.entries):
        entry, policy, asked = server.entry, server.policy, given[server.entry.name]
        entry.details = _details(asked)
        if policy.status != IN_EXPERIMENT or experiment.manual:
            continue
        moved = (policy.url, policy.authorization) != (asked.url, asked.authorization)
        if moved or server_state(server).state not in ("ready", "checking"):
            policy.url, policy.authorization = asked.url, asked.authorization
            policy.revision += 1
    experiment.active_at, experiment.paused_for = now(), None
