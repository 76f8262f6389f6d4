"""Policies: registering, admitting and watching them."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Select, exists, func, select
from sqlalchemy.orm import joinedload, selectinload

from robot_arena.broker.http.access import Access, Caller, caller, viewer
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.etags import check_etag, etag_of
from robot_arena.broker.http.routing import Reading, Writing, api_blueprint, from_row, paged, route
from robot_arena.broker.policies import admission, names, versions
from robot_arena.broker.policies.pool import READY
from robot_arena.broker.sessions.visibility import PAIR_RELEASED
from robot_arena.core.database.tables.experiments import IN_EXPERIMENT
from robot_arena.core.database.tables.people import Account
from robot_arena.core.database.tables.policies import CURRENT_VERSION, Policy, PolicyVersion
from robot_arena.core.database.tables.relay import PolicyHealth, Rollout
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api import policies as api
from robot_arena.wire.api.base import Page, PageQuery

RECENT_ROLLOUTS = 500
_OUTDATED = "someone has changed this policy since you looked; look at it again"

blueprint = api_blueprint("Policies")


@route(blueprint, "GET", "/policies", Access.PUBLIC)
def list_policies(db: Reading, query: api.PolicyQuery) -> Page[api.Policy]:
    """Every policy, by name."""
    rows = _with_health().where(Policy.status != IN_EXPERIMENT).order_by(Policy.name)
    if query.status:
        rows = rows.where(Policy.status == query.status)
    if query.platform:
        rows = rows.where(Policy.platform == query.platform)
    if query.mine:
        rows = rows.where(Policy.owner_id == caller().id)
    elif not query.hidden:
        rows = rows.where(~Policy.hidden)
    elif not caller().operator:
        raise Refusal(403, "only operators list hidden policies", field="hidden")
    return paged(db, rows, query, _policy)


@route(blueprint, "POST", "/policies", Access.SUBMITTER, status=201)
def register_policy(db: Writing, body: api.NewPolicy) -> api.Policy:
    """Submit a policy server. Its format is checked in the background."""
    return _one_policy(db, admission.register_policy(db, caller(), body))


@route(blueprint, "GET", "/policies/<name:name>", Access.PUBLIC)
def get_policy(db: Reading, name: str) -> api.Policy:
    """One policy, by its name, a former name or NAME@VERSION.

    Its owner and operators also see its server's address and health.
    """
    return _one_policy(db, names.named_version(db, name).policy)


@route(blueprint, "PATCH", "/policies/<name:name>", Access.SUBMITTER)
def change_policy(db: Writing, name: str, body: api.PolicyChange) -> api.Policy:
    """Change a policy's description or server."""
    policy = admission.own_policy(db, caller(), name)
    check_etag(body.etag, _etag(policy), _OUTDATED)
    versions.change_policy(db, runtime().settings, caller(), policy, body)
    return _one_policy(db, policy)


@route(blueprint, "POST", "/policies/<name:name>/versions", Access.SUBMITTER, status=201)
def release_version(db: Writing, name: str, body: api.Release) -> api.Policy:
    """Start a version, with its own score and format check. A shared arena approves it anew."""
    policy = admission.own_policy(db, caller(), name)
    versions.release_version(db, runtime().settings, caller(), policy, body)
    return _one_policy(db, policy)


@route(blueprint, "POST", "/policies/<name:name>/rename", Access.SUBMITTER)
def rename_policy(db: Writing, name: str, body: api.Renaming) -> api.Policy:
    """Rename a policy. Its results follow, and its former name still leads to it."""
    policy = admission.own_policy(db, caller(), name)
    names.rename_policy(db, caller(), policy, body)
    return _one_policy(db, policy)


def _add_action(action: Callable[[Transaction, Caller, Policy, str], None], access: Access) -> None:
    """Give an action of `admission` its route, which its name and docstring describe."""

    def act(db: Writing, name: str, body: api.PolicyAction) -> api.Policy:
        policy = admission.own_policy(db, caller(), name)
        check_etag(body.etag, _etag(policy), _OUTDATED)
        action(db, caller(), policy, body.reason or "")
        return _one_policy(db, policy)

    act.__name__, act.__doc__ = action.__name__, action.__doc__
    verb = action.__name__.removesuffix("_policy")
    route(blueprint, "POST", f"/policies/<name:name>/{verb}", access)(act)


_add_action(admission.hide_policy, Access.OPERATOR)
_add_action(admission.unhide_policy, Access.OPERATOR)
_add_action(admission.approve_policy, Access.OPERATOR)
_add_action(admission.pause_policy, Access.SUBMITTER)
_add_action(admission.resume_policy, Access.SUBMITTER)
_add_action(admission.retire_policy, Access.SUBMITTER)
_add_action(admission.recheck_policy, Access.SUBMITTER)


