"""Which policies an evaluator can be given now, and who could pay for them."""

from contextlib import suppress
from functools import cache, lru_cache
from ipaddress import ip_address
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from sqlalchemy import Select, and_, bindparam, exists, func, or_, select

from robot_arena.core.credits.spending import credit_terms, with_credit
from robot_arena.core.database.tables.people import Account, Relation
from robot_arena.core.database.tables.policies import CURRENT_VERSION, Policy, PolicyVersion
from robot_arena.core.database.tables.relay import PolicyHealth
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.settings import Settings
from robot_arena.wire.api.policies import PolicyStatus

# The server passed its checks, and is the current version as far as is known.
READY = and_(
    PolicyHealth.healthy,
    PolicyHealth.format_ok,
    PolicyHealth.revision == Policy.revision,
    PolicyHealth.fingerprint.is_not_distinct_from(PolicyVersion.fingerprint),
    func.coalesce(PolicyHealth.execution == PolicyVersion.execution, True),
    ~Policy.weights_unconfirmed,
    ~Policy.hidden,
)


class Entrant(NamedTuple):
    id: int
    version_id: int
    comparisons: int
    baseline: bool
    owner_id: int | None
    url: str | None
    fingerprint: str | None
    # The owner's balance, less what its unsettled sessions will cost.
    credit: int

    def is_rival_of(self, other: "Entrant") -> bool:
        """Whether the two may be compared, which one server under two names may not."""
        if self.id == other.id or not (self.url and other.url):
            return self.id != other.id
        (port, place), (other_port, other_place) = _address(self.url), _address(other.url)
        # A server may have several names and ignore the path, which a fingerprint gives away.
        same_weights = self.fingerprint is not None and self.fingerprint == other.fingerprint
        return port != other_port or not (place == other_place or same_weights)


def entrants(
    db: Transaction,
    settings: Settings,
    organization_id: int,
    platform: str,
    offered: frozenset[str],
    status: PolicyStatus = PolicyStatus.APPROVED,
) -> list[Entrant]:
    """The policies that can be drawn for a station that offers these cameras."""
    values = {
        "organization": organization_id,
        "platform": platform,
        "status": status,
        **credit_terms(settings),
    }
    query = _entrants(conflicts=not is_one_lab(db, settings), direct=not settings.relay)
    rows = db.connection().execute(query, values).all()
    met = {needs for needs in {row[-1] for row in rows} if offered.issuperset(needs.split())}
    return [Entrant._make(row[:-1]) for row in rows if row[-1] in met]


def is_one_lab(db: Transaction, settings: Settings) -> bool:
    """Whether people may judge their own organization's policies."""
    if settings.conflict_rule != "auto":
        return settings.conflict_rule == "off"
    organizations = select(func.count(Account.organization_id.distinct())).where(~Account.imported)
    return db.execute(organizations).scalar_one() < 2


def has_stake(db: Transaction, organization_id: int) -> bool:
    owned = select(Policy.id).join(Account).where(_allied(organization_id), ~Policy.baseline)
    return bool(db.scalar(owned.where(Policy.status == PolicyStatus.APPROVED).limit(1)))


@lru_cache(maxsize=4096)
def _address(url: str) -> tuple[int, tuple[str, str, str]]:
    """The port, and the host, path and query, each in one spelling."""
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    with suppress(ValueError):
        number = ip_address(host)
        host = "localhost" if str(number) in ("127.0.0.1", "::1", "0.0.0.0") else str(number)
    port = parts.port or (443 if parts.scheme == "wss" else 80)
    return port, (host, parts.path.rstrip("/"), parts.query)


def _allied(organization: Any) -> Any:
    related = select(Relation.related_id).where(Relation.organization_id == organization)
    return or_(Account.organization_id == organization, Account.organization_id.in_(related))


@cache
def _entrants(*, conflicts: bool, direct: bool) -> Select[*tuple[Any, ...]]:
    query = (
        select(Policy.id, PolicyVersion.id, PolicyVersion.comparisons, Policy.baseline)
        .add_columns(Policy.owner_id, Policy.url, PolicyVersion.fingerprint)
        .join_from(Policy, PolicyVersion, CURRENT_VERSION)
        .join(PolicyHealth, PolicyHealth.policy_id == Policy.id)
        .where(READY, Policy.status == bindparam("status"))
        .where(Policy.platform == bindparam("platform"))
    )
    if conflicts:
        own = exists().where(Account.id == Policy.owner_id, _allied(bindparam("organization")))
        query = query.where(or_(Policy.baseline, ~own))
    if direct:
        # Only the relay can add a token, a path or a configuration.
        query = query.where(Policy.authorization.is_(None), Policy.openpi_config.is_(None))
        query = query.where(Policy.url.not_like("%://%/_%"), Policy.url.not_like("%?%"))
    return with_credit(query, Policy.owner_id).add_columns(PolicyHealth.needs)
