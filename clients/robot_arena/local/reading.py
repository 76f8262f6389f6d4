"""The broker's API inside a command that only reads, so that no service has to start."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from robot_arena.broker.app import create_app
from robot_arena.core.logs import configure_logs
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings


@contextmanager
def api_in_process(settings: Settings) -> Iterator[httpx.BaseTransport]:
    configure_logs("broker", "warning")
    runtime = Runtime.open(settings)
    try:
        yield httpx.WSGITransport(create_app(runtime), remote_addr="127.0.0.1")
    finally:
        runtime.database.engine.dispose()
