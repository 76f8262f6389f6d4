"""Policies, their versions and their former names."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint, and_
from sqlalchemy.orm import Mapped, mapped_column, relationship

from robot_arena.core.database.tables.base import Base, Created, Id, partial_index
from robot_arena.core.database.tables.people import Account

FIRST_VERSION = "1"


class Policy(Base):
    __tablename__ = "policies"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(unique=True)
    platform: Mapped[str] = mapped_column(default="DROID")
    status: Mapped[str]  # PolicyStatus
    owner_id: Mapped[int | None] = mapped_column(ForeignKey("accounts.id"))
    description: Mapped[str] = mapped_column(default="")
    # None where imported data does not say.
    open_source: Mapped[bool | None]
    baseline: Mapped[bool] = mapped_column(default=False)
    # None for an imported policy, whose address is not kept.
    url: Mapped[str | None]
    # The Authorization header's value. The relay has to send it, so it cannot be hashed.
    authorization: Mapped[str | None]
    # An OpenpiConfig for a plain openpi server, which does not state its own.
    openpi_config: Mapped[dict[str, Any] | None]
    # A Playback, which the relay lays over the server's handshake.
    playback: Mapped[dict[str, Any] | None]
    # Raised to ask for a new format check.
    revision: Mapped[int] = mapped_column(default=1)
    paused_by: Mapped[str | None]  # owner, operator or arena
    pause_reason: Mapped[str | None]
    # Its address changed, and nobody has said whether its weights did.
    weights_unconfirmed: Mapped[bool] = mapped_column(default=False)
    # Left out of lists, boards and the pool. Its results stay in the fit.
    hidden: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[Created]

    owner: Mapped[Account | None] = relationship()
    versions: Mapped[list["PolicyVersion"]] = relationship(
        order_by="PolicyVersion.id", back_populates="policy"
    )

    def __init__(self, *, name: str, version: str = FIRST_VERSION, **columns: Any) -> None:
        super().__init__(name=name, versions=[PolicyVersion(name=version, title=name)], **columns)

    @property
    def version(self) -> "PolicyVersion":
        """The current version."""
        return self.versions[-1]


class PolicyVersion(Base):
    """One set of weights, and one way of running them. Results belong to a version."""

    __tablename__ = "policy_versions"
    __table_args__ = (
        UniqueConstraint("policy_id", "name"),
        partial_index(
            "ix_policy_versions_current", "policy_id", where="replaced_at IS NULL", unique=True
        ),
    )

    id: Mapped[Id]
    policy_id: Mapped[int] = mapped_column(ForeignKey("policies.id"))
    name: Mapped[str]
    # What boards and exports call it: the policy's name while it is current, then NAME@VERSION.
    title: Mapped[str] = mapped_column(unique=True)
    # The first fingerprint of its weights that its server stated.
    fingerprint: Mapped[str | None]
    # Likewise, the first `PolicyHealth.execution`.
    execution: Mapped[str | None]
    # Kept in step with counted sessions, so that a draw does not count them.
    comparisons: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[Created]
    replaced_at: Mapped[datetime | None]

    policy: Mapped[Policy] = relationship(back_populates="versions")


# Joins a policy to its current version.
CURRENT_VERSION = and_(PolicyVersion.policy_id == Policy.id, PolicyVersion.replaced_at.is_(None))


class FormerName(Base):
    """A name that a policy had before it was renamed, and that still leads to it."""

    __tablename__ = "policy_former_names"

    id: Mapped[Id]
    policy_id: Mapped[int] = mapped_column(ForeignKey("policies.id"))
    name: Mapped[str] = mapped_column(index=True)
    author_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"))
    reason: Mapped[str]
    created_at: Mapped[Created]