@route(blueprint, "GET", "/policies/<name:name>/reliability", Access.PUBLIC)
def get_reliability(db: Reading, name: str) -> api.Reliability:
    """Failure rate and latency over a version's last 500 rollouts: NAME, or NAME@VERSION."""
    recent = _rollouts(names.named_version(db, name)).limit(RECENT_ROLLOUTS).subquery()
    sums = map(func.sum, (recent.c.inferences, recent.c.latency_seconds))
    totals = select(func.count(), func.count(recent.c.failed_at), *sums)
    rollouts, failures, inferences, seconds = db.execute(totals).one()
    return api.Reliability(
        rollouts=rollouts,
        failures=failures,
        failure_rate=failures / rollouts if rollouts else None,
        mean_latency_seconds=seconds / float(inferences) if inferences else None,
    )


@route(blueprint, "GET", "/policies/<name:name>/failures", Access.SUBMITTER)
def list_failures(db: Reading, name: str, query: PageQuery) -> Page[api.Failure]:
    """The failures of a version of your policy in sessions, with its tracebacks, newest first."""
    admission.own_policy(db, caller(), name, locked=False)
    failed = _rollouts(names.named_version(db, name)).where(Rollout.failed_at.is_not(None))
    return paged(db, failed, query, lambda row: from_row(api.Failure, row, forfeited=row.observed))


def _rollouts(version: PolicyVersion) -> Select[*tuple[Any, ...]]:
    """Its rollouts in sessions whose policies are named. Any other would break the blinding."""
    own = select(Rollout).join(Session).where(Rollout.policy_id == version.policy_id)
    played = exists().where(
        Episode.session_id == Rollout.session_id, Episode.version_id == version.id
    )
    return own.where(played, PAIR_RELEASED).order_by(Rollout.session_id.desc())


def _with_health() -> Select[*tuple[Any, ...]]:
    owner = joinedload(Policy.owner).joinedload(Account.organization)
    rows = select(Policy, PolicyHealth, READY.label("ready")).outerjoin_from(Policy, PolicyHealth)
    rows = rows.join(PolicyVersion, CURRENT_VERSION)
    return rows.options(owner, selectinload(Policy.versions))


def _one_policy(db: Transaction, policy: Policy) -> api.Policy:
    db.flush()
    return _policy(*db.execute(_with_health().where(Policy.id == policy.id)).one())


def _policy(policy: Policy, health: PolicyHealth | None, ready: bool | None) -> api.Policy:
    organization = policy.owner.organization if policy.owner else None
    return from_row(
        api.Policy,
        policy,
        in_pool=policy.status == api.PolicyStatus.APPROVED and bool(ready),
        organization=organization.name if organization else None,
        version=policy.version.name,
        versions=[from_row(api.Version, each) for each in policy.versions],
        comparisons=policy.version.comparisons,
        server=_server(policy, health) if admission.may_manage(viewer(), policy) else None,
    )


def _server(policy: Policy, health: PolicyHealth | None) -> api.ServerDetails:
    if health and health.revision != policy.revision:
        health = None
    checked: dict[str, Any] = {
        name: getattr(health, name, None)
        for name in ("config", "healthy", "format_ok", "checked_at", "error", "fingerprint")
    }
    changed = (
        health
        and health.healthy
        and any(
            getattr(policy.version, fixed) not in (None, getattr(health, fixed))
            for fixed in ("fingerprint", "execution")
        )
    )
    return from_row(
        api.ServerDetails,
        policy,
        weights="changed" if changed else "unconfirmed" if policy.weights_unconfirmed else None,
        owner=policy.owner.email if policy.owner else None,
        has_authorization=policy.authorization is not None,
        steps=_steps(health) if health else [],
        etag=_etag(policy),
        **checked,
    )


def _steps(health: PolicyHealth) -> list[Any]:
    """The last format check's steps, unless the server has failed since it passed them."""
    if health.error and all(step["ok"] for step in health.steps):
        name = "format" if health.healthy else "connection"
        return [api.CheckStep(name=name, ok=False, message=health.error)]
    return health.steps


def _etag(policy: Policy) -> str:
    # Not `revision` or `status`, which checks change by themselves.
    settings = ("url", "openpi_config", "description", "open_source", "baseline")
    pause = policy.paused_by, policy.pause_reason
    return etag_of(policy.version.id, pause, [getattr(policy, name) for name in settings])
