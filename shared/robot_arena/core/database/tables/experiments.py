"""Experiments. The broker writes them, apart from their results, which are the ranking worker's."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, false, true
from sqlalchemy.orm import Mapped, mapped_column, relationship

from robot_arena.core.database.tables.base import Base, Created, Id, partial_index
from robot_arena.core.database.tables.people import Organization
from robot_arena.core.database.tables.policies import PolicyVersion
from robot_arena.core.database.tables.sessions import Session

# The status of a policy that exists for one experiment. No route lists it or finds it by name.
IN_EXPERIMENT = "experiment"

_UNFINISHED = "finished_at IS NULL AND replayed_at IS NULL"


class Experiment(Base):
    __tablename__ = "experiments"
    __table_args__ = (Index(None, "organization_id", "name"), Index(None, "series"))

    id: Mapped[Id]
    public_id: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    organization_id: Mapped[int] = mapped_column(ForeignKey("organizations.id"))
    author_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"))
    platform: Mapped[str]
    # From here to `seed`, nothing ever changes.
    policies: Mapped[list[Any]]  # names
    tasks: Mapped[list[Any]] = mapped_column(deferred=True)  # each a Task
    budget: Mapped[int]
    goal: Mapped[str] = mapped_column(server_default="best")
    baseline: Mapped[str | None]
    margin: Mapped[float]
    threshold: Mapped[float | None]
    confidence: Mapped[float]
    max_seconds: Mapped[float | None]
    series: Mapped[str | None]
    manual: Mapped[bool] = mapped_column(server_default=false())
    blind: Mapped[bool] = mapped_column(server_default=true())
    arena_version: Mapped[str | None]
    # Seals the vouchers of its rounds.
    secret: Mapped[str] = mapped_column(server_default="")
    seed: Mapped[int]
    failures: Mapped[list[Any]] = mapped_column(server_default="[]")
    # The rollouts of a past experiment, which has no entries and no rounds.
    sheet: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    imported: Mapped[bool] = mapped_column(default=False)
    published: Mapped[bool] = mapped_column(default=False)
    # Another of its name took its place before it had a round.
    discarded: Mapped[bool] = mapped_column(default=False)
    # Raised by whatever may change its result.
    revision: Mapped[int] = mapped_column(default=0)
    # The last revision whose result a station should wait for.
    awaited_revision: Mapped[int] = mapped_column(server_default="0")
    changed_at: Mapped[Created]
    # Kept in step with its rounds, so that assigning one does not count them.
    rollouts_used: Mapped[int] = mapped_column(server_default="0")
    rollouts_scored: Mapped[int] = mapped_column(server_default="0")
    last_round_at: Mapped[datetime | None]
    # When a station last asked for a round. Its servers are checked for a while after.
    active_at: Mapped[Created]
    # Why it stood still at `active_at`: `station` or `server`.
    paused_for: Mapped[str | None]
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
    # What may not change in the request: its fingerprint, address or policy, and how it is played.
    identity: Mapped[dict[str, Any]]
    # Its source, training step and charged latency, without secrets.
    details: Mapped[dict[str, Any]] = mapped_column(server_default="{}")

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
        partial_index("ix_experiment_rounds_unfinished", "experiment_id", where=_UNFINISHED),
        partial_index(
            "ix_experiment_rounds_scene", "scene", "session_id", where="scene IS NOT NULL"
        ),
    )

    session_id: Mapped[int] = mapped_column(ForeignKey("sessions.id"), primary_key=True)
    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"), index=True)
    number: Mapped[int]
    cycle: Mapped[int]
    position: Mapped[int]
    cycle_rounds: Mapped[int]
    rollouts: Mapped[int]
    # As the experiment lists it. The session has it with the conditions filled in.
    task: Mapped[str] = mapped_column(server_default="")
    conditions: Mapped[dict[str, Any]] = mapped_column(server_default="{}")
    # A digest of the task and conditions, if there are any. It is the same in every experiment.
    scene: Mapped[str | None]
    # What the station that plays it calls itself, and which of its parallel jobs has it.
    station_id: Mapped[str | None]
    job: Mapped[int] = mapped_column(server_default="1")
    finished_at: Mapped[datetime | None]
    # From when its policies could be seen, and each label's score that counted then.
    named_at: Mapped[datetime | None]
    named_scores: Mapped[dict[str, Any] | None]
    # Its station brought it back after an older backup was restored.
    recovered_at: Mapped[datetime | None]
    # Its station left it unfinished, and another was given the same round as a new session.
    replayed_at: Mapped[datetime | None]

    session: Mapped[Session] = relationship()


class StationSetup(Base):
    """A station's settings and software, from one round on."""

    __tablename__ = "experiment_setups"
    __table_args__ = (Index(None, "experiment_id", "station_id"),)

    id: Mapped[Id]
    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"))
    station_id: Mapped[str | None]
    session_id: Mapped[int] = mapped_column(ForeignKey("experiment_rounds.session_id"))
    settings: Mapped[dict[str, Any]]
    software: Mapped[dict[str, Any]]
    created_at: Mapped[Created]

    round: Mapped[Round] = relationship()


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
    policies_left: Mapped[int | None]
    answer: Mapped[str | None]
    best: Mapped[str | None]
    pick: Mapped[str | None]
    badge: Mapped[str | None]
    summary: Mapped[str]
    result: Mapped[dict[str, Any]] = mapped_column(deferred=True)
