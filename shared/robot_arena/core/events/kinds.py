"""What services announce, and to whom.

Stored events outlive releases, so a name never changes and a new field needs a default.
An event carries ids only. Its handler reads the present state, so order does not matter.
"""

from dataclasses import dataclass
from typing import ClassVar, dataclass_transform

CONSUMERS = ("broker", "ingest", "ranking", "reports", "ledger")


@dataclass_transform(frozen_default=True)
class Event:
    """A subclass is a frozen dataclass, which states its stored `name` and whom it goes `to`."""

    name: ClassVar[str]
    consumers: ClassVar[list[str]]

    def __init_subclass__(cls, name: str, to: list[str]) -> None:
        cls.name, cls.consumers = name, to
        dataclass(frozen=True)(cls)


class AccountCreated(Event, name="account.created", to=["ledger"]):
    account_id: int


class CatalogChanged(Event, name="catalog.changed", to=["ranking", "reports"]):
    """Organizations were merged, or a policy's public description changed."""


class EpisodeUploaded(Event, name="episode.uploaded", to=["ingest"]):
    session_id: int
    upload_id: int


class SessionCounted(Event, name="session.counted", to=["ranking", "reports", "ledger"]):
    session_id: int


class SessionUncounted(Event, name="session.uncounted", to=["ranking", "reports", "ledger"]):
    session_id: int


class ExperimentChanged(Event, name="experiment.changed", to=["ranking"]):
    """It began or was stopped, or one of its rounds was finished, voided or corrected."""

    experiment_id: int
    # The experiment's. A result that is this recent needs no new analysis.
    revision: int | None = None


class RoundChanged(Event, name="round.changed", to=["reports"]):
    """A round of an experiment was scored, or ceased to be."""

    session_id: int


class BoardRequested(Event, name="board.requested", to=["ranking"]):
    request_id: int


class PolicyChecked(Event, name="policy.checked", to=["broker"]):
    policy_id: int
    # The check followed a failure in a session, so failing it too pauses the policy.
    after_failure: bool = False


class RolloutFailed(Event, name="rollout.failed", to=["broker"]):
    session_id: int
    label: str


class MediaReady(Event, name="media.ready", to=["broker", "ingest", "reports"]):
    session_id: int
    upload_id: int


class MediaRejected(Event, name="media.rejected", to=["reports"]):
    session_id: int
    upload_id: int


class SessionLabelled(Event, name="session.labelled", to=["ranking"]):
    session_id: int


class ReportDue(Event, name="report.due", to=["reports"]):
    """A model is to write this policy version's report."""

    policy_id: int
    version_id: int
