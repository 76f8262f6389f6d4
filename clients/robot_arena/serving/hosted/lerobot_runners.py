"""Three ways to get a chunk from a LeRobot policy, each through LeRobot's own inference."""

from __future__ import annotations

import contextlib
import dataclasses
import secrets
from typing import Any

import draccus
import torch
from lerobot import processor
from lerobot.policies.utils import prepare_observation_for_inference
from lerobot.utils.random_utils import get_rng_state, set_rng_state, set_seed

# LeRobot's chunk prediction does not take these: pi0_fast gives fewer rows than it declares,
# fastwam is trained on later images too, and the others remember their last few observations.
_QUEUED = ("diffusion", "fastwam", "multi_task_dit", "pi0_fast", "tdmpc", "vqbet")


def runner_for(policy: Any, before: Any, after: Any) -> Runner:
    if not hasattr(policy, "chunk_inference_spec") or policy.config.type in _QUEUED:
        return (Runner if _queue(policy) is None else QueueRunner)(policy, before, after)
    with contextlib.suppress(ValueError, NotImplementedError):
        # With `rtc_steps`, nat_vla starts its next chunk in the middle of the last one.
        streams = getattr(policy.config, "rtc_steps", 0)
        if policy.chunk_inference_spec().current_observation_only and not streams:
            return ChunkRunner(policy, before, after)
    return Runner(policy, before, after)


class Runner:
    """A policy, its processors and one episode's state.

    This one calls `select_action` at every step, which suits any policy, whatever it remembers.
    """

    history, most_rows = 1, 1
    executions: tuple[str, ...] = ("wait",)

    def __init__(self, policy: Any, before: Any, after: Any) -> None:
        self.policy, self.before, self.after = policy, before, after

    def start(self, execution: str, rows: int | None, rtc: Any, seed: int | None) -> None:
        if hasattr(self.policy.config, "rtc_config"):
            self.policy.config.rtc_config = None
        self._configure(execution, rows, rtc)
        for part in (self.policy, self.before, self.after):
            part.reset()
        # An episode's noise does not depend on the episodes that run beside it.
        set_seed(secrets.randbits(32) if seed is None else seed % 2**32)
        self._random_state = get_rng_state()

    def infer(self, task: str, steps: list[Any], unplayed: int = 0, delay: int = 0) -> Any:
        """The rows to play after the last of `steps`, which are consecutive observations."""
        config = self.policy.config
        device = torch.device(config.device)
        batches = [prepare_observation_for_inference(step, device, task) for step in steps]
        mixed = config.use_amp and device.type == "cuda"
        set_rng_state(self._random_state)
        with torch.autocast("cuda") if mixed else contextlib.nullcontext():
            rows = self._rows(batches, unplayed, delay)
        self._random_state = get_rng_state()
        return rows.float().cpu().numpy()

    def _configure(self, execution: str, rows: int | None, rtc: Any) -> None:
        if hasattr(processor, "bind_relative_anchor"):
            processor.bind_relative_anchor(self.policy, self.before)

    def _rows(self, batches: list[Any], unplayed: int, delay: int) -> Any:
        with torch.inference_mode():
            action = self.policy.select_action(self.before(batches[-1]))
            if not isinstance(action, torch.Tensor):
                transition = processor.policy_output_to_transition(action)
                action = processor.transition_to_policy_action(transition)
            return self.after(action)


class QueueRunner(Runner):
    """Takes the whole queue of actions that one `select_action` fills."""

    executions = ("wait", "overlap")

    def __init__(self, policy: Any, before: Any, after: Any) -> None:
        super().__init__(policy, before, after)
        config = policy.config
        self.history, self._usual_rows = config.n_obs_steps, _queue(policy).maxlen
        self.most_rows = getattr(config, "chunk_size", self._usual_rows)
        if config.type == "pi0_fast":
            self.most_rows = self._usual_rows
        if config.type in ("diffusion", "multi_task_dit"):
            self.most_rows = config.horizon - config.n_obs_steps + 1

    def _configure(self, execution: str, rows: int | None, rtc: Any) -> None:
        if self.most_rows > self._usual_rows:
            usual = self._usual_rows if execution == "wait" else self.most_rows
            self.policy.config.n_action_steps = rows or usual

    def _rows(self, batches: list[Any], unplayed: int, delay: int) -> Any:
        queue = _queue(self.policy)
        with torch.inference_mode():
            for earlier in batches[:-1]:
                # While an action is queued, the policy only takes note of the observation.
                queue.append(None)
                self.policy.select_action(self.before(earlier))
            rows = [super()._rows(batches, unplayed, delay), *map(self.after, queue)]
        queue.clear()
        return torch.cat(rows)


class ChunkRunner(Runner):
    """LeRobot's chunk prediction, with or without real-time chunking (arXiv 2506.07339)."""

    def __init__(self, policy: Any, before: Any, after: Any) -> None:
        from lerobot.inference import supports_rtc_inference

        super().__init__(policy, before, after)
        self._spec = policy.chunk_inference_spec()
        self.most_rows = self._spec.prediction_steps
        cropped = getattr(policy.config, "postprocess_action_dim", None)
        self._width = cropped or policy.config.action_feature.shape[0]
        self.executions = ("wait", "overlap", "rtc")[: 3 if supports_rtc_inference(policy) else 2]

    def _configure(self, execution: str, rows: int | None, rtc: Any) -> None:
        from lerobot.inference import ExecutionMode
        from lerobot.policies.rtc.configuration_rtc import RTCConfig

        usual = self._spec.execution_steps if execution == "wait" else self.most_rows
        self._played = dataclasses.replace(self._spec, execution_steps=rows or usual)
        self._mode, self._horizon = ExecutionMode.CHUNK, 0
        self._last: Any = None
        if execution == "rtc":
            self.policy.config.rtc_config = config = draccus.decode(RTCConfig, rtc)
            self._mode, self._horizon = (
                ExecutionMode(f"rtc_{config.mode}"),
                config.execution_horizon,
            )
        if hasattr(self.policy, "init_rtc_processor"):
            self.policy.init_rtc_processor()

    def _rows(self, batches: list[Any], unplayed: int, delay: int) -> Any:
        from lerobot.inference import chunk_inference_context, estimate_delay, predict_chunk

        last = self._last
        unplayed = min(unplayed, len(last.model_actions)) if last else 0
        trained_for = min(self._spec.training_max_delay, self._horizon)
        relative = self._step(processor.RelativeActionsProcessorStep)
        with chunk_inference_context(self._mode):
            self._last = predict_chunk(
                self.policy,
                self.after,
                self.before(batches[-1]),
                spec=self._played,
                mode=self._mode,
                canonical_action_dim=self._width,
                model_action_dim=last.model_actions.shape[1] if last else None,
                device=self.policy.config.device,
                rtc_horizon=self._horizon,
                inference_delay=estimate_delay(delay, 1, self._mode, trained_for, unplayed),
                model_continuation=last.model_actions[-unplayed:] if unplayed else None,
                canonical_continuation=last.canonical_actions[-unplayed:] if unplayed else None,
                relative_step=relative if relative and relative.enabled else None,
                normalizer_step=self._step(processor.NormalizerProcessorStep),
            )
        return self._last.canonical_actions

    def _step(self, kind: Any) -> Any:
        return next((step for step in self.before.steps if isinstance(step, kind)), None)


def _queue(policy: Any) -> Any:
    """The deque of actions that `select_action` has computed and not yet given, if it has one."""
    return getattr(policy, "_action_queue", getattr(policy, "_queues", {}).get("action"))
