"""The format check: a short rollout on a made-up scene, as a list of steps that say what to fix."""

import time
import uuid
from dataclasses import dataclass, field
from statistics import mean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from websockets.exceptions import ConnectionClosed

from robot_arena.relay.upstream import Chunk, PolicyConnection, PolicyFailure, PolicyServer
from robot_arena.wire.api.policies import CheckStep
from robot_arena.wire.codec import WireError
from robot_arena.wire.config import PolicyConfig, too_short
from robot_arena.wire.platforms import Platform, observation_key
from robot_arena.wire.safety import UnsafeActions, UnsafeValues, checked_observation, position_in

_INFERENCES = 3
# Velocities are within ±1, or nearly. A joint past `_FAR` should not be sent there in one step.
_VELOCITY, _FAR = 1.1, 1.5


@dataclass
class Findings:
    """What a check found."""

    steps: list[CheckStep] = field(default_factory=list)
    config: PolicyConfig | None = None
    fingerprint: str | None = None
    # A server that is busy with a rollout times out too.
    timed_out: bool = False

    @property
    def reachable(self) -> bool:
        return self.steps[0].ok

    @property
    def error(self) -> str | None:
        return next((step.message for step in self.steps if not step.ok), None)

    def passed(self, name: str, message: str, rows: int | None = None) -> None:
        self.steps.append(CheckStep(name=name, ok=True, message=message, rows=rows))

    def failed(self, name: str, failure: PolicyFailure) -> None:
        self.steps.append(CheckStep(name=name, ok=False, message=str(failure)))
        self.timed_out = failure.timed_out


async def check_handshake(server: PolicyServer) -> Findings:
    """The health check: connect, read the handshake and close. It runs no inference."""
    findings = Findings()
    if connection := await _connect(server, findings):
        await connection.close()
    return findings


async def check_format(
    server: PolicyServer, latency_limit: float, *, may_retry: bool = True
) -> Findings:
    """The format check: the handshake, three inferences, a reset and the latency."""
    findings = Findings()
    connection = await _connect(server, findings)
    if connection is None:
        return findings
    session_id = str(uuid.uuid4())
    try:
        await connection.load(session_id)
        latencies, rows = await _roll_out(server.platform, connection, session_id, findings)
        await _reset(server, connection, session_id, findings)
        _check_latency(latencies, latency_limit, findings)
        problem = too_short(rows, server.platform.rate, mean(latencies[1:]))
        if problem and connection.config.execution != "wait":
            findings.passed("rate", problem)
    except PolicyFailure as failure:
        # As in a session: a server's own pings may cut it off while its model first compiles.
        if may_retry and isinstance(failure.__cause__, ConnectionClosed):
            return await check_format(server, latency_limit, may_retry=False)
        findings.failed(_failed_step(failure), failure)
    finally:
        await connection.close()
    return findings


async def _connect(server: PolicyServer, findings: Findings) -> PolicyConnection | None:
    try:
        connection = await server.connect()
    except PolicyFailure as failure:
        if isinstance(failure.__cause__, WireError):
            findings.passed("handshake", "connected")
        findings.failed("configuration" if findings.steps else "handshake", failure)
        return None
    config = findings.config = connection.config
    findings.fingerprint = connection.handshake.fingerprint
    height, width, _ = config.image_shape
    summary = f"{config.action_space}; images: {len(config.cameras)} of {height}x{width}"
    if config.execution != "wait":
        summary += f"; {config.execution}"
    if ignored := connection.handshake.ignored_keys:
        summary += f"; unknown keys, ignored: {', '.join(map(ascii, ignored[:10]))}"
    findings.passed("handshake", "connected")
    findings.passed("configuration", summary)
    return connection


