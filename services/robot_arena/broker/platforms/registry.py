"""Storing platforms, and refusing names that have no description."""

from sqlalchemy import select, union, update

from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.integrity.operator_log import record
from robot_arena.core.database.tables.platforms import PlatformDescription
from robot_arena.core.database.tables.policies import Policy
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.platforms import find_platform
from robot_arena.wire.api.platforms import StoredPlatform, no_limits
from robot_arena.wire.platforms import BUILT_IN, Platform

# How many names a refusal lists.
_NAMES_SHOWN = 20


def platform_names(db: Transaction) -> list[str]:
    """Every platform that is built in, is described, or has a policy."""
    stored = db.scalars(union(select(PlatformDescription.name), select(Policy.platform)))
    return sorted({*BUILT_IN, *stored})


def stored_platform(db: Transaction, name: str, status: int = 404) -> StoredPlatform:
    """A known platform, described or not. An unknown name is refused with `status`."""
    description = find_platform(db, name)
    if description is None and name not in (names := platform_names(db)):
        raise Refusal(
            status,
            f"there is no platform {name!r}; the arena has {', '.join(names[:_NAMES_SHOWN])}, "
            "and an operator adds others with `arena platform add FILE`",
            field="platform",
            code="unknown_platform",
        )
    return StoredPlatform(name=name, built_in=name in BUILT_IN, description=description)


def runnable_platform(db: Transaction, name: str, status: int = 422) -> Platform:
    """The description of a platform on which robots may move."""
    if description := find_platform(db, name):
        return description
    stored_platform(db, name, status)
    raise Refusal(409, no_limits(name), field="platform", code="no_limits")


def store_platform(db: Transaction, who: Caller, platform: Platform, *, replace: bool) -> None:
    """Add a description. Its policies leave the pool until they pass the format check on it."""
    lock(db, "platforms")
    name, stored = platform.name, find_platform(db, platform.name)
    if stored == platform:
        return
    if name in BUILT_IN:
        raise Refusal(409, f"{name} is built in; give yours another name", field="name")
    if stored and not replace:
        changed = [key for key, value in platform if value != getattr(stored, key)]
        raise Refusal(
            409,
            f"the stored {name} differs in {', '.join(changed)}; to change it, "
            "run `arena platform add FILE --replace`",
            field="name",
        )
    db.add(PlatformDescription(name=name, description=platform.to_mapping()))
    db.execute(update(Policy).filter_by(platform=name).values(revision=Policy.revision + 1))
    record(db, who, "platform.replace" if stored else "platform.add", name)
    db.flush()
