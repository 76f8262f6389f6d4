"""Sessions, their episodes and their files. Nothing here is ever deleted."""

from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, ForeignKey, Index, UniqueConstraint, and_, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from robot_arena.core.database.tables.base import Base, Created, Id, partial_index
from robot_arena.core.database.tables.people import Account, Organization
from robot_arena.core.database.tables.policies import PolicyVersion

# Spelt out, since a database uses a partial index only for a condition without parameters.
IS_OPEN = text("sessions.state = 'open'")


class Session(Base):
    """A task and a scene, with an episode for each of two or more labels."""

    __tablename__ = "sessions"
    __table_args__ = (
        partial_index("ix_sessions_open", "evaluator_id", where="state = 'open'"),
        partial_index(
            "ix_sessions_one_open",
            "evaluator_id",
            where="state = 'open' AND kind != 'round'",
            unique=True,
        ),
        Index(None, "evaluator_id", "id"),
        Index(None, "status", "closed_at"),
        Index(None, "organization_id", "closed_at"),
    )

    id: Mapped[Id]
    public_id: Mapped[str] = mapped_column(unique=True)
    kind: Mapped[str]  # SessionKind
    platform: Mapped[str] = mapped_column(default="DROID")
    # The platform's cameras at the draw. None stands for the official client's three.
    cameras: Mapped[list[Any] | None]
    evaluator_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"))
    organization_id: Mapped[int] = mapped_column(ForeignKey("organizations.id"))
    instruction: Mapped[str]
    # The policy that was drawn first, or the one on trial.
    first_policy_id: Mapped[int | None] = mapped_column(ForeignKey("policies.id"))
    # Who pays if it counts. None for a baseline, an uncharged pair, a trial or an import.
    payer_id: Mapped[int | None] = mapped_column(ForeignKey("accounts.id"))
    state: Mapped[str]  # SessionState: how it ended
    status: Mapped[str]  # SessionStatus: whether it counts, and if not, why
    # Between episodes A and B. A round of an experiment has none.
    preference: Mapped[str | None]
    feedback: Mapped[str] = mapped_column(default="")
    # The verdict as it arrived, which tells a repeat from a conflict.
    verdict: Mapped[dict[str, Any] | None]
    failed_label: Mapped[str | None]
    created_at: Mapped[Created]
    active_at: Mapped[Created]
    closed_at: Mapped[datetime | None]

    evaluator: Mapped[Account] = relationship(foreign_keys=[evaluator_id])
    organization: Mapped[Organization] = relationship()
    episodes: Mapped[list["Episode"]] = relationship(
        primaryjoin="and_(Episode.session_id == Session.id, Episode.cut_reason.is_(None))",
        order_by="Episode.label",
    )
    cut_episodes: Mapped[list["Episode"]] = relationship(
        primaryjoin="and_(Episode.session_id == Session.id, Episode.cut_reason.is_not(None))",
        order_by="Episode.id",
        viewonly=True,
    )
    holds: Mapped[list["Hold"]] = relationship(order_by="Hold.id", back_populates="session")

    def episode(self, label: str) -> "Episode":
        """The attempt that stands under this label. Raises KeyError if there is no such label."""
        return {episode.label: episode for episode in self.episodes}[label]


class Episode(Base):
    """One attempt by one policy version in a session. It exists from the draw on."""

    __tablename__ = "episodes"
    __table_args__ = (
        UniqueConstraint("session_id", "label", "attempt"),
        Index(None, "version_id", "session_id"),
    )

    id: Mapped[Id]
    session_id: Mapped[int] = mapped_column(ForeignKey("sessions.id"))
    label: Mapped[str]  # A to Z
    attempt: Mapped[int] = mapped_column(default=1)
    version_id: Mapped[int] = mapped_column(ForeignKey("policy_versions.id"))
    # A digest. None when the evaluator was given direct addresses.
    ticket: Mapped[str | None]
    progress: Mapped[float | None]
    # What the evaluator reported, where a policy's failure decided `progress` instead.
    overruled_progress: Mapped[float | None]
    success: Mapped[bool | None]
    camera: Mapped[str | None]  # the third-person view that the policy saw
    # Those of its Measures that have a value.
    measures: Mapped[dict[str, Any]] = mapped_column(server_default="{}")
    # None until its result arrives.
    reported_at: Mapped[datetime | None]
    # Why it was run again. None for the attempt that stands.
    cut_reason: Mapped[str | None]

    version: Mapped[PolicyVersion] = relationship(lazy="joined", innerjoin=True)
    uploads: Mapped[list["Upload"]] = relationship(order_by="Upload.id", back_populates="episode")


def episode_of(episode: type[Episode], label: str) -> ColumnElement[bool]:
    """The condition that joins `Session` to its standing episode of this label."""
    return and_(
        episode.session_id == Session.id, episode.label == label, episode.cut_reason.is_(None)
    )


class Correction(Base):
    """A change to a session's preference or scores, with the values that it replaces."""

    __tablename__ = "corrections"

    id: Mapped[Id]
    session_id: Mapped[int] = mapped_column(ForeignKey("sessions.id"), index=True)
    author_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"))
    reason: Mapped[str]
    # Only what changes, as in {"preference": "A", "progress": {"B": 0.08}}.
    before: Mapped[dict[str, Any]]
    after: Mapped[dict[str, Any]]
    state: Mapped[str]  # CorrectionState
    created_at: Mapped[Created]
    # The operator's answer to one that was held.
    decided_at: Mapped[datetime | None]
    decision_reason: Mapped[str | None]

    session: Mapped[Session] = relationship()
    author: Mapped[Account] = relationship()


class Upload(Base):
    """A file of an episode, byte for byte as it arrived."""

    __tablename__ = "uploads"

    id: Mapped[Id]
    episode_id: Mapped[int] = mapped_column(ForeignKey("episodes.id"), index=True)
    kind: Mapped[str]  # a camera, or TRAJECTORY
    key: Mapped[str] = mapped_column(unique=True)
    size: Mapped[int]
    # A later upload of the same kind took its place.
    replaced: Mapped[bool] = mapped_column(default=False)
    # An operator withdrew it from view. Its session still counts.
    taken_down_at: Mapped[datetime | None]
    created_at: Mapped[Created]

    episode: Mapped[Episode] = relationship(back_populates="uploads")


# An episode's files as they are shown: of the attempt that stands, not replaced or taken down.
SHOWN_UPLOAD = and_(Episode.cut_reason.is_(None), ~Upload.replaced, Upload.taken_down_at.is_(None))


class Hold(Base):
    """A reason why a session waits for the operator."""

    __tablename__ = "holds"
    __table_args__ = (UniqueConstraint("session_id", "kind"),)

    id: Mapped[Id]
    session_id: Mapped[int] = mapped_column(ForeignKey("sessions.id"))
    kind: Mapped[str]  # HoldKind
    detail: Mapped[str]
    created_at: Mapped[Created]
    decision: Mapped[str | None]  # accepted or rejected
    reason: Mapped[str | None]
    decided_at: Mapped[datetime | None]

    session: Mapped[Session] = relationship(back_populates="holds")
