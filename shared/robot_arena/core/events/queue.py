"""The Celery queues. A message says only that its consumer has work; the outbox says what."""

import ssl
import threading
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from celery import Celery
from kombu import Exchange, Queue
from kombu.transport import filesystem
from kombu.utils.json import dumps

from robot_arena.core.logs import log
from robot_arena.core.settings import Settings

DRAIN_TASK = "arena.drain"
_VERIFIED = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}


class _FolderChannel(filesystem.Channel):
    def _put(self, queue: str, payload: Any, **_: Any) -> None:  # type: ignore[override]
        # kombu writes in place, and a worker that reads a half-written message exits.
        part = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4()}.part")
        part.write_text(dumps(payload))
        part.rename(part.with_suffix(f".{queue}.msg"))


class FolderTransport(filesystem.Transport):
    Channel = _FolderChannel


def queue_named(name: str) -> Queue:
    # The nameless exchange needs no routing table, so there is none to lose with Redis.
    return Queue(name, Exchange(""), routing_key=name)


def celery_app(settings: Settings) -> Celery:
    app = Celery("arena", set_as_current=False)
    app.conf.update(
        task_serializer="json",
        accept_content=["json"],
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_prefetch_multiplier=1,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
    )
    if settings.redis_url:
        app.conf.update(
            broker_url=(url := settings.redis_url.get_secret_value()),
            # Without this, kombu accepts any certificate.
            broker_use_ssl=url.startswith("rediss:") and _VERIFIED,
            broker_transport_options={
                # In cluster mode, the keys of one command must share a hash tag.
                "global_keyprefix": "{arena}",
                # A lost message costs nothing, and a failed ack would leave the worker deaf.
                "ack_emulation": False,
                "socket_timeout": 5,
                "socket_connect_timeout": 5,
                "socket_keepalive": True,
            },
        )
    else:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder := settings.home / "queue").mkdir(exist_ok=True)
        app.conf.update(
            broker_url="filesystem://localhost//",
            broker_transport=f"{__name__}:FolderTransport",
            broker_transport_options={
                "data_folder_in": str(folder),
                "data_folder_out": str(folder),
                "control_folder": str(folder / "control"),
                "polling_interval": 0.05,
            },
        )
    return app


def round_trip(app: Celery) -> None:
    """Sends a message and takes it as a worker does, or raises what the queue raises."""
    own: Any = queue_named(f"check-{uuid.uuid4().hex}")
    with app.connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)
        with connection.SimpleQueue(own, no_ack=True) as queue:
            queue.put({})
            queue.get(timeout=10)


class Doorbell:
    """Wakes consumers from a thread of its own, so that a slow queue never stalls the caller."""

    def __init__(self, app: Celery) -> None:
        self.app = app
        self._waiting: set[str] = set()
        self._guard = threading.Lock()
        self._sending = False

    def ring(self, queues: Iterable[str]) -> None:
        with self._guard:
            self._waiting.update(queues)
            if self._waiting and not self._sending:
                self._sending = True
                threading.Thread(target=self._send_waiting, name="doorbell", daemon=True).start()

    def send(self, queue: str) -> bool:
        """Publish now. A failure loses nothing, since the dispatcher rings again."""
        try:
            with self.app.producer_or_acquire() as producer:
                producer.connection.ensure_connection(max_retries=0)
                route: dict[str, Any] = {"queue": queue_named(queue), "producer": producer}
                self.app.send_task(DRAIN_TASK, **route)
        except Exception as error:
            log.warning("queue unreachable", queue=queue, error=type(error).__name__)
            return False
        return True

    def _send_waiting(self) -> None:
        while True:
            with self._guard:
                queues, self._waiting = self._waiting, set()
                if not queues:
                    self._sending = False
                    return
            delivered = all(self.send(queue) for queue in queues)
            # Rings that arrive meanwhile become one message.
            time.sleep(0.05 if delivered else 1)
