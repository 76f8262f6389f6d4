"""Experiments. The broker writes them, apart from their results, which are the ranking worker's."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from robot_arena.core.database.tables.base import Base, Created, Id, partial_index
from robot_arena.core.database.tables.people import Organization
from robot_arena.core.database.tables.policies import PolicyVersion
from robot_arena.core.database.tables.sessions import Session

# The status of a policy that exists for one experiment. No route lists it or finds it by name.
IN_EXPERIMENT = "experiment"


class Experiment(Base):
    __tablename__ = "experiments"
    __table_args__ = (Index(None, "organization_id", "name"),)

    id: Mapped[Id]
    public_id: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    organization_id: Mapped[int] = mapped_column(ForeignKey("organizations.id"))
    author_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"))
    platform: Mapped[str]
    # From here to `seed`, nothing ever changes.
    policies: Mapped[list[Any]]  # names
    tasks: Mapped[list[Any]]  # each a Task
    budget: Mapped[int]
    baseline: Mapped[str | None]
    margin: Mapped[float]
    confidence: Mapped[float]
    seed: Mapped[int]
    # The rollouts of a past experiment, which has no entries and no rounds.
    sheet: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    imported: Mapped[bool] = mapped_column(default=False)
    published: Mapped[bool] = mapped_column(default=False)
    # Another of its name took its place before it had a round.
    discarded: Mapped[bool] = mapped_column(default=False)
    # Raised by whatever may change its result.
    revision: Mapped[int] = mapped_column(default=0)
    changed_at: Mapped[Created]
    # When a station last asked for a round. Its servers are checked for a while after.
    active_at: Mapped[Created]
    created_at: Mapped[Created]
    stopped_at: Mapped[datetime | None]
    stop_reason: Mapped[str | None]

    organization: Mapped[Organization] = relationship()
    entries: Mapped[list["ExperimentEntry"]] = relationship(order_by="ExperimentEntry.id")
    analysis: Mapped["Analysis | None"] = relationship(viewonly=True)


class ExperimentEntry(Base):
    """A policy version, under the name that an experiment calls it."""

    __tablename__ = "experiment_entries"

    id: Mapped[Id]
    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"), index=True)
    name: Mapped[str]
    version_id: Mapped[int] = mapped_column(ForeignKey("policy_versions.id"))
    # What identified its weights in the request: a fingerprint, an address or a policy.
    source: Mapped[dict[str, Any]]

    version: Mapped[PolicyVersion] = relationship(lazy="joined", innerjoin=True)


class Round(Base):
    """A session's place in an experiment, fixed when it is assigned."""

    __tablename__ = "experiment_rounds"
    __table_args__ = (
        partial_index(
            "ix_experiment_rounds_standing",
            "experiment_id",
            "number",
            where="replayed_at IS NULL",
            unique=True,
        ),
    )

    session_id: Mapped[int] = mapped_column(ForeignKey("sessions.id"), primary_key=True)
    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"), index=True)
    number: Mapped[int]
    cycle: Mapped[int]
    position: Mapped[int]
    cycle_rounds: Mapped[int]
    rollouts: Mapped[int]
    # What the station that plays it calls itself.
    station_id: Mapped[str | None]
    # Its station left it unfinished, and another was given the same round as a new session.
    replayed_at: Mapped[datetime | None]

    session: Mapped[Session] = relationship()


class Analysis(Base):
    """An experiment's latest result. It can be rebuilt from the rounds."""

    __tablename__ = "experiment_analyses"

    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"), primary_key=True)
    # The experiment's, when its rounds were read.
    revision: Mapped[int]
    state: Mapped[str]  # ExperimentState
    # Repeated from `result`, which assigning a round then need not read.
    rollouts: Mapped[int]
    playing: Mapped[list[Any]]
    best: Mapped[str | None]
    summary: Mapped[str]
    result: Mapped[dict[str, Any]] = mapped_column(deferred=True)
