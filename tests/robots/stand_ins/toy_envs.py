"""A Gymnasium environment with nested observations, whose goal depends on the seed."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Reach(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012
    action_space = spaces.Box(-1, 1, (1, 1))

    def __init__(self, render_mode, ignores_seed=False, made_with=None):
        self.render_mode, self.ignores_seed = render_mode, ignores_seed
        self.own_random = np.random.default_rng(made_with)
        self.observation_space = spaces.Dict(
            pixels=spaces.Dict(top=spaces.Box(0, 255, (8, 8, 3), np.uint8)),
            scene=spaces.Dict(gap=spaces.Box(-9, 9, (1,), float)),
        )

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.gap = (self.own_random if self.ignores_seed else self.np_random).uniform(1, 2)
        self.gap += float((options or {}).get("extra", 0))
        return self.seen(), {}

    def step(self, action):
        self.gap -= float(action[0, 0])
        return self.seen(), 0.0, False, False, {"is_success": self.gap < 0}

    def seen(self):
        return {
            "pixels": {"top": np.zeros((8, 8, 3), np.uint8)},
            "scene": {"gap": np.array([self.gap])},
        }


class Plain(gymnasium.Env):
    """It draws nothing, and takes no keyword."""

    action_space = observation_space = spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}


class Sized(Plain):
    def __init__(self, size=1):
        self.size = size


class Undrawn(Plain):
    def __init__(self, render_mode=None):
        self.render_mode = render_mode


class Counted(Plain):
    """Its state is the last action, and how often it has stepped and rendered."""

    metadata = Reach.metadata
    action_space, observation_space = spaces.Box(-1, 1, (2,)), spaces.Box(-99, 99, (4,))

    def __init__(self, render_mode):
        self.render_mode = render_mode

    def reset(self, seed=None, options=None):
        self.seen = np.zeros(4, np.float32)
        return self.seen.copy(), {}

    def step(self, action):
        self.seen[:3] = *action, self.seen[2] + 1
        return self.seen.copy(), 0.0, False, False, {}

    def render(self):
        self.seen[3] += 1
        return np.zeros((8, 8, 3), np.uint8)


class Batched(Plain):
    """Shaped as ManiSkill 3: torch tensors with a batch of one, and cameras that end in `rgb`."""

    control_freq = 20

    def reset(self, seed=None, options=None):
        return self.step(None)[0], {}

    def step(self, action):
        import torch

        cameras = {
            name: {"rgb": torch.full((1, 8, 8, 3), shade, dtype=torch.uint8)}
            for name, shade in (("base_camera", 1), ("hand_camera", 2))
        }
        seen = {"agent": {"qpos": torch.zeros(1, 9, requires_grad=True)}, "sensor_data": cameras}
        no, yes = torch.tensor([False]), torch.tensor([True])
        return seen, torch.ones(1), no, no, {"success": yes}


gymnasium.register("Batched-v0", Batched, disable_env_checker=True)
gymnasium.register("Reach-v0", Reach, max_episode_steps=500)
for kind in (Plain, Sized, Undrawn, Counted):
    gymnasium.register(f"{kind.__name__}-v0", kind)
