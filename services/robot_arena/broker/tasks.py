"""The broker's worker: it rings for waiting events, expires sessions and acts on others' facts."""

from robot_arena.broker.integrity.holds import hold_copies
from robot_arena.broker.integrity.takedowns import take_down_copies
from robot_arena.broker.policies.admission import follow_check
from robot_arena.broker.policies.versions import fix_execution
from robot_arena.broker.sessions.lifecycle import end_failed_session, expire_idle_sessions
from robot_arena.broker.status.metrics import ArenaGauges
from robot_arena.core.events.delivery import Chore, Consumer, Delivery
from robot_arena.core.events.kinds import MediaReady, PolicyChecked, RolloutFailed
from robot_arena.core.events.outbox import consumers_with_due_events, forget_old_events
from robot_arena.core.runtime import Runtime


def on_policy_checked(event: PolicyChecked, delivery: Delivery) -> None:
    with delivery.effect() as db:
        follow_check(db, event)
        fix_execution(db, event.policy_id)


def on_rollout_failed(event: RolloutFailed, delivery: Delivery) -> None:
    with delivery.effect() as db:
        end_failed_session(db, delivery.runtime.settings, event.session_id)


def on_media_ready(event: MediaReady, delivery: Delivery) -> None:
    with delivery.effect() as db:
        take_down_copies(db, event.upload_id)
        hold_copies(db, event.upload_id)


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
