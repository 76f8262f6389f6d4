"""Which policies are due for a check, shared between replicas, and what the checks found."""

import uuid
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from urllib.parse import urlsplit

from sqlalchemy import ColumnElement, Select, and_, bindparam, delete, exists, or_, select, update
from sqlalchemy.orm import aliased

from robot_arena.core.clock import now
from robot_arena.core.database.tables.experiments import IN_EXPERIMENT, Experiment, ExperimentEntry
from robot_arena.core.database.tables.platforms import PlatformDescription
from robot_arena.core.database.tables.policies import Policy, PolicyVersion
from robot_arena.core.database.tables.relay import CheckSchedule, PolicyHealth, PolicyUse
from robot_arena.core.database.tables.sessions import IS_OPEN, Episode, Session
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.kinds import PolicyChecked
from robot_arena.core.events.outbox import announce
from robot_arena.core.platforms import find_platform
from robot_arena.core.settings import Settings
from robot_arena.relay.format_check import Findings
from robot_arena.relay.records import policy_server
from robot_arena.relay.upstream import PolicyServer
from robot_arena.wire.api.policies import PolicyStatus
from robot_arena.wire.api.sessions import SessionState
from robot_arena.wire.config import MalformedConfig, PolicyConfig, checked_config
from robot_arena.wire.platforms import BUILT_IN, Platform

LEASE = timedelta(seconds=15)
CONFIG_CHANGED = "the server's declared configuration changed, so it is being checked again"

_LOCK = "policy-checks"
_SOONEST_RETRY_SECONDS = 2
# A format check runs the model, so a server that keeps failing one is tried less often.
_FORMAT_RETRY_INTERVALS = 20
# A check waits for other rollouts to end. After this many failures no new ones are drawn.
_MAX_UNCHECKED_FAILURES = 3
_EXPERIMENT_IDLE = timedelta(minutes=30)

# With these, a frequent query is built once: building it costs more than running it.
_NOW = bindparam("now", callable_=now, type_=PolicyUse.until.type)
_IDLE_SINCE = bindparam("since", callable_=lambda: now() - _EXPERIMENT_IDLE, type_=_NOW.type)
_USED_HERE = bindparam("here", expanding=True, type_=Policy.id.type)

_REGISTERED = and_(
    Policy.url.is_not(None),
    Policy.status.not_in([PolicyStatus.RETIRED, PolicyStatus.INACTIVE]),
    # Without limits there is nothing to check a server against.
    Policy.platform.in_(BUILT_IN) | exists().where(PlatformDescription.name == Policy.platform),
)


@dataclass(frozen=True)
class Check:
    """A check of one policy, claimed by this replica."""

    policy_id: int
    claim: str
    server: PolicyServer
    # The format check, not just a handshake.
    runs_model: bool
    # An experiment's policies on one host share its processors, or even one loaded model.
    shares: str


def any_due(db: Transaction, in_use: Collection[int]) -> bool:
    return db.scalar(_first_due(), {"here": list(in_use)}) is not None


def claim_due(
    db: Transaction, settings: Settings, in_use: Collection[int], limit: int
) -> list[Check]:
    lock(db, _LOCK)
    checks = []
    for policy, schedule, health in db.execute(_due().limit(limit), {"here": list(in_use)}).all():
        if schedule is None:
            db.add(schedule := CheckSchedule(policy_id=policy.id, failures=0))
        if schedule.revision != policy.revision:
            schedule.revision, schedule.changed_at = policy.revision, now()
        schedule.claim, schedule.due_at = uuid.uuid4().hex, now() + LEASE
        passed = health is not None and health.format_ok and health.revision == policy.revision
        runs_model = schedule.failures > 0 or not passed
        platform = find_platform(db, policy.platform)
        assert platform
        server = policy_server(policy, platform, settings)
        group = policy.name.partition("/")[0] if policy.status == IN_EXPERIMENT else policy.id
        shares = f"{group} {urlsplit(server.url).hostname}"
        checks.append(Check(policy.id, schedule.claim, server, runs_model, shares))
    return checks


def renew_leases(
    db: Transaction, replica: str, in_use: Collection[int], claims: Collection[str]
) -> None:
    """Tell the other replicas which policies this one is using, and which it is checking."""
    lock(db, _LOCK)
    until = now() + LEASE
    db.execute(delete(PolicyUse).where(or_(PolicyUse.replica == replica, PolicyUse.until < now())))
    db.add_all(PolicyUse(policy_id=used, replica=replica, until=until) for used in in_use)
    db.execute(update(CheckSchedule).where(CheckSchedule.claim.in_(claims)).values(due_at=until))


def release_leases(db: Transaction, replica: str, claims: Collection[str]) -> None:
    renew_leases(db, replica, (), ())
    unfinished = update(CheckSchedule).where(CheckSchedule.claim.in_(claims))
    db.execute(unfinished.values(due_at=now(), claim=None))


def record_findings(db: Transaction, settings: Settings, check: Check, findings: Findings) -> None:
    lock(db, _LOCK)
    schedule = db.get_one(CheckSchedule, check.policy_id)
    if schedule.claim != check.claim:
        return
    schedule.claim = None
    if findings.timed_out and _may_be_busy(db, check.policy_id):
        schedule.due_at = now() + timedelta(seconds=_SOONEST_RETRY_SECONDS)
        return
    health = db.get(PolicyHealth, check.policy_id) or PolicyHealth(policy_id=check.policy_id)
    before = (health.healthy, health.format_ok, health.fingerprint)
    health.healthy, health.error = findings.reachable, findings.error
    if findings.config:
        health.fingerprint = findings.fingerprint
    health.revision = schedule.revision
    platform = check.server.platform
    outdated = (
        not check.runs_model
        and findings.reachable
        and findings.config != passed_config(health, platform)
    )
    if check.runs_model:
        _record_format(health, findings, platform)
    elif outdated:
        health.format_ok, health.error = False, CONFIG_CHANGED
    db.add(health)
    if changed := before != (health.healthy, health.format_ok, health.fingerprint):
        schedule.changed_at = now()
    if changed or check.runs_model or findings.error:
        health.checked_at = now()
    if changed or check.runs_model:
        announce(db, PolicyChecked(check.policy_id, after_failure=schedule.failures > 0))
    schedule.failures = 0
    schedule.due_at = now() if outdated else now() + _next_interval(settings, schedule, health)


