"""Database access from the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from typing import TypeVar

from robot_arena.core.database.tables.experiments import IN_EXPERIMENT
from robot_arena.core.database.tables.policies import Policy
from robot_arena.core.database.transactions import Database, Transaction
from robot_arena.core.settings import Settings
from robot_arena.core.settings.relay import parse_networks
from robot_arena.relay.upstream import PolicyServer
from robot_arena.wire.config import Playback
from robot_arena.wire.openpi import OpenpiConfig
from robot_arena.wire.platforms import Platform

# An experiment's checkpoints may be waiting to be loaded one after another.
_LOAD_SECONDS = 3600

_Result = TypeVar("_Result")


class Records:
    """Runs each transaction on a thread. Writers that wait for a lock do not hold up readers."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._readers = ThreadPoolExecutor(4, "reader")
        self._writers = ThreadPoolExecutor(4, "writer")

    async def read(self, work: Callable[[Transaction], _Result]) -> _Result:
        return await _run(self._readers, self._database.read, work)

    async def write(self, work: Callable[[Transaction], _Result]) -> _Result:
        return await _run(self._writers, self._database.write, work)

    def close(self) -> None:
        for threads in (self._readers, self._writers):
            threads.shutdown(wait=False, cancel_futures=True)


def policy_server(policy: Policy, platform: Platform, settings: Settings) -> PolicyServer:
    stated, in_experiment = policy.openpi_config, policy.status == IN_EXPERIMENT
    networks = [*parse_networks(settings.policy_networks)]
    if in_experiment and settings.operator_networks and policy.owner and policy.owner.operator:
        networks += parse_networks(settings.operator_networks)
    return PolicyServer(
        url=policy.url or "",
        authorization=policy.authorization,
        openpi_config=OpenpiConfig.model_validate(stated) if stated else None,
        playback=Playback.model_validate(policy.playback or {}),
        platform=platform,
        networks=networks,
        connect_seconds=settings.policy_connect_seconds,
        reply_seconds=settings.policy_reply_seconds,
        load_seconds=_LOAD_SECONDS if in_experiment else 0,
    )


async def _run(
    threads: ThreadPoolExecutor,
    begin: Callable[[], AbstractContextManager[Transaction]],
    work: Callable[[Transaction], _Result],
) -> _Result:
    def transact() -> _Result:
        with begin() as db:
            return work(db)

    return await asyncio.get_running_loop().run_in_executor(threads, copy_context().run, transact)
