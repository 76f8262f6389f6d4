"""Runs a consumer as a Celery worker: one process, one event at a time. Replicas scale it."""

import os
import threading
import time
import uuid
import warnings
from typing import Any

from celery import Task, signals
from celery.exceptions import SecurityWarning
from prometheus_client import REGISTRY
from sqlalchemy.exc import SQLAlchemyError

from robot_arena.core.database.schema import is_behind
from robot_arena.core.events.delivery import Chore, Consumer, deliver_next
from robot_arena.core.events.queue import DRAIN_TASK, queue_named
from robot_arena.core.logs import log
from robot_arena.core.metrics import serve_metrics
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings

# A task hands back after this long, so that a worker with a backlog still stops promptly.
_TURN_SECONDS = 1.0


class Pulse:
    """Shows that a worker takes messages, which Celery's ping does not.

    The worker rings a queue that only it reads. While the queue itself is down nothing is sent,
    and the worker stays live: restarting it would not help.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._unanswered_since: float | None = None
        self._busy_since: float | None = None

    def rang(self, delivered: bool) -> None:
        if not delivered:
            self._unanswered_since = None
        elif self._unanswered_since is None:
            self._unanswered_since = time.monotonic()

    def working(self, busy: bool) -> None:
        self._unanswered_since = None
        self._busy_since = time.monotonic() if busy else None

    def problem(self) -> str | None:
        if busy := self._busy_since:
            stuck = time.monotonic() - busy > self._settings.event_limit_seconds
            return "stuck on one event" if stuck else None
        return "not taking messages" if self.deaf_for(self._settings.worker_stall_seconds) else None

    def deaf_for(self, seconds: float) -> bool:
        since = self._unanswered_since
        return not self._busy_since and since is not None and time.monotonic() - since > seconds


class Drain(Task):  # type: ignore[type-arg]
    """The one Celery task: deliver the consumer's due events."""

    name = DRAIN_TASK

    def __init__(self, runtime: Runtime, consumer: Consumer, pulse: Pulse) -> None:
        self._runtime, self._consumer, self._pulse = runtime, consumer, pulse
        self._migrated = False

    def run(self, *args: Any, **kwargs: Any) -> None:
        deadline = time.monotonic() + _TURN_SECONDS
        self._pulse.working(True)
        try:
            while self._is_migrated() and deliver_next(self._runtime, self._consumer):
                if time.monotonic() > deadline:
                    self._runtime.doorbell.ring([self._consumer.name])
                    break
        except SQLAlchemyError as error:
            log.warning("database unreachable", error=type(error).__name__)
        finally:
            self._pulse.working(False)

    def _is_migrated(self) -> bool:
        """A new release may start before its migration, and would fail every event until then."""
        if not self._migrated:
            with self._runtime.database.read() as db:
                self._migrated = not is_behind(db)
            if not self._migrated:
                log.warning("waiting for `arena migrate`")
        return self._migrated


def run_worker(settings: Settings, consumer: Consumer) -> None:
    runtime, pulse = Runtime.open(settings), Pulse(settings)
    app, own_queue = runtime.doorbell.app, f"{consumer.name}-{uuid.uuid4().hex}"
    app.register_task(Drain(runtime, consumer, pulse))
    app.conf.task_queues = [queue_named(consumer.name), queue_named(own_queue)]
    app.conf.task_default_queue = consumer.name
    for collector in consumer.collectors:
        REGISTRY.register(collector(runtime))
    serve_metrics(settings, pulse.problem)

    def beat(_: Runtime) -> None:
        pulse.rang(runtime.doorbell.send(own_queue))
        # Compose and `arena up` restart a process that exits, but not one that fails its probe.
        if pulse.deaf_for(3 * settings.worker_stall_seconds):
            log.error("exiting, since the worker takes no messages")
            os._exit(1)

    for chore in (Chore(settings.worker_stall_seconds / 6, beat), *consumer.chores):
        threading.Thread(target=_repeat, args=(chore, runtime), daemon=True).start()
    # Celery prints a line of its own when it stops, which would break a stream of JSON logs.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    # Its warning about root is about pickled messages, which are never accepted.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    # Unless somebody answers this signal, Celery raises the root logger's level to WARNING.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    log.info("worker started")
    app.Worker(
        pool="solo", quiet=True, without_gossip=True, without_mingle=True, without_heartbeat=True
    ).start()


def _repeat(chore: Chore, runtime: Runtime) -> None:
    while True:
        try:
            chore.run(runtime)
        except Exception:
            log.exception("chore failed", chore=chore.run.__name__)
            time.sleep(5)
        else:
            time.sleep(chore.seconds)
