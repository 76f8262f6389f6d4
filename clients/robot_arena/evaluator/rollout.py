"""The control loop."""

import time
from collections import deque
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from robot_arena.evaluator.pace import Pace
from robot_arena.evaluator.policy import Policy, RolloutCut, Step
from robot_arena.evaluator.recording import recording
from robot_arena.evaluator.rig import Rig
from robot_arena.wire.memory import reuse_frame_memory

# Below this share of the platform's rate, a robot has not held it.
RATE_HELD = 0.95


@dataclass(frozen=True)
class Settings:
    max_seconds: float | None = None
    # `full` keeps the cameras' own size, for a data set.
    video: Literal["none", "small", "full"] = "small"
    # The simulated seconds that each request to the policy costs. A real robot ignores it.
    latency: float | Literal["measured"] = 0.0


@dataclass(frozen=True)
class Outcome:
    """With no steps there is no episode. Otherwise its files are complete, even if it was cut."""

    steps: int
    rate: float
    frames_left_out: int
    cut: RolloutCut | None


def roll_out(
    rig: Rig, policy: Policy, task: str, folder: Path, wants_stop: Callable[[], bool]
) -> Outcome:
    """Runs a policy on the robot and records it in `folder`. See `Console.wants_stop`."""
    driver, platform, space = rig.driver, rig.platform, policy.config.action_space
    sources, pace = rig.cameras.sources(policy.config), Pace(platform.rate, real_time=rig.real_time)
    history: deque[Step] = deque(maxlen=policy.config.history)
    chunk: deque[NDArray[np.float32]] = deque()
    steps, action, cut, over = 0, None, None, False

    def next_chunk() -> bool:
        """False if the rollout was stopped while the policy was awaited."""
        asked = policy.ask(task, list(history))
        while not futures.wait([asked], min(0.5 / platform.rate, 0.1)).done:
            if wants_stop():
                return False
            driver.keep_alive()
        chunk.extend(asked.result())
        return True

    reuse_frame_memory()
    with recording(folder, platform.rate, real_time=rig.real_time) as episode:
        try:
            rig.at_start = False
            driver.start(space)
            began = time.monotonic()
            while steps < rig.max_steps and not over:
                pace.await_observation(not chunk, driver.keep_alive)
                images, state = rig.observe(sources.values())
                history.append(({k: images[c] for k, c in sources.items() if c in images}, state))
                policy_seconds = 0.0
                if not chunk:
                    asked_at = time.monotonic()
                    if not next_chunk():
                        break
                    policy_seconds = time.monotonic() - asked_at
                action = rig.command(space, chunk.popleft(), state, action)
                pace.await_action(policy_seconds, driver.keep_alive)
                if wants_stop():
                    break
                seconds = time.monotonic() - began
                over = driver.act(action)
                episode.add(rig.frames, state, action, seconds)
                steps += 1
        except RolloutCut as error:
            cut = error
        finally:
            driver.stop()
    return Outcome(steps, pace.rate, episode.frames_left_out, cut)
