"""A policy's way into the pool and out of it."""

from sqlalchemy import func, select

from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.integrity.operator_log import record
from robot_arena.broker.people.accounts import named_account
from robot_arena.broker.platforms.registry import runnable_platform
from robot_arena.broker.policies.names import find_version, named_version
from robot_arena.core.database.tables.policies import Policy
from robot_arena.core.database.tables.relay import PolicyHealth
from robot_arena.core.database.tables.sessions import IS_OPEN, Session
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.kinds import CatalogChanged, PolicyChecked
from robot_arena.core.events.outbox import announce
from robot_arena.wire.api.policies import NewPolicy, PolicyStatus
from robot_arena.wire.config import MalformedConfig
from robot_arena.wire.openpi import OpenpiConfig

MAX_POLICIES_PER_OWNER = 1000

_GONE = (PolicyStatus.RETIRED, PolicyStatus.INACTIVE)


def may_manage(who: Caller | None, policy: Policy) -> bool:
    return who is not None and (who.operator or who.id == policy.owner_id)


def own_policy(db: Transaction, who: Caller, name: str, *, locked: bool = True) -> Policy:
    version = named_version(db, name)
    policy = version.policy
    if not may_manage(who, policy):
        raise Refusal(403, "only the policy's owner or an operator may do this")
    if locked:
        if version.replaced_at:
            # Retiring "NAME@old" would end the current version too, for good.
            message = f"{name!r} is an earlier version; this acts on the whole of {policy.name!r}"
            raise Refusal(409, f"{message}, so give that name", field="name")
        db.refresh(policy, with_for_update={"key_share": True})
        # A release may have committed meanwhile.
        db.expire_all()
    return policy


def register_policy(db: Transaction, who: Caller, request: NewPolicy) -> Policy:
    """Add a policy, or as an operator give a server to one that is known from imported data."""
    check_operator_fields(
        who, baseline=request.baseline, owner=request.owner not in (None, who.email)
    )
    owner_id = named_account(db, request.owner, "owner").id if request.owner else who.id
    lock(db, "policies")
    policy = namesake.policy if (namesake := find_version(db, request.name)) else None
    if policy and not (who.operator and policy.status == PolicyStatus.INACTIVE):
        raise Refusal(409, f"there is already a policy {policy.name!r}", field="name")
    owned = select(func.count(Policy.id)).filter_by(owner_id=owner_id)
    if db.execute(owned).scalar_one() >= MAX_POLICIES_PER_OWNER:
        raise Refusal(409, f"an account may own {MAX_POLICIES_PER_OWNER} policies", field="owner")
    given = request.model_dump(
        mode="json", exclude={"name", "version", "owner"}, exclude_unset=True
    )
    if request.openpi_config and request.openpi_config.platform:
        given.setdefault("platform", request.openpi_config.platform)
    if policy is None:
        platform = given.get("platform", request.platform)
        policy = Policy(name=request.name, version=request.version, platform=platform)
        policy.open_source = request.open_source
    elif given.get("platform", policy.platform) != policy.platform:
        raise Refusal(409, f"its imported results are on {policy.platform}", field="platform")
    elif "version" in request.model_fields_set and request.version != policy.version.name:
        message = f"its imported results are version {policy.version.name}; release another first"
        raise Refusal(409, message, field="version")
    else:
        announce(db, CatalogChanged())
    check_suits_platform(db, policy, request.openpi_config)
    for name, value in given.items():
        setattr(policy, name, value)
    policy.status, policy.owner_id = PolicyStatus.SUBMITTED, owner_id
    db.add(policy)
    record(db, who, "policy.register", policy.name)
    return policy


def approve_policy(db: Transaction, who: Caller, policy: Policy, reason: str) -> None:
    """Approve the current version for the pool. Doing so without a trial is recorded as such."""
    _check_present(policy)
    if policy.status == PolicyStatus.PAUSED:
        resume_policy(db, who, policy, reason)
    elif policy.status != PolicyStatus.APPROVED:
        tried = policy.status == PolicyStatus.TRIALLED
        action = "policy.approve" if tried else "policy.approve-without-trial"
        policy.status = PolicyStatus.APPROVED
        record(db, who, action, policy.name, reason)


