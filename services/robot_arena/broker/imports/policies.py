"""The policies that an import names."""

from collections.abc import Collection, Mapping

from sqlalchemy import select

from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.policies.names import versions_named
from robot_arena.core.database.tables.policies import Policy, PolicyVersion
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.events.kinds import CatalogChanged
from robot_arena.core.events.outbox import announce
from robot_arena.wire.api.imports import MAX_POLICIES, ImportBatch, ImportedSession, policy_key
from robot_arena.wire.api.policies import PolicyStatus

Policies = dict[str, PolicyVersion]
"""The version that each name leads to, by `policy_key`."""


def check_board_size(db: Transaction, planned: Mapping[str, Collection[str]]) -> None:
    """Refuse names that would give a platform's board more policies than it can rank."""
    for platform, names in planned.items():
        on_board = select(PolicyVersion.id).join(Policy).where(PolicyVersion.comparisons > 0)
        ranked = set(db.scalars(on_board.where(Policy.platform == platform)))
        keys = set(map(policy_key, names))
        if len(ranked) + len(keys) <= MAX_POLICIES:
            continue
        known = versions_named(db, names)
        total = len(ranked | {each.id for each in known.values()}) + len(keys) - len(known)
        if total > max(MAX_POLICIES, len(ranked)):
            raise Refusal(
                409,
                f"this import would give {platform} {total:,} policies, and a board ranks up to"
                f" {MAX_POLICIES:,}. Import fewer, or give them another platform",
            )


def add_policies(db: Transaction, session: ImportedSession, policies: Policies) -> None:
    first = policies.get(policy_key(session.policy_a))
    platform = first.policy.platform if first else session.platform
    for name in session.policies:
        if policy_key(name) not in policies:
            db.add(policy := Policy(name=name, platform=platform, status=PolicyStatus.INACTIVE))
            policies[policy_key(name)] = policy.version


def keep_versions(session: ImportedSession, old: Session, policies: Policies) -> None:
    """Name the versions that `old` had, since a policy's name may by now mean other weights."""
    earlier = {each.version.policy_id: each.version for each in old.episodes}

    def title(name: str) -> str:
        version = policies.get(policy_key(name))
        if version is None or policy_key(name).endswith(policy_key(f"@{version.name}")):
            return name
        version = earlier.get(version.policy_id, version)
        policies[policy_key(version.title)] = version
        return version.title

    if len(earlier) == len(old.episodes):  # else it compared two versions of one policy
        session.policy_a, session.policy_b = title(session.policy_a), title(session.policy_b)
        for episode in session.episodes:
            episode.policy = title(episode.policy)


def note_open_source(db: Transaction, batch: ImportBatch, policies: Policies) -> None:
    """Record what the batch says of each policy for which the arena has no answer."""
    said = dict.fromkeys(batch.closed_source, False) | dict.fromkeys(batch.open_source, True)
    unknown = [
        (version.policy, answer)
        for name, answer in said.items()
        if (version := policies.get(policy_key(name))) and version.policy.open_source is None
    ]
    for policy, answer in unknown:
        policy.open_source = answer
    if unknown:
        announce(db, CatalogChanged())