async def _roll_out(
    platform: Platform, connection: PolicyConnection, session_id: str, findings: Findings
) -> tuple[list[float], int]:
    """The latency of each inference, and the rows of the shortest chunk."""
    config, latencies = connection.config, []
    chunks: list[Chunk] = []
    for seed in range(_INFERENCES):
        observation = _observation(platform, config, session_id, seed)
        if config.execution == "rtc" and chunks:
            last = chunks[-1].sent
            observation |= {"unplayed": last[len(last) // 2 :], "delay": 1}
        started = time.perf_counter()
        chunks.append(await connection.infer(observation))
        latencies.append(time.perf_counter() - started)
    findings.passed("inference", f"answered {_INFERENCES} observations")
    rows = min(len(chunk.sent) for chunk in chunks)
    findings.passed("shapes", f"chunks of shape {chunks[-1].safe.shape}", rows)
    position = position_in(observation, config, platform)
    if problem := _velocity_problem(platform, config.action_space, position, chunks):
        findings.failed("values", PolicyFailure(problem))
    elif all(np.array_equal(chunk.sent, chunk.safe) for chunk in chunks):
        findings.passed("values", "finite as float32, and within the platform's limits")
    else:
        findings.passed("values", "finite as float32; some are clipped to the limits or max_step")
    return latencies, rows


def _velocity_problem(
    platform: Platform, space: str, position: NDArray[np.float64], chunks: list[Chunk]
) -> str | None:
    """A message if targets stay around zero in every joint that stands far from it."""
    far = abs(position) > _FAR
    if "velocity" in space or not far.any():
        return None
    targets = np.concatenate([chunk.sent[:, far] for chunk in chunks])
    # Where the starting pose is made up, a policy may fairly head for a home pose near zero.
    suspect = space in platform.rest or targets.min() < 0 < targets.max()
    if not suspect or abs(targets).max() > _VELOCITY:
        return None
    column = int(np.nanargmax(abs(position)))
    return (
        f"{space} is declared, but the actions look like velocities: column {column} stands at "
        f"{position[column]:.3g} and is sent to {chunks[0].sent[0, column]:.3g}, a jump. "
        "Declare a velocity space, or send absolute positions"
    )


async def _reset(
    server: PolicyServer, connection: PolicyConnection, session_id: str, findings: Findings
) -> None:
    try:
        await connection.reset(session_id)
    except PolicyFailure as failure:
        findings.failed("reset", failure)
    else:
        findings.passed("reset", "not sent to plain openpi" if server.openpi_config else "answered")


def _check_latency(latencies: list[float], limit: float, findings: Findings) -> None:
    first, warm = latencies[0], mean(latencies[1:])
    measured = f"{warm * 1000:.0f} ms an inference, after {first * 1000:.0f} ms for the first"
    if warm <= limit:
        findings.passed("latency", measured)
    else:
        advice = f"the limit is {limit:g} s, so speed the model up or ask for smaller images"
        findings.failed("latency", PolicyFailure(f"{measured}; {advice}"))


def _failed_step(failure: PolicyFailure) -> str:
    match failure.__cause__:
        case UnsafeValues():
            return "values"
        case UnsafeActions():
            return "shapes"
    return "inference"


def _observation(
    platform: Platform, config: PolicyConfig, session_id: str, seed: int
) -> dict[str, Any]:
    image = np.random.default_rng(seed).integers(256, size=config.image_shape, dtype=np.uint8)
    message = {
        "prompt": "pick up the cup",
        "session_id": session_id,
        **{observation_key(name): _typical_state(platform, name) for name in platform.state},
        **{observation_key(camera): image for camera in config.cameras},
    }
    return checked_observation(message, config, platform)


def _typical_state(platform: Platform, name: str) -> NDArray[np.float64]:
    """The platform's rest pose or else a point inside the limits, a little off their centre."""
    if name in platform.rest:
        return np.array(platform.rest[name])
    size, limits = platform.state[name], platform.state_limits.get(name, platform.actions.get(name))
    if limits is None or limits.width < size:
        return np.zeros(size)
    return np.array([0.4 * limits.low[n] + 0.6 * limits.high[n] for n in range(size)])
