"""Loads a data set with LeRobot, trains a tiny ACT on it, and prints what it held as JSON."""

import json
import sys

import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.factory import make_policy, make_pre_post_processors


def plain(key, value):
    if "images" in key:
        return round(value.mean().item() * 255)
    return value if isinstance(value, str) else value.tolist()


data = LeRobotDataset("any/name", root=sys.argv[1], video_backend="pyav")
rows = [{key: plain(key, value) for key, value in data[n].items()} for n in range(len(data))]

torch.manual_seed(0)
sizes = {"dim_model": 16, "dim_feedforward": 16, "n_heads": 1, "n_encoder_layers": 1, "dropout": 0}
config = ACTConfig(
    chunk_size=2, n_action_steps=2, use_vae=False, pretrained_backbone_weights=None, **sizes
)
chunks = {"action": [0, 1 / data.fps]}
data = LeRobotDataset("any/name", root=sys.argv[1], delta_timestamps=chunks, video_backend="pyav")
policy = make_policy(config, ds_meta=data.meta)
prepare, _ = make_pre_post_processors(config, dataset_stats=data.meta.stats)
optimizer, losses = torch.optim.AdamW(policy.parameters(), 1e-5), []
batch = prepare(next(iter(torch.utils.data.DataLoader(data, batch_size=8))))
for _ in range(5):
    loss, _ = policy(batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(json.dumps({"rows": rows, "losses": losses, "fps": data.fps}))
