"""Checks policy servers in the background, each in a task of its own."""

import asyncio
import time
import uuid
from collections.abc import Callable
from weakref import WeakValueDictionary

from robot_arena.core.logs import log
from robot_arena.core.settings import Settings
from robot_arena.relay import metrics, schedule
from robot_arena.relay.format_check import Findings, check_format, check_handshake
from robot_arena.relay.records import Records
from robot_arena.relay.schedule import Check

MAX_CHECKS_AT_ONCE = 256


class Checker:
    def __init__(
        self, records: Records, settings: Settings, in_use: Callable[[], set[int]]
    ) -> None:
        self._records, self._settings, self._in_use = records, settings, in_use
        self._replica = uuid.uuid4().hex
        self._running: dict[asyncio.Task[None], Check] = {}
        self._published: set[int] = set()
        self._renew_at = 0.0
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def start_due_checks(self) -> None:
        in_use, room = self._in_use(), MAX_CHECKS_AT_ONCE - len(self._running)
        if not room or not await self._records.read(lambda db: schedule.any_due(db, in_use)):
            return
        checks = await self._records.write(
            lambda db: schedule.claim_due(db, self._settings, in_use, room)
        )
        claimed = {check.policy_id for check in checks}
        for task, superseded in self._running.items():
            if superseded.policy_id in claimed:
                task.cancel()
        for check in checks:
            task = asyncio.create_task(self._run(check))
            self._running[task] = check
            task.add_done_callback(self._running.pop)

    async def renew_leases(self) -> None:
        in_use, claims = self._in_use(), self._claims()
        ageing = (in_use or claims) and time.monotonic() > self._renew_at
        if ageing or in_use != self._published:
            await self._records.write(
                lambda db: schedule.renew_leases(db, self._replica, in_use, claims)
            )
            self._published = in_use
            self._renew_at = time.monotonic() + schedule.LEASE.total_seconds() / 3

    async def count_servers(self) -> None:
        for health, count in (await self._records.read(schedule.count_servers)).items():
            metrics.SERVERS.labels(health).set(count)

    async def stop(self) -> None:
        claims = self._claims()
        for task in self._running:
            task.cancel()
        if claims or self._published:
            await self._records.write(lambda db: schedule.release_leases(db, self._replica, claims))

    def _claims(self) -> list[str]:
        return [check.claim for check in self._running.values()]

    async def _run(self, check: Check) -> None:
        try:
            findings = await self._run_check(check)
            await self._records.write(
                lambda db: schedule.record_findings(db, self._settings, check, findings)
            )
        except Exception:
            # It is tried again when its lease ends.
            log.exception("policy check broke off", policy_id=check.policy_id)
            return
        kind, outcome = "format" if check.runs_model else "health", "passed"
        if findings.error:
            outcome = "failed"
            log.info("policy check failed", policy_id=check.policy_id, kind=kind)
        metrics.CHECKS.labels(kind, outcome).inc()

    async def _run_check(self, check: Check) -> Findings:
        if check.runs_model:
            # In turn, or each would be timed with the others' inferences.
            async with self._turns.setdefault(check.shares, asyncio.Lock()):
                return await check_format(check.server, self._settings.policy_latency_seconds)
        findings = await check_handshake(check.server)
        # One lost connection is not an outage.
        return findings if findings.reachable else await check_handshake(check.server)
