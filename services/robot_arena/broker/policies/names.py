"""What policies and their versions are called, now and formerly."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import select

from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.integrity.operator_log import record
from robot_arena.core.database.tables.experiments import IN_EXPERIMENT
from robot_arena.core.database.tables.policies import FormerName, Policy, PolicyVersion
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.kinds import CatalogChanged
from robot_arena.core.events.outbox import announce
from robot_arena.wire.api.imports import policy_key
from robot_arena.wire.api.policies import Renaming

MAX_RENAMES = 100


def full_title(policy_name: str, version_name: str) -> str:
    return f"{policy_name}@{version_name}"


def versions_named(db: Transaction, names: Iterable[str]) -> dict[str, PolicyVersion]:
    """The versions that these names lead to, by `policy_key`. Unknown names are left out.

    A policy's name, present or former, means its current version, and NAME@VERSION any version.
    """
    former: defaultdict[int, list[str]] = defaultdict(list)
    for policy_id, name in db.execute(select(FormerName.policy_id, FormerName.name)):
        former[policy_id].append(name)
    columns = (PolicyVersion.id, PolicyVersion.name, PolicyVersion.replaced_at)
    every = select(Policy.id, Policy.name, *columns).join(PolicyVersion)
    full, plain = {}, {}
    for policy_id, present, version_id, version, replaced_at in db.execute(every):
        for name in (present, *former[policy_id]):
            full[policy_key(full_title(name, version))] = version_id
            if replaced_at is None:
                plain[policy_key(name)] = version_id
    ids = full | plain
    keys = ids.keys() & set(map(policy_key, names))
    return {key: db.get_one(PolicyVersion, ids[key]) for key in keys}


def find_version(db: Transaction, name: str) -> PolicyVersion | None:
    exact = db.scalar(select(PolicyVersion).filter_by(title=name))
    return exact or versions_named(db, [name]).get(policy_key(name))


def named_version(db: Transaction, name: str, field: str = "name") -> PolicyVersion:
    if (version := find_version(db, name)) and version.policy.status != IN_EXPERIMENT:
        return version
    raise Refusal(404, f"there is no policy {name!r}", field=field)


def check_free(db: Transaction, names: Iterable[str], own: Policy | None, field: str) -> None:
    """Refuse a name that leads to another policy. Hold the lock "policies" until it is stored."""
    for version in versions_named(db, names).values():
        if version.policy is not own:
            message = f"that name already leads to the policy {version.policy.name!r}"
            raise Refusal(409, message, field=field)


def update_titles(db: Transaction, policy: Policy) -> None:
    """Give each version the title that boards and reports will now use."""
    for version in policy.versions:
        version.title = (
            full_title(policy.name, version.name) if version.replaced_at else policy.name
        )
    db.flush()
    announce(db, CatalogChanged())


def rename_policy(db: Transaction, who: Caller, policy: Policy, request: Renaming) -> None:
    old, new, reason = policy.name, request.name, request.reason or ""
    if new == old:
        return
    lock(db, "policies")
    titles = [full_title(new, version.name) for version in policy.versions]
    check_free(db, [new, *titles], policy, "name")
    former = db.scalars(select(FormerName.name).filter_by(policy_id=policy.id)).all()
    if len(former) >= MAX_RENAMES:
        raise Refusal(409, f"a policy can be renamed {MAX_RENAMES} times", field="name")
    own = (full_title(name, each.name) for name in (old, *former) for each in policy.versions)
    if policy_key(new) in map(policy_key, own):
        raise Refusal(409, "that is the name of one of its versions", field="name")
    db.add(FormerName(policy_id=policy.id, name=old, author_id=who.id, reason=reason))
    policy.name = new
    update_titles(db, policy)
    record(db, who, "policy.rename", f"{old} to {new}", reason)