def pause_policy(db: Transaction, who: Caller, policy: Policy, reason: str) -> None:
    """Take a policy out of the pool for a while."""
    if policy.status == PolicyStatus.PAUSED and not who.operator:
        return
    if policy.status not in (PolicyStatus.APPROVED, PolicyStatus.PAUSED):
        raise Refusal(409, f"the policy is {policy.status}; only an approved one can be paused")
    policy.status, policy.pause_reason = PolicyStatus.PAUSED, reason or None
    policy.paused_by = "operator" if who.operator else "owner"
    record(db, who, "policy.pause", policy.name, reason)


def resume_policy(db: Transaction, who: Caller, policy: Policy, reason: str) -> None:
    """Put a paused policy back."""
    if policy.status != PolicyStatus.PAUSED:
        raise Refusal(409, f"the policy is {policy.status}, not paused")
    if policy.paused_by == "operator" and not who.operator:
        raise Refusal(403, "an operator paused this policy, so an operator must resume it")
    if policy.paused_by == "arena":
        ask_for_check(policy)
    policy.status, policy.paused_by, policy.pause_reason = PolicyStatus.APPROVED, None, None
    record(db, who, "policy.resume", policy.name, reason)


def retire_policy(db: Transaction, who: Caller, policy: Policy, reason: str) -> None:
    """Take a policy out of the pool permanently. Its results stay on the board."""
    if policy.status not in _GONE:
        policy.status, policy.authorization = PolicyStatus.RETIRED, None
        record(db, who, "policy.retire", policy.name, reason)


def recheck_policy(db: Transaction, who: Caller, policy: Policy, reason: str) -> None:
    """Run the format check again. The policy is out of the pool until it passes."""
    # A server in use is checked only after its rollout, and the wait would give it away.
    if db.scalar(select(Session.id).filter_by(evaluator_id=who.id).where(IS_OPEN)):
        raise Refusal(
            409, "finish your open session first: a check could show which policy is which"
        )
    ask_for_check(policy)
    record(db, who, "policy.recheck", policy.name, reason)


def hide_policy(db: Transaction, who: Caller, policy: Policy, reason: str) -> None:
    """Leave a policy out of the boards, the list and the pool. Its results stay in the fit."""
    policy.hidden = True
    record(db, who, "policy.hide", policy.name, reason)


def unhide_policy(db: Transaction, who: Caller, policy: Policy, reason: str) -> None:
    """Show a hidden policy again."""
    policy.hidden = False
    record(db, who, "policy.unhide", policy.name, reason)


def follow_check(db: Transaction, event: PolicyChecked) -> None:
    """Update a policy's status, and what is known of its version, from the relay's latest check."""
    policy = db.get_one(Policy, event.policy_id, with_for_update={"key_share": True})
    health = db.get(PolicyHealth, policy.id)
    if health is None or health.revision != policy.revision:
        return
    sound = health.healthy and health.format_ok
    if sound:
        # A version keeps the weights and the way of playing chunks that first passed a check.
        policy.version.fingerprint = policy.version.fingerprint or health.fingerprint
        policy.version.execution = policy.version.execution or health.execution
    if sound and policy.status == PolicyStatus.SUBMITTED:
        policy.status = PolicyStatus.CHECKED
    elif not sound and event.after_failure and policy.status == PolicyStatus.APPROVED:
        policy.status, policy.paused_by = PolicyStatus.PAUSED, "arena"
        policy.pause_reason = "It failed in a session, and then failed the arena's own check."


def ask_for_check(policy: Policy) -> None:
    _check_present(policy)
    policy.revision += 1


def check_suits_platform(db: Transaction, policy: Policy, openpi: OpenpiConfig | None) -> None:
    """Refuse a platform without limits, and an openpi configuration for another one."""
    platform = runnable_platform(db, policy.platform)
    try:
        if openpi:
            openpi.config(platform)
    except MalformedConfig as error:
        raise Refusal(422, str(error), field="openpi_config", code="invalid") from None


def _check_present(policy: Policy) -> None:
    if policy.status in _GONE:
        raise Refusal(409, f"the policy is {policy.status}, so the arena contacts no server for it")


def check_operator_fields(who: Caller, **given: bool) -> None:
    for field, is_given in given.items():
        if is_given and not who.operator:
            raise Refusal(403, "only an operator may set this", field=field)
