"""The LIBERO benchmark, run as openpi and LeRobot run it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from robot_arena.foreign.errors import DriverError
from robot_arena.robots.interface import Observation
from robot_arena.robots.simulator import Simulator, import_simulator

# LeRobot's limits. openpi's are the same, but for 220 in libero_spatial.
STEPS = {
    "libero_spatial": 280,
    "libero_object": 280,
    "libero_goal": 300,
    "libero_10": 520,
    "libero_90": 400,
}
_CAMERAS = {"image": "agentview", "wrist_image": "robot0_eye_in_hand"}
# Things fall into place at first.
_SETTLING_STEPS = 10
_OPEN = -1.0


class LiberoRobot(Simulator):
    """docs/guides/gymnasium.md describes the options."""

    abilities = Simulator.abilities._replace(platform="LIBERO")

    def __init__(self, cameras: Mapping[str, str], suite: str = "", size: int = 256) -> None:
        if suite not in STEPS:
            raise DriverError(f"robot_options: suite: must be one of {', '.join(STEPS)}")
        self._suite = import_simulator("libero.libero.benchmark").get_benchmark_dict()[suite]()
        self.episode_steps, self._size = STEPS[suite], size
        self._choose(0, 0)
        self.reset()

    def set_scene(self, task: str, seed: int, conditions: Mapping[str, str]) -> None:
        """The task is LIBERO's instruction. The seed picks one of its fixed initial states."""
        tasks, scene = self._suite.tasks, conditions.get("scene")
        numbers = [
            number
            for number, each in enumerate(tasks)
            if each.language == task and (not scene or each.name.startswith(f"{scene}_"))
        ]
        if not numbers:
            known = "".join(f"\n  {each}" for each in sorted({each.language for each in tasks}))
            where = f" in {scene}" if scene else ""
            raise DriverError(f"the suite has no task {task!r}{where}. Its tasks are:{known}")
        if len(numbers) > 1:
            scenes = ", ".join("_".join(tasks[n].name.split("_")[:2]) for n in numbers)
            raise DriverError(f"{task!r} needs the condition `scene`, one of {scenes}")
        self._choose(numbers[0], seed, conditions.get("initial_state"))

    def reset(self) -> None:
        if self._env is None:
            # Its cameras would render at every step.
            self._env = import_simulator("libero.libero.envs").OffScreenRenderEnv(
                bddl_file_name=self._suite.get_task_bddl_file_path(self._task),
                use_camera_obs=False,
            )
        # The seed places the furniture, which an initial state leaves out.
        self._env.seed(self._seed % 2**32)
        self._env.reset()
        self._env.set_init_state(self._initial_state)
        self._gripper = _OPEN
        for _ in range(_SETTLING_STEPS):
            self.hold()
        self._succeeded = False

    def observe(self, cameras: Collection[str] | None = None) -> Observation:
        from robosuite.utils.transform_utils import quat2axisangle

        seen, size = self._seen, self._size
        images = {
            name: self._env.sim.render(camera_name=camera, width=size, height=size)
            for name, camera in _CAMERAS.items()
            if cameras is None or name in cameras
        }
        turn = quat2axisangle(seen["robot0_eef_quat"].copy())
        state = np.concatenate([seen["robot0_eef_pos"], turn, seen["robot0_gripper_qpos"]])
        return Observation(images=images, state=state)

    def act(self, action: Any) -> None:
        self._seen, _, self._succeeded, _ = self._env.step(action)
        self._gripper = float(action[-1])

    def hold(self) -> None:
        self.act(np.array([0] * 6 + [self._gripper]))

    def episode_over(self) -> bool:
        return bool(self._succeeded)

    def progress(self) -> float:
        return float(self._succeeded)

    def _choose(self, task: int, seed: int, initial_state: str | None = None) -> None:
        states = self._suite.get_task_init_states(task)
        number = str(seed % len(states)) if initial_state is None else initial_state
        if not (number.isdecimal() and int(number) < len(states)):
            raise DriverError(f"initial_state: must be from 0 to {len(states) - 1}, not {number}")
        if self._env is not None and task != self._task:
            self.close()
        self._task: int = task
        self._seed, self._initial_state = seed, states[int(number)]
