"""Requests for boards that are computed on demand."""

from typing import Any

from sqlalchemy import false
from sqlalchemy.orm import Mapped, mapped_column

from robot_arena.core.database.tables.base import Base, Created, Id


class BoardRequest(Base):
    """A board that is not computed ahead: a filter or a dry run. The ranking worker answers it."""

    __tablename__ = "board_requests"

    id: Mapped[Id]
    # A digest of the question and of the data's version, so that equal requests share one fit.
    key: Mapped[str] = mapped_column(unique=True)
    question: Mapped[dict[str, Any]]
    asker: Mapped[str | None]  # a digest of the account or address; none for a dry run
    urgent: Mapped[bool] = mapped_column(server_default=false())  # an operator's or evaluator's
    created_at: Mapped[Created]
