"""One evaluator's socket, and the connection to a policy behind it.

Nothing passes through as it came: each message is decoded, checked and built anew.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from sqlalchemy.exc import SQLAlchemyError
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.protocol import State

from robot_arena.core.logs import log
from robot_arena.relay import metrics
from robot_arena.relay.rollouts import Activity, Failure, RolloutLog
from robot_arena.relay.tickets import Side
from robot_arena.relay.upstream import PolicyConnection, PolicyFailure
from robot_arena.wire.codec import RESET_REPLY, WireError, pack, unpack
from robot_arena.wire.config import STATION_HEADERS
from robot_arena.wire.images import for_official_client
from robot_arena.wire.safety import (
    MalformedObservation,
    UnsafeValues,
    checked_observation,
    is_outside_limits,
)

ARENA_ERROR = "The arena cannot carry this rollout just now. Try again, or tell the operator."
# A server may take one client at a time, and the official client keeps its sockets until it exits.
IDLE_SECONDS = 120.0
RECONNECT_SECONDS = 0.5

_Result = TypeVar("_Result")


class _Ended(Exception):
    """The link carries no more inferences. The text is for the evaluator."""


class _ConfigChanged(PolicyFailure):
    """The handshake differs from the one that passed the check."""


class Link:
    """Answers one evaluator's messages with its policy's checked actions."""

    def __init__(
        self,
        socket: ServerConnection,
        side: Side,
        rollouts: RolloutLog,
        in_use: Callable[[], set[int]],
    ) -> None:
        self.socket, self.side = socket, side
        self._rollouts, self._in_use = rollouts, in_use
        self._config = side.checked_config
        headers = socket.request.headers if socket.request else ()
        self._own_station = all(name in headers for name in STATION_HEADERS)
        self._policy: PolicyConnection | None = None
        self._notice = _failure_notice(side) if side.failed else None
        self._waiting: asyncio.Timeout | None = None
        self._needs_reset = self._ended_by_closing = self._out_of_range = False
        # Whether this link has committed an inference, and one with another prompt.
        self._recorded = self._mismatch_recorded = False

    @property
    def holds_policy(self) -> bool:
        return self._policy is not None and self._policy.is_open

    def end(self, notice: str, *, session_closed: bool = False) -> None:
        """Disconnect the policy and refuse inferences. The socket stays open to answer `reset`."""
        if not self._notice:
            self._notice, self._ended_by_closing = notice, session_closed
        if self._waiting and self._policy and not self._waiting.expired():
            self._waiting.reschedule(0)

    async def run(self) -> None:
        try:
            with contextlib.suppress(ConnectionClosed):
                await self.socket.send(await self._greeting())
                while True:
                    await self._answer(await self._next_frame())
            await self._release()
        finally:
            self._drop()

    async def _greeting(self) -> bytes | str:
        # After a failure the greeting is still a configuration: the official client can show a
        # notice only in answer to an inference.
        try:
            await self._with_one_reconnection(self._connected, None)
        except _Ended as notice:
            if self._config is None:
                return str(notice)
        assert self._config is not None
        config = self._config.model_copy(update={"loads_on_demand": False})
        platform = self.side.server.platform
        if platform.official and not self._own_station:
            config = for_official_client(config)
        return pack(config.greeting(platform))

    async def _next_frame(self) -> bytes | str:
        if self._policy:
            seconds = 0 if self._notice else IDLE_SECONDS
            try:
                async with asyncio.timeout(seconds) as self._waiting:
                    return await self.socket.recv()
            except TimeoutError:
                pass
            finally:
                self._waiting = None
            await self._release()
        return await self.socket.recv()

    async def _answer(self, frame: bytes | str) -> None:
        received = time.perf_counter()
        if not self._notice:
            self._rollouts.buffer(Activity(self.side))
        try:
            message = unpack(frame)
            if _endpoint(message) == "reset":
                await self.socket.send(RESET_REPLY)
                # Before a rollout the connection is about to be needed; after one it is not.
                await (self._release() if self._needs_reset else self._reset())
                return
            reply, latency = await self._infer(message)
        except WireError as error:
            metrics.REFUSALS.labels("observation").inc()
            await self.socket.send(f"The observation was refused: {error}")
        except _Ended as notice:
            await self.socket.send(str(notice))
        else:
            await self.socket.send(reply)
            metrics.INFERENCE_SECONDS.observe(latency)
            metrics.OVERHEAD_SECONDS.observe(time.perf_counter() - received - latency)

    async def _infer(self, message: Mapping[Any, Any]) -> tuple[bytes, float]:
        if self._notice or self._config is None:
            raise _Ended(self._notice or ARENA_ERROR)
        observation = checked_observation(
            {**message, "session_id": self.side.alias}, self._config, self.side.server.platform
        )
        self._out_of_range = is_outside_limits(observation, self._config, self.side.server.platform)
        activity = Activity(self.side)
        activity.prompt_matched = _words(observation["prompt"]) == _words(self.side.instruction)
        if activity.prompt_matched:
            observation["prompt"] = self.side.instruction

        async def ask() -> bytes:
            policy = await self._connected()
            activity.observed = self._needs_reset = True
            chunk = await policy.infer(observation)
            # Our stations limit each row as they play it, and count those that they change.
            return pack({"actions": chunk.sent if self._own_station else chunk.safe})

        started = time.perf_counter()
        reply = await self._with_one_reconnection(ask, activity)
        activity.inferences, activity.latency_seconds = 1, time.perf_counter() - started
        await self._record(activity)
        return reply, activity.latency_seconds

    async def _record(self, activity: Activity) -> None:
        """Record an inference. What can affect the verdict is committed before the reply."""
        if self._recorded and (activity.prompt_matched or self._mismatch_recorded):
            activity.observed = False
            self._rollouts.buffer(activity)
            return
        try:
            await self._rollouts.commit(activity)
        except SQLAlchemyError as error:
            # The policy has seen this prompt, whether or not its actions are used.
            self._rollouts.buffer(
                Activity(self.side, observed=True, prompt_matched=activity.prompt_matched)
            )
            raise _arena_error(error) from error
        self._recorded = True
        self._mismatch_recorded |= not activity.prompt_matched

    async def _with_one_reconnection(
        self, attempt: Callable[[], Awaitable[_Result]], activity: Activity | None
    ) -> _Result:
        failures: list[PolicyFailure] = []
        while not self._notice:
            try:
                return await attempt()
            except OSError as error:
                raise _arena_error(error) from error
            except PolicyFailure as failure:
                failures.append(failure)
            self._drop()
            if len(failures) == 1:
                metrics.RECONNECTIONS.inc()
                await asyncio.sleep(RECONNECT_SECONDS)
            elif not self._notice:
                await self._fail(*failures, activity=activity)
        if self._ended_by_closing and activity and any(failure.timed_out for failure in failures):
            # It stalled, and the evaluator did not wait for its second chance.
            await self._fail(failures[0], failures[-1], activity=activity)
        raise _Ended(self._notice)

    async def _fail(self, *failures: PolicyFailure, activity: Activity | None) -> None:
        first, second = map(str, failures)
        # The same ticket on another replica may be what keeps the server from answering.
        blocked = activity is None and failures[-1].timed_out
        misled = self._out_of_range and isinstance(failures[-1].__cause__, UnsafeValues)
        # An experiment's station may serve the policies itself, and then they end with it.
        orphaned = self.side.in_experiment and self.socket.state is not State.OPEN
        failure = Failure(
            error=first if first == second else f"{first}\n\nAfter reconnecting: {second}",
            config_changed=isinstance(failures[-1], _ConfigChanged),
            no_forfeit=blocked or misled or (orphaned and not failures[0].timed_out),
        )
        try:
            await self._rollouts.fail(activity or Activity(self.side), failure)
        except SQLAlchemyError as error:
            # With the database out of reach too, it may be the relay's own network that is down.
            raise _arena_error(error) from error
        metrics.FAILURES.inc()
        log.warning("policy failed", policy_id=self.side.policy_id)
        self._notice = _failure_notice(self.side)

    async def _connected(self) -> PolicyConnection:
        # A server may close an idle connection, which does not use up its one reconnection.
        if self._policy is None or not self._policy.is_open:
            self._drop()
            if self.side.barred:
                raise PolicyFailure(self.side.barred)
            busy = self.side.busy or self.side.policy_id in self._in_use()
            self._policy = await self.side.server.connect(busy=busy)
            if self._policy.config != self._config:
                raise _ConfigChanged("the configuration is not the one that passed the check")
            if self.side.fingerprint not in (None, self._policy.handshake.fingerprint):
                raise _ConfigChanged("the fingerprint is not that of the version that was drawn")
            await self._policy.load(self.side.alias)
        return self._policy

    async def _release(self) -> None:
        """Reset the policy if it has run, and close its connection."""
        if self._needs_reset:
            await self._reset()
        if self._policy:
            await self._policy.close()
        self._policy, self._needs_reset = None, False

    async def _reset(self) -> None:
        """Send the policy a reset. A failure only drops the connection."""
        try:
            if self._policy:
                await self._policy.reset(self.side.alias)
        except PolicyFailure:
            self._drop()

    def _drop(self) -> None:
        if self._policy:
            self._policy.abort()
        self._policy = None


def _endpoint(message: object) -> str:
    if not isinstance(message, Mapping):
        raise MalformedObservation("a message must be a map")
    endpoint = message.get("endpoint", "infer")
    if not isinstance(endpoint, str) or endpoint not in ("infer", "reset"):
        raise MalformedObservation("endpoint must be 'infer' or 'reset'")
    return endpoint


def _words(text: str) -> list[str]:
    return text.casefold().split()


def _failure_notice(side: Side) -> str:
    if side.in_experiment:
        return f"The server of policy {side.label} failed."
    return (
        f"Policy {side.label} failed, which ends this session. "
        "It is not held against you: start a new one."
    )


def _arena_error(error: Exception) -> _Ended:
    log.error("rollout interrupted by the arena", error=type(error).__name__)
    return _Ended(ARENA_ERROR)
