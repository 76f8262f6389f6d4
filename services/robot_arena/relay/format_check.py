"""The format check: a short rollout on a made-up scene, as a list of steps that say what to fix."""

import time
import uuid
from dataclasses import dataclass, field
from statistics import mean
from typing import Any

import numpy as np
from websockets.exceptions import ConnectionClosed

from robot_arena.relay.upstream import PolicyConnection, PolicyFailure, PolicyServer
from robot_arena.wire.api.policies import CheckStep
from robot_arena.wire.codec import WireError
from robot_arena.wire.config import PolicyConfig
from robot_arena.wire.safety import UnsafeActions, UnsafeValues

_INFERENCES = 3
# A Franka arm at rest above the table.
_STATE = {
    "observation/joint_position": [0.0, -0.63, 0.0, -2.51, 0.0, 1.88, 0.0],
    "observation/cartesian_position": [0.36, 0.0, 0.49, 3.14, 0.0, 0.0],
    "observation/gripper_position": [0.0],
}


@dataclass
class Findings:
    steps: list[CheckStep] = field(default_factory=list)
    config: PolicyConfig | None = None
    # What a server that is busy with a rollout also looks like.
    timed_out: bool = False

    @property
    def reachable(self) -> bool:
        return self.steps[0].ok

    @property
    def error(self) -> str | None:
        return next((step.message for step in self.steps if not step.ok), None)

    def passed(self, name: str, message: str) -> None:
        self.steps.append(CheckStep(name=name, ok=True, message=message))

    def failed(self, name: str, failure: PolicyFailure) -> None:
        self.steps.append(CheckStep(name=name, ok=False, message=str(failure)))
        self.timed_out = failure.timed_out


async def check_handshake(server: PolicyServer) -> Findings:
    """Sends no observation, so it costs the server nothing."""
    findings = Findings()
    if connection := await _connect(server, findings):
        await connection.close()
    return findings


async def check_format(
    server: PolicyServer, latency_limit: float, *, may_retry: bool = True
) -> Findings:
    findings = Findings()
    connection = await _connect(server, findings)
    if connection is None:
        return findings
    session_id = str(uuid.uuid4())
    try:
        latencies = await _roll_out(connection, session_id, findings)
        await _reset(server, connection, session_id, findings)
        _judge_latency(latencies, latency_limit, findings)
    except PolicyFailure as failure:
        # As in a session: a server's own pings may cut it off while its model first compiles.
        if may_retry and isinstance(failure.__cause__, ConnectionClosed):
            return await check_format(server, latency_limit, may_retry=False)
        findings.failed(_step_of(failure), failure)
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
    findings.config = config = connection.config
    height, width, _ = config.image_shape
    findings.passed("handshake", "connected")
    findings.passed(
        "configuration",
        f"{config.action_space}; images: {len(config.image_keys)} of {height}x{width}",
    )
    return connection


async def _roll_out(
    connection: PolicyConnection, session_id: str, findings: Findings
) -> list[float]:
    latencies = []
    for seed in range(_INFERENCES):
        observation = _observation(connection.config, session_id, seed)
        started = time.perf_counter()
        actions = await connection.infer(observation)
        latencies.append(time.perf_counter() - started)
    findings.passed("inference", f"answered {_INFERENCES} observations")
    findings.passed("shapes", f"chunks of shape {actions.shape}")
    findings.passed("values", "finite as float32, and within the platform's limits")
    return latencies


async def _reset(
    server: PolicyServer, connection: PolicyConnection, session_id: str, findings: Findings
) -> None:
    try:
        await connection.reset(session_id)
    except PolicyFailure as failure:
        findings.failed("reset", failure)
    else:
        findings.passed("reset", "not sent to plain openpi" if server.openpi_config else "answered")


def _judge_latency(latencies: list[float], limit: float, findings: Findings) -> None:
    first, warm = latencies[0], mean(latencies[1:])
    measured = f"{warm * 1000:.0f} ms an inference, after {first * 1000:.0f} ms for the first"
    if warm <= limit:
        findings.passed("latency", measured)
    else:
        advice = f"the limit is {limit:g} s, so speed the model up or ask for smaller images"
        findings.failed("latency", PolicyFailure(f"{measured}; {advice}"))


def _step_of(failure: PolicyFailure) -> str:
    match failure.__cause__:
        case UnsafeValues():
            return "values"
        case UnsafeActions():
            return "shapes"
    return "inference"


def _observation(config: PolicyConfig, session_id: str, seed: int) -> dict[str, Any]:
    image = np.random.default_rng(seed).integers(256, size=config.image_shape, dtype=np.uint8)
    return {
        "prompt": "pick up the cup",
        **{key: np.array(state) for key, state in _STATE.items()},
        **dict.fromkeys(config.image_keys, image),
        **({"session_id": session_id} if config.needs_session_id else {}),
    }
