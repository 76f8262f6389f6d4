"""Measure checkpoints' success with LeRobot and Gymnasium alone, without the arena.

    python measure.py checkpoints/* --first-seed 10000 --seeds 200

Run it with LeRobot's Python. It prints a line of JSON for each checkpoint.
"""

import argparse
import contextlib
import json
from pathlib import Path

import gymnasium
import pick_place  # noqa: F401 (registers the environment)
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference

VIDEO_SIZE = 160, 120
ENCODING = {"preset": "superfast", "bf": "0", "x264-params": "mbtree=1:rc-lookahead=5", "crf": "23"}


@contextlib.contextmanager
def filming(env, path):
    """Yields a function that renders and encodes a frame, as a station does."""
    import av

    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", 10, ENCODING)
        stream.width, stream.height = VIDEO_SIZE
        yield lambda: video.mux(stream.encode(av.VideoFrame.from_ndarray(env.render())))
        video.mux(stream.encode())


def episode(env, seed, choose, film):
    """The success and the number of steps."""
    seen, _ = env.reset(seed=seed)
    steps, over = 0, False
    while not over:
        film()
        action = choose(seen).clip(env.action_space.low, env.action_space.high)
        seen, _, terminated, truncated, info = env.step(action)
        steps, over = steps + 1, terminated or truncated
    return info["succeed"], steps


def episodes(checkpoint, seeds, videos=None):
    """Yields the result for each seed. `videos` is a folder."""
    config = PreTrainedConfig.from_pretrained(checkpoint)
    policy = get_policy_class(config.type).from_pretrained(checkpoint)
    before, after = make_pre_post_processors(config, pretrained_path=checkpoint)
    env = gymnasium.make("PickPlace-v0", width=VIDEO_SIZE[0], height=VIDEO_SIZE[1])

    def choose(seen):
        inputs = {
            "observation.state": seen["agent_pos"],
            "observation.environment_state": seen["environment_state"],
        }
        batch = before(prepare_observation_for_inference(inputs, torch.device("cpu")))
        return after(policy.select_action(batch))[0].numpy()

    for seed in seeds:
        policy.reset()
        path = videos and videos / f"{checkpoint.name}-{seed}.mp4"
        with filming(env, path) if path else contextlib.nullcontext(lambda: None) as film:
            yield episode(env, seed, choose, film)
    env.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoints", nargs="+", type=Path)
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--these-seeds", type=int, nargs="+", help="in place of a range")
    parser.add_argument("--videos", type=Path, help="a folder for a video of each rollout")
    asked = parser.parse_args()
    seeds = asked.these_seeds or range(asked.first_seed, asked.first_seed + asked.seeds)
    for checkpoint in asked.checkpoints:
        successes, steps = zip(*episodes(checkpoint, seeds, asked.videos), strict=True)
        row = {"checkpoint": checkpoint.name, "success_rate": sum(successes) / len(seeds)}
        print(json.dumps(row | {"successes": successes, "steps": steps}), flush=True)
