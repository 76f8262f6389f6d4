"""The broker's worker: it rings for waiting events, expires sessions and acts on others' facts."""

from sqlalchemy import bindparam, exists, select
from sqlalchemy.orm import aliased

from robot_arena.broker.integrity.holds import hold_copies
from robot_arena.broker.integrity.takedowns import take_down_copies
from robot_arena.broker.policies.admission import follow_check
from robot_arena.broker.sessions.lifecycle import end_failed_session, expire_idle_sessions
from robot_arena.broker.status.metrics import ArenaGauges
from robot_arena.core.database.tables.ingest import Media
from robot_arena.core.events.delivery import Chore, Consumer, Delivery
from robot_arena.core.events.kinds import MediaReady, PolicyChecked, RolloutFailed
from robot_arena.core.events.outbox import consumers_with_due_events, forget_old_events
from robot_arena.core.runtime import Runtime

_own = aliased(Media)
_WITH_COPIES = (
    select(_own.upload_id)
    .where(_own.upload_id.in_(bindparam("uploads", expanding=True)))
    .where(exists().where(Media.fingerprint == _own.fingerprint, Media.upload_id != _own.upload_id))
    .order_by(_own.upload_id)
)


def on_policy_checked(event: PolicyChecked, delivery: Delivery) -> None:
    with delivery.effect() as db:
        follow_check(db, event)


def on_rollout_failed(event: RolloutFailed, delivery: Delivery) -> None:
    with delivery.effect() as db:
        end_failed_session(db, delivery.runtime.settings, event.session_id)


def on_media_ready(event: MediaReady, delivery: Delivery) -> None:
    uploads = [each.upload_id for each in (event, *delivery.absorb(MediaReady, limit=200))]
    with delivery.effect() as db:
        # Most videos have no copy that matters, and one query says so for them all.
        for upload_id in db.scalars(_WITH_COPIES, {"uploads": uploads}).all():
            take_down_copies(db, upload_id)
            hold_copies(db, upload_id)


def dispatch(runtime: Runtime) -> None:
    """Covers every lost message: a failed publish, a wiped Redis, a dead worker's lease."""
    with runtime.database.read() as db:
        runtime.doorbell.ring(consumers_with_due_events(db))


def prune(runtime: Runtime) -> None:
    with runtime.database.write() as db:
        forget_old_events(db)


CONSUMER = Consumer(
    "broker",
    {
        PolicyChecked: on_policy_checked,
        RolloutFailed: on_rollout_failed,
        MediaReady: on_media_ready,
    },
    chores=(Chore(1, dispatch), Chore(1, expire_idle_sessions), Chore(3600, prune)),
    collectors=(ArenaGauges,),
)
