"""Scene labels and policy reports."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from robot_arena.core.tables.base import Base, Created


class SceneLabel(Base):
    __tablename__ = "scene_labels"

    session_id: Mapped[int] = mapped_column(ForeignKey("sessions.id"), primary_key=True)
    category: Mapped[str] = mapped_column(index=True)
    created_at: Mapped[Created]
