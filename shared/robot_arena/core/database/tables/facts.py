"""What holds for the whole arena."""

from sqlalchemy.orm import Mapped, mapped_column

from robot_arena.core.database.tables.base import Base

SIMULATED = "simulated"


class Fact(Base):
    """Something true of the whole arena, such as that its data is simulated."""

    __tablename__ = "facts"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]
