"""Accounts and organizations."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Select, func, select
from sqlalchemy.orm import joinedload

from robot_arena.broker.http.access import Access, caller
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.etags import check_etag, etag_of
from robot_arena.broker.http.routing import api_blueprint, paged, route
from robot_arena.broker.integrity.operator_log import record
from robot_arena.broker.people import accounts, organizations
from robot_arena.core.database.tables.people import (
    Account,
    Credential,
    Organization,
    Relation,
    Spelling,
)
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.wire.api import people as api
from robot_arena.wire.api.base import PageQuery

blueprint = api_blueprint("People")


@route(blueprint, "GET", "/account", Access.ACCOUNT)
def get_own_account() -> api.Account:
    """The account that the token belongs to."""
    with runtime().database.read() as db:
        return _one_account(db, caller().id)


@route(blueprint, "GET", "/accounts", Access.OPERATOR)
def list_accounts(query: PageQuery) -> api.AccountPage:
    """Every account, apart from evaluators known only from imports."""
    with runtime().database.read() as db:
        real = _accounts().where(~Account.imported).order_by(Account.email)
        return api.AccountPage(**paged(db, real, query, _account))


@route(blueprint, "POST", "/accounts", Access.OPERATOR, status=201)
def create_account(body: api.NewAccount) -> api.Credentials:
    """Make an account. Its access code and token are shown only here."""
    with runtime().database.write() as db:
        record(db, caller(), "account.create", body.email, ", ".join(body.roles))
        return accounts.create_account(db, body)


@route(blueprint, "PATCH", "/accounts/<name:email>", Access.OPERATOR)
def change_account(email: str, body: api.AccountChange) -> api.Account:
    """Set an account's roles, training or cameras."""
    with runtime().database.write() as db:
        account = _locked_account(db, email, body.etag)
        accounts.change_account(account, body)
        change = body.model_dump_json(exclude_none=True, exclude={"etag"})
        record(db, caller(), "account.change", account.email, change)
        return _one_account(db, account.id)


@route(blueprint, "POST", "/accounts/<name:email>/credentials", Access.OPERATOR)
def reissue_credentials(email: str, body: api.Reissue) -> api.Credentials:
    """Replace the access code, the token or both."""
    with runtime().database.write() as db:
        account = _locked_account(db, email, body.etag)
        record(db, caller(), "account.reissue", account.email, ", ".join(body.kinds))
        return accounts.issue_credentials(db, account, body.kinds)


@route(blueprint, "POST", "/accounts/<name:email>/revocation", Access.OPERATOR)
def revoke_credentials(email: str, body: api.CredentialChoice) -> api.Account:
    """Revoke the access code, the token or both."""
    with runtime().database.write() as db:
        account = _locked_account(db, email)
        accounts.revoke_credentials(db, account, body.kinds)
        record(db, caller(), "account.revoke", account.email, ", ".join(body.kinds))
        return _one_account(db, account.id)


@route(blueprint, "GET", "/organizations", Access.PUBLIC)
def list_organizations(query: api.OrganizationQuery) -> api.OrganizationPage:
    """Every organization, with its aliases and the organizations related to it."""
    with runtime().database.read() as db:
        current = select(Organization).filter_by(merged_into_id=None).order_by(Organization.name)
        if query.name:
            key = organizations.spelling_key(query.name)
            current = current.join(Spelling).where(Spelling.key == key)
        return api.OrganizationPage(**paged(db, current, query, _Directory(db).describe))


@route(blueprint, "POST", "/organizations", Access.OPERATOR)
def create_organization(body: api.NewOrganization) -> api.Organization:
    """Make an organization, unless one has this name or alias."""
    with runtime().database.write() as db:
        organization = organizations.ensure_organization(db, body.name)
        record(db, caller(), "organization.create", organization.name)
        return _Directory(db).describe(organization)


@route(blueprint, "POST", "/organizations/aliases", Access.OPERATOR)
def add_alias(body: api.Alias) -> api.Organization:
    """Confirm another spelling. Merging two organizations cannot be undone."""
    with runtime().database.write() as db:
        organization = organizations.add_alias(db, body.alias, body.organization)
        record(db, caller(), "organization.alias", organization.name, body.alias)
        return _Directory(db).describe(organization)


@route(blueprint, "POST", "/organizations/relations", Access.OPERATOR)
def relate_organizations(body: api.Relation) -> api.Organization:
    """Declare that two organizations may not judge each other's policies, or withdraw that."""
    with runtime().database.write() as db:
        one = organizations.named_organization(db, body.organization)
        other = organizations.named_organization(db, body.other, "other")
        organizations.set_related(db, one.id, other.id, body.related)
        action = "organization.relate" if body.related else "organization.unrelate"
        record(db, caller(), action, one.name, other.name)
        return _Directory(db).describe(one)


class _Directory:
    def __init__(self, db: Transaction) -> None:
        self._spellings: defaultdict[int, list[str]] = defaultdict(list)
        self._related: defaultdict[int, list[str]] = defaultdict(list)
        for owner, text in db.execute(select(Spelling.organization_id, Spelling.text)):
            self._spellings[owner].append(text)
        related = select(Relation.organization_id, Organization.name)
        for owner, name in db.execute(related.where(Organization.id == Relation.related_id)):
            self._related[owner].append(name)

    def describe(self, organization: Organization) -> api.Organization:
        return api.Organization(
            name=organization.name,
            aliases=sorted(set(self._spellings[organization.id]) - {organization.name}),
            related=sorted(self._related[organization.id]),
        )


def _locked_account(db: Transaction, email: str, etag: str | None = None) -> Account:
    lock(db, "accounts")
    account = accounts.named_account(db, email)
    message = f"the credentials or roles of {account.email} have changed since you looked"
    check_etag(etag, _one_account(db, account.id).etag, message)
    return account


def _accounts() -> Select[*tuple[Any, ...]]:
    """Each account, with the ids of its live access code and token."""
    live = select(func.max(Credential.id)).where(
        Credential.account_id == Account.id, Credential.revoked_at.is_(None)
    )
    ids = (live.where(Credential.kind == kind).label(kind) for kind in ("code", "token"))
    return select(Account, *ids).options(joinedload(Account.organization))


def _one_account(db: Transaction, account_id: int) -> api.Account:
    return _account(*db.execute(_accounts().where(Account.id == account_id)).one())


def _account(account: Account, code_id: int | None, token_id: int | None) -> api.Account:
    roles = [role for role in api.Role if getattr(account, role)]
    return api.Account(
        email=account.email,
        pseudonym=account.pseudonym,
        organization=account.organization.name if account.organization else None,
        roles=roles,
        trained=account.trained,
        station=api.Station(**account.station) if account.station else None,
        built_in=account.email == accounts.BUILT_IN_OPERATOR,
        has_code=code_id is not None,
        has_token=token_id is not None,
        created_at=account.created_at,
        etag=etag_of(account.id, roles, account.trained, code_id, token_id),
    )
