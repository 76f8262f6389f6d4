"""What services announce, and to whom.

Stored events outlive releases, so a name never changes and a new field needs a default.
An event carries ids only. Its handler reads the present state, so order does not matter.
"""

from dataclasses import dataclass
from typing import ClassVar

CONSUMERS = ("broker", "ingest", "ranking", "reports", "ledger")


@dataclass(frozen=True)
class Event:
    name: ClassVar[str]
    consumers: ClassVar[tuple[str, ...]]


@dataclass(frozen=True)
class AccountCreated(Event):
    name = "account.created"
    consumers = ("ledger",)
    account_id: int


@dataclass(frozen=True)
class CatalogChanged(Event):
    """Organizations were merged, or a policy's public description changed."""

    name = "catalog.changed"
    consumers = ("ranking", "reports")


@dataclass(frozen=True)
class EpisodeUploaded(Event):
    name = "episode.uploaded"
    consumers = ("ingest",)
    session_id: int
    upload_id: int


@dataclass(frozen=True)
class SessionCounted(Event):
    name = "session.counted"
    consumers = ("ranking", "reports", "ledger")
    session_id: int


@dataclass(frozen=True)
class SessionUncounted(Event):
    name = "session.uncounted"
    consumers = ("ranking", "reports", "ledger")
    session_id: int


@dataclass(frozen=True)
class ExperimentChanged(Event):
    """It began or was stopped, or one of its rounds was finished, voided or corrected."""

    name = "experiment.changed"
    consumers = ("ranking",)
    experiment_id: int
    # The experiment's. A result that is this recent needs no new analysis.
    revision: int | None = None


@dataclass(frozen=True)
class RoundChanged(Event):
    """A round of an experiment was scored, or ceased to be."""

    name = "round.changed"
    consumers = ("reports",)
    session_id: int


@dataclass(frozen=True)
class BoardRequested(Event):
    name = "board.requested"
    consumers = ("ranking",)
    request_id: int


@dataclass(frozen=True)
class PolicyChecked(Event):
    name = "policy.checked"
    consumers = ("broker",)
    policy_id: int
    # The check followed a failure in a session, so failing it too pauses the policy.
    after_failure: bool = False


@dataclass(frozen=True)
class RolloutFailed(Event):
    name = "rollout.failed"
    consumers = ("broker",)
    session_id: int
    label: str


@dataclass(frozen=True)
class MediaReady(Event):
    name = "media.ready"
    consumers = ("broker", "ingest", "reports")
    session_id: int
    upload_id: int


@dataclass(frozen=True)
class MediaRejected(Event):
    name = "media.rejected"
    consumers = ("reports",)
    session_id: int
    upload_id: int


@dataclass(frozen=True)
class SessionLabelled(Event):
    name = "session.labelled"
    consumers = ("ranking",)
    session_id: int


@dataclass(frozen=True)
class ReportDue(Event):
    """A model is to write this policy version's report."""

    name = "report.due"
    consumers = ("reports",)
    policy_id: int
    version_id: int
