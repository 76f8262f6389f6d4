"""Changing a policy's server, and releasing new weights as a version."""

from itertools import count
from typing import Any

from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.integrity.operator_log import record
from robot_arena.broker.policies.admission import (
    ask_for_check,
    check_operator_fields,
    check_suits_platform,
)
from robot_arena.broker.policies.names import check_free, full_title, update_titles
from robot_arena.broker.policies.pool import is_one_lab
from robot_arena.core.clock import now
from robot_arena.core.database.tables.policies import Policy, PolicyVersion
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.kinds import CatalogChanged
from robot_arena.core.events.outbox import announce
from robot_arena.core.settings import Settings
from robot_arena.wire.api.imports import policy_key
from robot_arena.wire.api.policies import PolicyChange, PolicyStatus, Release

MAX_VERSIONS = 200

_SERVER = {"url", "authorization", "openpi_config"}


def change_policy(
    db: Transaction, settings: Settings, who: Caller, policy: Policy, change: PolicyChange
) -> None:
    check_operator_fields(who, baseline=change.baseline is not None)
    if change.version and change.same_weights is not False:
        raise Refusal(422, "names new weights, so say that the weights are new", field="version")
    if change.openpi_config:
        check_suits_platform(db, policy, change.openpi_config)
    values = _given(change, "same_weights", "version")
    policy.weights_unconfirmed |= change.url not in (None, policy.url)
    if values.keys() & _SERVER:
        ask_for_check(policy)
    if "open_source" in values:
        announce(db, CatalogChanged())
    for name, value in values.items():
        setattr(policy, name, value)
    given = change.model_dump(exclude_unset=True, exclude={"etag"})
    record(db, who, "policy.change", policy.name, ", ".join(given))
    if change.same_weights:
        policy.weights_unconfirmed = False
    elif change.same_weights is False:
        if not policy.weights_unconfirmed:
            # Otherwise a repeated request would release a second version.
            message = "the address has not changed; for new weights behind it, release a version"
            raise Refusal(409, message)
        release = Release(version=change.version or _next_number(policy))
        release_version(db, settings, who, policy, release)


def release_version(
    db: Transaction, settings: Settings, who: Caller, policy: Policy, release: Release
) -> None:
    """Start a version with no results. An imported policy needs no server for it."""
    lock(db, "policies")
    if policy_key(release.version) in (policy_key(each.name) for each in policy.versions):
        raise Refusal(409, f"it already has a version {release.version!r}", field="version")
    if len(policy.versions) >= MAX_VERSIONS:
        raise Refusal(409, f"a policy can have {MAX_VERSIONS} versions", field="version")
    titles = [full_title(policy.name, name) for name in (policy.version.name, release.version)]
    check_free(db, titles, policy, "version")
    if release.openpi_config:
        check_suits_platform(db, policy, release.openpi_config)
    server = _given(release, "version", "reason")
    if server or policy.status != PolicyStatus.INACTIVE:
        ask_for_check(policy)
        _readmit(db, settings, who, policy)
    for name, value in server.items():
        setattr(policy, name, value)
    policy.weights_unconfirmed, policy.version.replaced_at = False, now()
    update_titles(db, policy)
    policy.versions.append(PolicyVersion(name=release.version, title=policy.name))
    record(db, who, "policy.release", titles[1], release.reason or "")


def _readmit(db: Transaction, settings: Settings, who: Caller, policy: Policy) -> None:
    """Approval carries over only for the operator of an arena that is one lab's own."""
    own_lab = who.operator and is_one_lab(db, settings)
    if own_lab and policy.status == PolicyStatus.PAUSED and policy.paused_by != "arena":
        return
    approved = own_lab and policy.status in (PolicyStatus.APPROVED, PolicyStatus.PAUSED)
    policy.status = PolicyStatus.APPROVED if approved else PolicyStatus.SUBMITTED
    policy.paused_by = policy.pause_reason = None


def _given(request: PolicyChange | Release, *others: str) -> dict[str, Any]:
    """The columns to set. Null takes a token or a configuration away, and else changes nothing."""
    values = request.model_dump(mode="json", exclude={"etag", *others}, exclude_unset=True)
    return {k: v for k, v in values.items() if v is not None or k in _SERVER - {"url"}}


def _next_number(policy: Policy) -> str:
    taken = {version.name for version in policy.versions}
    return next(name for name in map(str, count(len(taken) + 1)) if name not in taken)