def schedule_check(db: Transaction, policy_id: int, *, config_changed: bool) -> None:
    """Schedule a format check after a failure in a session. It replaces any under way."""
    lock(db, _LOCK)
    schedule, health = db.get(CheckSchedule, policy_id), db.get(PolicyHealth, policy_id)
    if schedule is None:
        db.add(schedule := CheckSchedule(policy_id=policy_id, revision=0, failures=0))
    schedule.failures += 1
    schedule.claim, schedule.due_at = None, now()
    if health and (config_changed or schedule.failures >= _MAX_UNCHECKED_FAILURES):
        health.format_ok = False
        health.error = CONFIG_CHANGED if config_changed else "it keeps failing in sessions"
        announce(db, PolicyChecked(policy_id))


def passed_config(health: PolicyHealth | None, platform: Platform) -> PolicyConfig | None:
    """The configuration that last passed the format check, unless the platform now rules it out."""
    try:
        return checked_config(health.config, platform) if health and health.config else None
    except MalformedConfig:
        return None


def count_servers(db: Transaction) -> dict[str, int]:
    current = and_(PolicyHealth.policy_id == Policy.id, PolicyHealth.revision == Policy.revision)
    found: Counter[object] = Counter(
        db.execute(
            select(PolicyHealth.healthy, PolicyHealth.format_ok)
            .select_from(Policy)
            .outerjoin(PolicyHealth, current)
            .where(_REGISTERED, Policy.status != IN_EXPERIMENT)
        ).all()
    )
    sound, malformed = found[True, True], found[True, False]
    down = found[False, True] + found[False, False]
    unchecked = found.total() - sound - malformed - down
    return {"sound": sound, "malformed": malformed, "down": down, "unchecked": unchecked}


def _wanted() -> ColumnElement[bool]:
    """An experiment's own servers are left alone once no station asks for its rounds."""
    entered = select(PolicyVersion.policy_id).join(ExperimentEntry).join(Experiment)
    active = entered.where(Experiment.active_at > _IDLE_SINCE)
    return (Policy.status != IN_EXPERIMENT) | Policy.id.in_(active)


@cache
def _first_due() -> Select[int]:
    return _due().with_only_columns(Policy.id).order_by(None).limit(1)


@cache
def _due() -> Select[Policy, CheckSchedule, PolicyHealth]:
    revised = or_(CheckSchedule.revision.is_(None), CheckSchedule.revision != Policy.revision)
    return (
        select(Policy, CheckSchedule, PolicyHealth)
        .outerjoin_from(Policy, CheckSchedule)
        .outerjoin_from(Policy, PolicyHealth)
        .where(_REGISTERED, _wanted(), or_(revised, CheckSchedule.due_at <= _NOW))
        .where(~_in_use(Policy.id.expression))
        # Its owner sees when this check ends, which must not depend on which side is running.
        .where(~(revised & Policy.id.in_(_in_running_sessions())))
        .order_by(revised.desc(), CheckSchedule.failures.desc(), CheckSchedule.due_at)
    )


def _in_running_sessions() -> Select[int]:
    """The policies of each open session that has a policy in use."""
    episode, version = aliased(Episode), aliased(PolicyVersion)
    running = exists().where(
        episode.session_id == Session.id,
        episode.version_id == version.id,
        _in_use(version.policy_id.expression),
    )
    return select(PolicyVersion.policy_id).join(Episode).join(Session).where(IS_OPEN, running)


def _in_use(policy_id: ColumnElement[int]) -> ColumnElement[bool]:
    return policy_id.in_(_USED_HERE) | is_relayed(policy_id)


def is_relayed(policy_id: int | ColumnElement[int]) -> ColumnElement[bool]:
    """Whether any replica has a rollout's connection to the policy."""
    return exists().where(PolicyUse.policy_id == policy_id, PolicyUse.until > _NOW)


def _may_be_busy(db: Transaction, policy_id: int) -> bool:
    # The relay cannot see a rollout whose evaluator was given the direct address.
    direct = exists().where(
        Session.state == SessionState.OPEN,
        Episode.session_id == Session.id,
        Episode.ticket.is_(None),
        Episode.version_id == PolicyVersion.id,
        PolicyVersion.policy_id == policy_id,
    )
    return bool(db.scalar(select(or_(is_relayed(policy_id), direct))))


def _record_format(health: PolicyHealth, findings: Findings, platform: Platform) -> None:
    health.format_ok = findings.error is None
    health.steps = [step.model_dump() for step in findings.steps]
    if health.format_ok and (config := findings.config):
        health.config, health.needs = config.greeting(platform), " ".join(config.needs)


def _next_interval(settings: Settings, schedule: CheckSchedule, health: PolicyHealth) -> timedelta:
    usual = settings.policy_check_seconds
    if health.healthy and health.format_ok:
        return timedelta(seconds=usual)
    longest = usual * _FORMAT_RETRY_INTERVALS if health.healthy else usual
    failing_for = (now() - schedule.changed_at).total_seconds()
    return timedelta(seconds=min(max(failing_for / 2, _SOONEST_RETRY_SECONDS), longest))
