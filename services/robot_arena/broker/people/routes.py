"""Accounts and organizations."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Select, func, select
from sqlalchemy.orm import joinedload

from robot_arena.broker.http.access import Access, caller
from robot_arena.broker.http.etags import check_etag, etag_of
from robot_arena.broker.http.routing import Reading, Writing, api_blueprint, from_row, paged, route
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
from robot_arena.wire.api.base import Page, PageQuery

blueprint = api_blueprint("People")


@route(blueprint, "GET", "/account", Access.ACCOUNT)
def get_own_account(db: Reading) -> api.Account:
    """The account that the token belongs to."""
    return _one_account(db, caller().id)


@route(blueprint, "GET", "/accounts", Access.OPERATOR)
def list_accounts(db: Reading, query: PageQuery) -> Page[api.Account]:
    """Every account, apart from evaluators known only from imports."""
    real = _accounts().where(~Account.imported).order_by(Account.email)
    return paged(db, real, query, _account)


@route(blueprint, "POST", "/accounts", Access.OPERATOR, status=201)
def create_account(db: Writing, body: api.NewAccount) -> api.Credentials:
    """Make an account. Its access code and token are shown only here."""
    record(db, caller(), "account.create", body.email, ", ".join(body.roles))
    return accounts.create_account(db, body)


@route(blueprint, "PATCH", "/accounts/<name:email>", Access.OPERATOR)
def change_account(db: Writing, email: str, body: api.AccountChange) -> api.Account:
    """Set an account's roles, training or cameras."""
    account = _locked_account(db, email, body.etag)
    accounts.change_account(account, body)
    change = body.model_dump_json(exclude_none=True, exclude={"etag"})
    record(db, caller(), "account.change", account.email, change)
    return _one_account(db, account.id)


@route(blueprint, "POST", "/accounts/<name:email>/credentials", Access.OPERATOR)
def reissue_credentials(db: Writing, email: str, body: api.Reissue) -> api.Credentials:
    """Replace the access code, the token or both."""
    account = _locked_account(db, email, body.etag)
    record(db, caller(), "account.reissue", account.email, ", ".join(body.kinds))
    return accounts.issue_credentials(db, account, body.kinds)


@route(blueprint, "POST", "/accounts/<name:email>/revocation", Access.OPERATOR)
def revoke_credentials(db: Writing, email: str, body: api.CredentialChoice) -> api.Account:
    """Revoke the access code, the token or both."""
    account = _locked_account(db, email)
    accounts.revoke_credentials(db, account, body.kinds)
    record(db, caller(), "account.revoke", account.email, ", ".join(body.kinds))
    return _one_account(db, account.id)


@route(blueprint, "GET", "/organizations", Access.PUBLIC)
def list_organizations(db: Reading, query: api.OrganizationQuery) -> Page[api.Organization]:
    """Every organization, with its aliases and the organizations related to it."""
    current = select(Organization).filter_by(merged_into_id=None).order_by(Organization.name)
    if query.name:
        key = organizations.spelling_key(query.name)
        current = current.join(Spelling).where(Spelling.key == key)
    return paged(db, current, query, _Directory(db).describe)


@route(blueprint, "POST", "/organizations", Access.OPERATOR)
def create_organization(db: Writing, body: api.NewOrganization) -> api.Organization:
    """Make an organization, unless one has this name or alias."""
    organization = organizations.ensure_organization(db, body.name)
    record(db, caller(), "organization.create", organization.name)
    return _Directory(db).describe(organization)


@route(blueprint, "POST", "/organizations/aliases", Access.OPERATOR)
def add_alias(db: Writing, body: api.Alias) -> api.Organization:
    """Confirm another spelling. Merging two organizations cannot be undone."""
    organization = organizations.add_alias(db, body.alias, body.organization)
    record(db, caller(), "organization.alias", organization.name, body.alias)
    return _Directory(db).describe(organization)


@route(blueprint, "POST", "/organizations/relations", Access.OPERATOR)
def relate_organizations(db: Writing, body: api.Relation) -> api.Organization:
    """Declare that two organizations may not judge each other's policies, or withdraw that."""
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
    return from_row(
        api.Account,
        account,
        organization=account.organization.name if account.organization else None,
        roles=roles,
        built_in=account.email == accounts.BUILT_IN_OPERATOR,
        has_code=code_id is not None,
        has_token=token_id is not None,
        etag=etag_of(account.id, roles, account.trained, code_id, token_id),
    )
