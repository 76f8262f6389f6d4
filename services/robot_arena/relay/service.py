"""The relay's process: the websocket server, its background work, and how it stops."""

import asyncio
import contextlib
import gc
import logging
import os
import resource
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy.exc import SQLAlchemyError
from websockets.asyncio.server import serve

from robot_arena.core.logs import log
from robot_arena.core.metrics import serve_metrics
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.relay.gateway import Gateway
from robot_arena.relay.health import MAX_CHECKS_AT_ONCE, Checker
from robot_arena.relay.records import Records
from robot_arena.relay.rollouts import RolloutLog
from robot_arena.wire.codec import MAX_FRAME_BYTES
from robot_arena.wire.memory import reuse_frame_memory

TICK_SECONDS = 0.5
_SHUTDOWN_SECONDS = 2
_EAGER_SECONDS = 15


class Relay:
    def __init__(self, runtime: Runtime) -> None:
        self._settings = runtime.settings
        self._records = Records(runtime.database)
        self._rollouts = RolloutLog(self._records)
        self._gateway = Gateway(self._records, self._settings, self._rollouts)
        self._checker = Checker(self._records, self._settings, self._gateway.policies_in_use)
        self._stop_at: float | None = None
        self._stopped = asyncio.Event()
        self._last_heartbeat = time.monotonic()

    def drain(self) -> None:
        """Take no new sessions, and stop when the open ones finish. Called again, stop now."""
        if self._gateway.draining:
            self.stop()
            return
        log.info("relay draining")
        self._gateway.draining = True
        self._stop_at = time.monotonic() + self._settings.relay_drain_seconds

    def stop(self) -> None:
        self._stopped.set()

    def problem(self) -> str | None:
        stalled = time.monotonic() - self._last_heartbeat > self._settings.worker_stall_seconds
        return "the event loop is stuck" if stalled else None

    async def serve(self) -> None:
        # Names resolve on these threads, and those that hang must leave room for sessions'.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(4 * MAX_CHECKS_AT_ONCE))
        server = await serve(
            self._gateway.handle,
            self._settings.host,
            self._settings.relay_port,
            process_request=self._gateway.admit,
            compression=None,
            max_size=MAX_FRAME_BYTES,
            max_queue=1,
            # Pings keep proxies from dropping an idle socket. An idle client need not answer.
            ping_timeout=None,
            close_timeout=0.5,
            server_header=None,
        )
        chores = [
            asyncio.create_task(_repeat(chore, ticks * TICK_SECONDS))
            for chore, ticks in (
                (self._heartbeat, 1),
                (self._gateway.refresh_sessions, 1),
                (self._checker.renew_leases, 1),
                (self._rollouts.flush, 2),
                (self._checker.count_servers, 10),
            )
        ]
        chores.append(asyncio.create_task(self._keep_checking()))
        log.info("relay started", port=self._settings.relay_port)
        await self._stopped.wait()
        for chore in chores:
            chore.cancel()
        server.close()
        self._gateway.cancel_links()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SHUTDOWN_SECONDS):
                last = (self._checker.stop(), self._rollouts.flush(), server.wait_closed())
                await asyncio.gather(*last, return_exceptions=True)
        self._records.close()

    async def _keep_checking(self) -> None:
        """Eagerly at first: an arena started for an experiment is about to be told its servers."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_EAGER_SECONDS):
                await _repeat(self._checker.start_due_checks, TICK_SECONDS / 5)
        await _repeat(self._checker.start_due_checks, TICK_SECONDS)

    async def _heartbeat(self) -> None:
        self._last_heartbeat = time.monotonic()
        if self._stop_at is None:
            return
        if self._last_heartbeat >= self._stop_at or not self._gateway.has_unfinished_sessions():
            self.stop()


def run(settings: Settings) -> None:
    """Serve until a signal: SIGTERM drains, and SIGINT or a second signal stops at once."""
    _allow_open_files(2 * settings.relay_max_connections + 4 * MAX_CHECKS_AT_ONCE)
    reuse_frame_memory()
    relay = Relay(Runtime.open(settings))
    serve_metrics(settings, relay.problem)
    # A full collection over every imported module would stall all rollouts.
    gc.freeze()
    # The loop would otherwise wait 5 ms each time that a database thread has the interpreter.
    sys.setswitchinterval(0.0003)
    asyncio.run(_serve_until_signalled(relay))


def _allow_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(wanted, hard)), hard))


async def _serve_until_signalled(relay: Relay) -> None:
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, relay.drain)
    loop.add_signal_handler(signal.SIGINT, relay.stop)
    await relay.serve()
    log.info("relay stopped")
    logging.shutdown()
    # A normal exit would wait for any thread that hangs on the database or on a name server.
    os._exit(0)


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await chore()
        except SQLAlchemyError as error:
            log.warning("database unreachable", chore=chore.__name__, error=type(error).__name__)
            await asyncio.sleep(4 * TICK_SECONDS)
        except Exception:
            log.exception("chore failed", chore=chore.__name__)
            await asyncio.sleep(4 * TICK_SECONDS)
        await asyncio.sleep(seconds)
