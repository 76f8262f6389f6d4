"""Saves untrained checkpoints for an SO-101 and a camera: `python -m make_checkpoints FOLDER`."""

import sys
from pathlib import Path

import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors

STATE, IMAGE = "observation.state", "observation.images.front"
KINDS = {
    "diffusion": dict(  # noqa: C408
        horizon=8, n_action_steps=3, down_dims=(8, 16), num_inference_steps=2
    ),
    "act": dict(  # noqa: C408
        chunk_size=4, n_action_steps=1, temporal_ensemble_coeff=0.01, dim_model=16, use_vae=False
    ),
}


def joints(size):
    values = {"min": 0, "max": 20, "mean": 10, "std": 2}
    return {name: torch.full(size, float(value)) for name, value in values.items()}


for kind, options in KINDS.items():
    config = make_policy_config(
        kind,
        input_features={
            STATE: PolicyFeature(FeatureType.STATE, (6,)),
            IMAGE: PolicyFeature(FeatureType.VISUAL, (3, 48, 64)),
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        pretrained_backbone_weights=None,
        device="cpu",
        **options,
    )
    stats = {STATE: joints((6,)), "action": joints((6,)), IMAGE: joints((3, 1, 1))}
    before, after = make_pre_post_processors(config, dataset_stats=stats)
    policy, folder = get_policy_class(kind)(config).eval(), Path(sys.argv[1]) / kind
    for part in (policy, before, after):
        part.save_pretrained(folder / "pretrained_model")
