"""Voids, and the log of operators' actions."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from robot_arena.core.database.tables.base import Base, Created, Id
from robot_arena.core.database.tables.people import Account, Organization
from robot_arena.core.database.tables.sessions import Session


class Void(Base):
    """Excludes a session, or an evaluator's or organization's sessions closed in a period."""

    __tablename__ = "voids"

    id: Mapped[Id]
    session_id: Mapped[int | None] = mapped_column(ForeignKey("sessions.id"))
    evaluator_id: Mapped[int | None] = mapped_column(ForeignKey("accounts.id"))
    organization_id: Mapped[int | None] = mapped_column(ForeignKey("organizations.id"))
    since: Mapped[datetime | None]
    until: Mapped[datetime | None]
    reason: Mapped[str]
    author_id: Mapped[int | None] = mapped_column(ForeignKey("accounts.id"))
    # How many sessions stopped counting when it was made.
    sessions: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[Created]
    restored_at: Mapped[datetime | None]
    restore_reason: Mapped[str | None]

    session: Mapped[Session | None] = relationship()
    evaluator: Mapped[Account | None] = relationship(foreign_keys=[evaluator_id])
    author: Mapped[Account | None] = relationship(foreign_keys=[author_id])
    organization: Mapped[Organization | None] = relationship()


class OperatorAction(Base):
    __tablename__ = "operator_log"

    id: Mapped[Id]
    actor_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"))
    action: Mapped[str]
    subject: Mapped[str]
    reason: Mapped[str] = mapped_column(default="")
    created_at: Mapped[Created]

    actor: Mapped[Account] = relationship()
