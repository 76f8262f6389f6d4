"""Stored descriptions of robots."""

from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from robot_arena.core.database.tables.base import Base, Created, Id


class PlatformDescription(Base):
    """A platform that is not built in. The latest row of a name is in force."""

    __tablename__ = "platform_descriptions"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(index=True)
    # A Platform, in its file form.
    description: Mapped[dict[str, Any]]
    created_at: Mapped[Created]
