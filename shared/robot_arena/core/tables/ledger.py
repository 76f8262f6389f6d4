"""The credit ledger."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from robot_arena.core.tables.base import Base, Created, Id


class Entry(Base):
    """One side of a transfer. A transfer's entries sum to zero, and none is ever changed."""

    __tablename__ = "ledger_entries"

    id: Mapped[Id]
    transfer: Mapped[str] = mapped_column(index=True)
    # None is the arena itself.
    account_id: Mapped[int | None] = mapped_column(ForeignKey("accounts.id"), index=True)
    pocket: Mapped[str]  # granted or earned
    amount: Mapped[int]
    kind: Mapped[str]
    session_id: Mapped[int | None] = mapped_column(ForeignKey("sessions.id"), index=True)
    created_at: Mapped[Created]


class Balance(Base):
    """The sums of an account's entries, kept so that a draw does not add them up."""

    __tablename__ = "balances"

    account_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"), primary_key=True)
    granted: Mapped[int] = mapped_column(default=0)
    earned: Mapped[int] = mapped_column(default=0)
