"""Organizations and their accounts."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from robot_arena.core.database.tables.base import Base, Created, Id


class Organization(Base):
    __tablename__ = "organizations"

    id: Mapped[Id]
    name: Mapped[str]
    merged_into_id: Mapped[int | None] = mapped_column(ForeignKey("organizations.id"))
    created_at: Mapped[Created]


class Spelling(Base):
    """A name that means an organization: its own, or an alias that the operator confirmed."""

    __tablename__ = "organization_spellings"

    key: Mapped[str] = mapped_column(primary_key=True)
    text: Mapped[str]
    organization_id: Mapped[int] = mapped_column(ForeignKey("organizations.id"), index=True)


class Relation(Base):
    """Two organizations that may not judge each other's policies, stored in both directions."""

    __tablename__ = "organization_relations"

    organization_id: Mapped[int] = mapped_column(ForeignKey("organizations.id"), primary_key=True)
    related_id: Mapped[int] = mapped_column(ForeignKey("organizations.id"), primary_key=True)


class Account(Base):
    __tablename__ = "accounts"

    id: Mapped[Id]
    # Lower case. For an imported evaluator, whatever name the data gave.
    email: Mapped[str] = mapped_column(unique=True)
    pseudonym: Mapped[str] = mapped_column(unique=True)
    organization_id: Mapped[int | None] = mapped_column(ForeignKey("organizations.id"))
    operator: Mapped[bool] = mapped_column(default=False)
    evaluator: Mapped[bool] = mapped_column(default=False)
    submitter: Mapped[bool] = mapped_column(default=False)
    trained: Mapped[bool] = mapped_column(default=False)
    # Known only from imported data: no credentials and no credit.
    imported: Mapped[bool] = mapped_column(default=False)
    station: Mapped[dict[str, Any] | None]
    # The counted sessions that it pays for.
    paid_sessions: Mapped[int] = mapped_column(server_default="0")
    created_at: Mapped[Created]

    organization: Mapped[Organization | None] = relationship()


class Credential(Base):
    __tablename__ = "credentials"

    id: Mapped[Id]
    account_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"), index=True)
    kind: Mapped[str]  # code or token
    digest: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[Created]
    revoked_at: Mapped[datetime | None]
