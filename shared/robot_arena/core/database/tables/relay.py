"""What the relay has seen of policy servers and of rollouts."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, validates

from robot_arena.core.database.tables.base import Base, Created


class PolicyHealth(Base):
    """A policy can be drawn while it is `healthy` and `format_ok` at its current revision."""

    __tablename__ = "policy_health"

    policy_id: Mapped[int] = mapped_column(ForeignKey("policies.id"), primary_key=True)
    revision: Mapped[int]
    healthy: Mapped[bool]
    format_ok: Mapped[bool]
    # The handshake that passed the format check.
    config: Mapped[dict[str, Any] | None]
    # Its `PolicyConfig.needs`, between spaces: a draw reads this for every policy.
    needs: Mapped[str] = mapped_column(default="")
    # How that handshake has its chunks played, such as `overlap, blend 3`.
    execution: Mapped[str | None]
    # The fingerprint of its weights that the server last stated, if it states one.
    fingerprint: Mapped[str | None]
    # The format check's steps, each {"name", "ok", "message"}. For the owner only, like `error`.
    steps: Mapped[list[Any]] = mapped_column(default=list)
    error: Mapped[str | None]
    # A routine check that finds nothing new leaves this alone. A server in use is not checked, so
    # a time that moved for every other policy would tell an evaluator which one is running.
    checked_at: Mapped[Created]

    @validates("config")
    def _note_execution(self, _: str, config: dict[str, Any] | None) -> dict[str, Any] | None:
        if config:
            blend = f", blend {config['blend']}" if config.get("blend") else ""
            self.execution = config.get("execution", "wait") + blend
        return config


class CheckSchedule(Base):
    """When a policy is next checked, and which replica is at it."""

    __tablename__ = "policy_check_schedule"

    policy_id: Mapped[int] = mapped_column(ForeignKey("policies.id"), primary_key=True)
    revision: Mapped[int]
    # While a check runs this is the end of its lease, so a dead replica's check is taken over.
    due_at: Mapped[Created]
    claim: Mapped[str | None]
    # Failures in sessions that no check has followed yet.
    failures: Mapped[int] = mapped_column(default=0)
    # When the health last changed. A server that has just gone down is tried again soonest.
    changed_at: Mapped[Created]


class PolicyUse(Base):
    """A replica has a rollout's connection to this policy, so checks leave the server alone."""

    __tablename__ = "policy_uses"

    policy_id: Mapped[int] = mapped_column(ForeignKey("policies.id"), primary_key=True)
    replica: Mapped[str] = mapped_column(primary_key=True)
    until: Mapped[datetime]


class Rollout(Base):
    """One episode as the relay saw it."""

    __tablename__ = "rollouts"

    session_id: Mapped[int] = mapped_column(ForeignKey("sessions.id"), primary_key=True)
    label: Mapped[str] = mapped_column(primary_key=True)
    attempt: Mapped[int] = mapped_column(primary_key=True, default=1)
    policy_id: Mapped[int] = mapped_column(ForeignKey("policies.id"), index=True)
    inferences: Mapped[int] = mapped_column(default=0)
    # Summed over the inferences.
    latency_seconds: Mapped[float] = mapped_column(default=0.0)
    # False once any observation carried a prompt other than the stated task.
    prompt_matched: Mapped[bool] = mapped_column(default=True)
    # The policy was sent a valid observation, so a failure is a forfeit. A failure that the
    # evaluator may have provoked, by a second connection or an endless rollout, clears it.
    observed: Mapped[bool] = mapped_column(default=False)
    failed_at: Mapped[datetime | None]
    # For the policy's owner only. It may be a traceback.
    error: Mapped[str | None]
    created_at: Mapped[Created]
    active_at: Mapped[Created]
