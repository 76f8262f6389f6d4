"""Accounts and their credentials."""

import secrets
from collections.abc import Collection

from sqlalchemy import or_, select, update

from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.people.organizations import ensure_organization
from robot_arena.core.clock import now
from robot_arena.core.database.tables.people import Account, Credential
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.kinds import AccountCreated
from robot_arena.core.events.outbox import announce
from robot_arena.core.secrets import digest, new_secret
from robot_arena.wire.api.people import AccountChange, Credentials, NewAccount, Role, Station

BUILT_IN_OPERATOR = "operator@localhost"
# The kind of credential that commands on the arena's own machine use. No route replaces it.
LOCAL = "local"


def new_pseudonym() -> str:
    """A random public name. A hash of the address could be checked against a guess."""
    return f"evaluator-{secrets.token_hex(6)}"


def named_account(db: Transaction, name: str, field: str = "email") -> Account:
    either = or_(Account.email == name.lower(), Account.pseudonym == name.lower())
    if account := db.scalar(select(Account).where(either).order_by(Account.id)):
        return account
    raise Refusal(404, f"there is no account {name!r}", field=field)


def create_account(db: Transaction, request: NewAccount) -> Credentials:
    """Make an account. Someone known from imported data keeps their pseudonym and sessions."""
    lock(db, "accounts")
    account = db.scalar(select(Account).filter_by(email=request.email))
    if account and not account.imported:
        raise Refusal(409, f"{request.email} already has an account", field="email")
    organization = ensure_organization(db, request.organization)
    db.add(account := account or Account(email=request.email, pseudonym=new_pseudonym()))
    account.imported, account.organization = False, organization
    change_account(account, request)
    db.flush()
    announce(db, AccountCreated(account.id))
    return issue_credentials(db, account, ("code", "token"))


def change_account(account: Account, change: AccountChange | NewAccount) -> None:
    if change.roles is not None:
        if account.email == BUILT_IN_OPERATOR:
            raise Refusal(409, "the built-in operator's roles are fixed", field="roles")
        for role in Role:
            setattr(account, role, role in change.roles)
    if change.trained is not None:
        account.trained = change.trained
    if change.station is not None:
        given = change.station.model_dump(exclude_unset=True)
        account.station = (account.station or Station().model_dump()) | given


def issue_credentials(db: Transaction, account: Account, kinds: Collection[str]) -> Credentials:
    """Revoke the account's credentials of these kinds, and return new ones."""
    if account.imported:
        raise Refusal(409, "known only from imported data; make the account first", field="email")
    revoke_credentials(db, account, kinds)
    issued = {kind: new_secret(kind) for kind in kinds}
    for kind, secret in issued.items():
        db.add(Credential(account_id=account.id, kind=kind, digest=digest(secret)))
    return Credentials(
        email=account.email,
        organization=account.organization.name if account.organization else None,
        code=issued.get("code"),
        token=issued.get("token"),
    )


def revoke_credentials(db: Transaction, account: Account, kinds: Collection[str]) -> None:
    live = update(Credential).filter_by(account_id=account.id, revoked_at=None)
    db.execute(live.where(Credential.kind.in_(kinds)).values(revoked_at=now()))


def is_usable(db: Transaction, token: str) -> bool:
    return bool(db.scalar(select(Credential.id).filter_by(digest=digest(token), revoked_at=None)))


def set_operator_token(
    db: Transaction, token: str, kind: str = "token", *, replace: bool = True
) -> None:
    """Gives the built-in operator this credential, unless it was revoked before."""
    lock(db, "accounts")
    if db.scalar(select(Credential.id).filter_by(digest=digest(token))):
        return
    account = db.scalar(select(Account).filter_by(email=BUILT_IN_OPERATOR))
    if account is None:
        db.add(account := Account(email=BUILT_IN_OPERATOR, pseudonym="operator", operator=True))
        db.flush()
        announce(db, AccountCreated(account.id))
    if replace:
        revoke_credentials(db, account, [kind])
    db.add(Credential(account_id=account.id, kind=kind, digest=digest(token)))
