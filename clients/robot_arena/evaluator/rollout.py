"""The control loop."""

import statistics
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NoReturn

import numpy as np

from robot_arena.evaluator.config import DEFAULT_STEPS, MAX_STEPS
from robot_arena.evaluator.console import Stop
from robot_arena.evaluator.driver import State
from robot_arena.evaluator.execution import Rows, Schedule
from robot_arena.evaluator.pace import Pace
from robot_arena.evaluator.policy import Answer, Policy, RolloutCut, Step
from robot_arena.evaluator.recording import Recording, Video, recording
from robot_arena.evaluator.rig import Rig
from robot_arena.wire.api.measures import Ending, Measures
from robot_arena.wire.memory import reuse_frame_memory

# Below this share of the platform's rate, a robot has not held it.
RATE_HELD = 0.95
# After a wait for the policy, an observation older than this share of a period is made again.
_STALE = 0.75


@dataclass(frozen=True)
class Settings:
    max_seconds: float | None = None
    video: Video = "small"
    # The simulated seconds that each request to the policy costs. A real robot ignores it.
    latency: float | Literal["measured"] = 0.0


@dataclass(frozen=True)
class Outcome:
    """With no steps there is no episode. Otherwise its files are complete, even if it was cut."""

    measures: Measures
    # For the evaluator. They are about the station, and say nothing of the policy.
    warnings: Sequence[str]
    cut: RolloutCut | None


def roll_out(
    rig: Rig,
    policy: Policy,
    task: str,
    folder: Path,
    wants_stop: Callable[[], Stop | None],
    settings: Settings = Settings(),
) -> Outcome:
    """Runs a policy on the robot and records it in `folder`. See `Console.wants_stop`."""
    reuse_frame_memory()
    rate, ended, cut = rig.platform.rate, None, None
    with recording(folder, rate, settings.video, real_time=rig.real_time) as episode:
        try:
            rig.at_start = False
            rig.driver.start(policy.config.action_space)
            loop = _Loop(rig, policy, task, wants_stop, settings, episode)
            try:
                loop.run()
            except _Ended as end:
                ended = end.reason
            except RolloutCut as error:
                cut = error
            episode.action_space, episode.seconds = policy.config.action_space, loop.pace.seconds
        finally:
            rig.driver.stop()
    warnings = []
    if (held := loop.pace.robot_rate) < RATE_HELD * rate:
        warnings.append(
            f"Warning: the robot ran at {held:.1f} Hz and cannot hold the platform's rate of "
            f"{rate:g} Hz. Try fewer or smaller camera images."
        )
    if lost := episode.frames_left_out:
        warnings.append(f"Warning: this computer was busy, so videos lack {lost} frames.")
    return Outcome(loop.measures(ended), warnings, cut)


@dataclass
class _Ended(Exception):
    reason: Ending


