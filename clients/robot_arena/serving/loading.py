"""Loading sources in the background, and serving them."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

import psutil

from robot_arena.foreign.errors import DriverError, explained
from robot_arena.serving.processes import Processes
from robot_arena.serving.server import Address, PolicyServer, Served
from robot_arena.serving.source import Policy, Source
from robot_arena.wire.config import MalformedConfig, checked_config
from robot_arena.wire.platforms import Platform

_LOOPBACK = Address()
# Loading holds a checkpoint twice for a moment, and inference needs room too.
_MEMORY_PER_WEIGHT = 2


class Loading(contextlib.ExitStack):
    """Starts to load resolved sources at once, and serves them until it is closed.

    If their weights do not fit in memory together, each is loaded for a connection and unloaded
    after it. Every connection then waits as long as the slowest load, so the wait tells nothing.
    The arena's format check has timed each load before the first rollout.
    """

    def __init__(
        self,
        sources: Mapping[str, Source],
        report: Callable[[str], object],
        log: str | None = None,
        refusal: Callable[[str, Exception], Exception] = lambda name, error: error,
    ) -> None:
        """`report` is told of requests that fail. The processes print to `log`, if it is given.

        `refusal` makes the error to raise for a source that fails to load, or does not fit.
        """
        super().__init__()
        self._sources, self._report, self._processes = sources, report, Processes(log)
        self._refusal = refusal
        self.callback(self._processes.close)
        self._policies: dict[str, Policy] = {}
        self._fingerprints: dict[str, str] = {}
        self.on_demand, self._slowest, self._in_use = False, 0.0, threading.Lock()
        self._loaded: Future[None] = Future()
        threading.Thread(target=self._load_all, daemon=True).start()

    def wait(self) -> None:
        """Returns once every source has loaded, or raises the refusal of one."""
        self._loaded.result()

    def serve(self, platform: Platform | None, address: Address = _LOOPBACK) -> dict[str, Served]:
        """Waits for the loading, and serves each source."""
        self.wait()
        served = {}
        for name, policy in self._policies.items():
            source, fingerprint = self._sources[name], self._fingerprints[name]
            with self._about(name):
                handshake = policy.fit(platform)
                handshake["loads_on_demand"] = self.on_demand
                # An experiment records the rows beside the fingerprint. An arena sees only this.
                if source.rows and address is not _LOOPBACK:
                    fingerprint += f" {source.rows} rows"
                handshake["fingerprint"] = fingerprint
                if platform:
                    # An experiment's function that names no cameras gets those of its station.
                    if (
                        address is _LOOPBACK
                        and handshake["cameras"] is None
                        and not platform.official
                    ):
                        handshake["cameras"] = handshake["optional_cameras"] = platform.cameras
                    _require_fit(handshake, platform)
                    handshake["platform"] = platform.name
                turn = partial(self._turn, policy)
                server = PolicyServer(policy, handshake, source, address, turn, self._report)
                url = self.enter_context(server.listening())
            served[name] = Served(
                url, fingerprint, handshake["action_space"], self._processes.failed
            )
        return served

    @contextlib.contextmanager
    def _about(self, name: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise self._refusal(name, error) from None

    def _load_all(self) -> None:
        try:
            for name, source in self._sources.items():
                with self._about(name):
                    self._fingerprints[name] = source.fingerprint()
                    self._add(name, source.policy(self._processes))
        except BaseException as error:
            self._loaded.set_exception(error)
        else:
            self._loaded.set_result(None)

    def _add(self, name: str, policy: Policy) -> None:
        self.callback(policy.close)
        if not self.on_demand and not self._has_room_for(policy):
            self.on_demand = True
            for earlier in self._policies.values():
                earlier.unload()
        policy.load()
        if self.on_demand:
            policy.unload()
        self._policies[name] = policy

    def _has_room_for(self, policy: Policy) -> bool:
        held = {each.weights_key: each.weights for each in self._policies.values() if each.weights}
        if not held or not policy.weights or policy.weights_key in held:
            return True
        allowed = float(os.environ.get("POLICY_MEMORY_GB") or math.inf) * 1e9
        gpu = policy.free_gpu_bytes()
        free = psutil.virtual_memory().available if gpu is None else gpu
        fits = _MEMORY_PER_WEIGHT * policy.weights < free
        return fits and sum(held.values()) + policy.weights <= allowed

    @contextlib.contextmanager
    def _turn(self, policy: Policy) -> Iterator[None]:
        if not self.on_demand:
            yield
            return
        with self._in_use:
            try:
                began = time.monotonic()
                with explained("the policy cannot be loaded"):
                    policy.load()
                self._slowest = max(self._slowest, took := time.monotonic() - began)
                time.sleep(self._slowest - took)
                yield
            finally:
                with contextlib.suppress(DriverError):
                    policy.unload()


def _require_fit(handshake: Mapping[str, Any], platform: Platform) -> None:
    try:
        config = checked_config(handshake, platform)
    except MalformedConfig as error:
        advice = "; --camera renames one" if "cameras" in str(error) else ""
        raise DriverError(f"the policy does not fit: {error}{advice}") from None
    asked, optional = handshake["cameras"] or [], handshake.get("optional_cameras", ())
    absent = [name for name in asked if name not in config.cameras and name not in optional]
    if absent or (asked and not config.cameras):
        cameras = ", ".join(config.cameras or platform.cameras)
        raise DriverError(f"--camera: {(absent or asked)[0]} must be one of {cameras}")
