"""Access codes, tokens and relay tickets. Only their digests are stored."""

import hashlib
import secrets


def new_secret(prefix: str) -> str:
    # Hex survives YAML, URLs and a double click.
    return f"{prefix}_{secrets.token_hex(16)}"


def digest(secret: str) -> str:
    """A fast hash is enough: a secret is 128 random bits, not a password."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def new_ticket(session_id: str) -> str:
    return new_secret(session_id)


def session_of_ticket(ticket: str) -> str:
    """The public id of the session that a ticket claims to belong to."""
    return ticket.rpartition("_")[0]
