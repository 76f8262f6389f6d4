"""The rows of imported tables."""

from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from robot_arena.core.database.tables.base import Base, Id
from robot_arena.core.database.tables.sessions import Session


class ImportedRow(Base):
    """A row of an imported table that had no UUID, and the session that stands for it."""

    __tablename__ = "imported_rows"
    __table_args__ = (UniqueConstraint("sheet", "number"),)

    id: Mapped[Id]
    sheet: Mapped[str]
    # Given once to each row, where `place` follows the row as the sheet changes.
    number: Mapped[int]
    place: Mapped[int]
    # As they were last imported, to recognise the row in any sheet.
    cells: Mapped[dict[str, Any]]
    session_id: Mapped[int] = mapped_column(ForeignKey("sessions.id"), index=True)

    session: Mapped[Session] = relationship(lazy="joined", innerjoin=True)