class _Loop:
    """One rollout's steps. `run` ends by raising _Ended or RolloutCut."""

    def __init__(
        self,
        rig: Rig,
        policy: Policy,
        task: str,
        wants_stop: Callable[[], Stop | None],
        settings: Settings,
        episode: Recording,
    ) -> None:
        self._rig, self._policy, self._task, self._episode = rig, policy, task, episode
        self._wants_stop, self._settings = wants_stop, settings
        config, rate = policy.config, rig.platform.rate
        self._space, self._sources = config.action_space, rig.cameras.sources(config)
        self._overlap, self._period = config.execution != "wait", 1 / rate
        limits = rig.platform.actions[self._space]
        self._schedule = Schedule(limits, rate, overlap=self._overlap, blend=config.blend)
        self._max_steps = rig.stated_steps or (MAX_STEPS if settings.max_seconds else DEFAULT_STEPS)
        self._history: deque[Step] = deque(maxlen=config.history)
        self._request: Future[Answer] | None = None
        # When the open request's answer may be taken. Only a simulator holds one back.
        self._answer_due = 0.0
        self._action: Rows | None = None
        self._first_action_at = self._last_action_at = 0.0
        self._limited_steps = 0
        self.pace = Pace(rate, rig.driver.keep_alive, real_time=rig.real_time)

    def run(self) -> NoReturn:
        if pose := self._policy.config.start_pose:
            self._rig.move_to(self._space, np.array(pose, np.float32), self._heed_stop)
            self.pace.restart()
        while True:
            self._step()

    def _step(self) -> None:
        rig, pace, schedule = self._rig, self.pace, self._schedule
        pace.await_observation(needs_chunk=not schedule.left, early=schedule.is_tight)
        self._take_answer()
        self._check_limits()
        state, seen_at = self._observe(), pace.seconds
        pace.observed()
        self._ask_if_due()
        if not schedule.left:
            with pace.awaiting_policy():
                self._await_rows()
            # The arm has moved on, and limits hold against where it is now.
            if pace.seconds - seen_at > _STALE * self._period:
                self._history.pop()
                state, seen_at = self._observe(), pace.seconds
        elif rig.real_time and schedule.is_tight and self._request:
            self._is_answered(within=min(pace.until_action, 0.1))
            self._take_answer()
        self._ask_if_due()
        pace.await_action()
        row = schedule.play()
        self._action = action = rig.command(self._space, row, state, self._action)
        self._heed_stop()
        self._last_action_at = pace.seconds
        over = rig.driver.act(action)
        pace.tick()
        if not self._episode.steps:
            self._first_action_at = self._last_action_at
        self._limited_steps += rig.was_limited(self._space, row, action)
        self._episode.add(rig.frames, seen_at, state, action, self._last_action_at)
        if over:
            self._end_by_robot()

    def measures(self, ended: Ending | None) -> Measures:
        steps, round_trips = self._episode.steps, self._schedule.round_trips
        moving = self._last_action_at - self._first_action_at
        return Measures(
            seconds=round(self._episode.seconds, 3),
            steps=steps,
            ended=ended,
            rate=round((steps - 1) / moving, 2) if moving else None,
            inference_median=round(statistics.median(round_trips), 4) if round_trips else None,
            inference_max=round(max(round_trips), 4) if round_trips else None,
            waited=round(self.pace.waited, 3),
            limited=self._limited_steps / steps if steps else None,
        )

    def _observe(self) -> State:
        rig, history, schedule = self._rig, self._policy.config.history, self._schedule
        # A simulator renders only the images that a video or a request will hold.
        soon_asked = history > 1 and (self._overlap or schedule.left < history)
        sources = self._sources if rig.real_time or schedule.should_ask or soon_asked else {}
        watched = rig.real_time or self._settings.video != "none"
        images, state = rig.observe(sources.values(), video=watched)
        self._history.append(({k: images[c] for k, c in sources.items() if c in images}, state))
        return state

    def _ask_if_due(self) -> None:
        if not self._schedule.should_ask:
            return
        self._request = self._policy.ask(self._task, list(self._history), self._schedule.ask())
        if not self._rig.real_time:
            # Simulated time stands still meanwhile, and the latency is charged in whole steps.
            while not self._is_answered(within=0.1):
                self._heed_stop()
            charged = self._settings.latency and self._round_trip(self._request.result())
            self._answer_due = self.pace.seconds + charged - self._period / 2
            self._take_answer()

    def _take_answer(self) -> None:
        if self._request and self._request.done() and self.pace.seconds >= self._answer_due:
            answer, self._request = self._request.result(), None
            self._schedule.answer(answer.rows, self._round_trip(answer))

    def _round_trip(self, answer: Answer) -> float:
        latency = self._settings.latency
        if self._rig.real_time or latency == "measured":
            return answer.seconds
        return latency or answer.seconds

    def _await_rows(self) -> None:
        """Holds the robot still until there is a row to play."""
        rig, holding = self._rig, self._action is None
        while not self._schedule.left:
            if not rig.real_time:
                over = rig.hold()
                self.pace.tick()
                if over:
                    self._end_by_robot()
            elif not self._is_answered(within=min(self._period / 2, 0.1)):
                rig.driver.keep_alive()
                if self.pace.until_action < 0 and not holding:
                    holding = True
                    rig.hold()
            self._heed_stop()
            self._check_limits()
            self._take_answer()
            if not (self._schedule.left or self._request):
                # The answer was out of date.
                self._history.pop()
                self._observe()
                self._ask_if_due()

    def _is_answered(self, within: float) -> bool:
        assert self._request
        return bool(wait([self._request], within).done)

    def _heed_stop(self) -> None:
        if stop := self._wants_stop():
            raise _Ended(stop)

    def _check_limits(self) -> None:
        """A rollout has at least one step, or a slow policy would never have an episode."""
        steps, most = self._episode.steps, self._settings.max_seconds
        if steps >= self._max_steps or (steps and most and self.pace.seconds >= most - 1e-9):
            raise _Ended("limit")

    def _end_by_robot(self) -> None:
        self._check_limits()
        raise _Ended("finished")
