"""`python -m make_tiny_checkpoints FOLDER NAME…` saves random checkpoints for a six-joint arm.

Beside each, `rollout.npz` holds observations, and the actions that LeRobot's own loading and
rollout give for them. Nothing here uses this project's code.
"""

import sys
from pathlib import Path

import lerobot
import numpy as np
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors
from lerobot.utils.random_utils import set_seed

ROOT, STATE, SEED, STEPS, TASK = Path(sys.argv[1]), "observation.state", 7, 7, "pick up the cup"
# Steps enough for a second chunk that is made from what the policy remembers.
LONGER = {"longwam": 19, "lingbot_va": 14, "praxis": 26, "molmoact2": 9}
IS_OLD = lerobot.__version__.startswith("0.4")
JOINTS = [f"j{number}.pos" for number in (2, 0, 1, 3, 5, 4)]
WORDS = str(ROOT / "words")
FRONT = {"observation.images.front": (3, 480, 640)}
# TD-MPC takes only a square image of this name.
SQUARE = {"observation.image": (3, 84, 84)}
# What a fine-tune keeps of its base: three cameras of another size, and a padded state.
BASE = {f"observation.images.camera{number}": (3, 256, 256) for number in (1, 2, 3)}
RENAMED = {"observation.images.front": "observation.images.camera1"}

RESNET = {"pretrained_backbone_weights": None}
ACT = {"chunk_size": 6, "dim_model": 16, "dim_feedforward": 16, "use_vae": False, **RESNET}
CROPPED = {"crop_shape": (64, 64), **RESNET}
CHUNKS = {"chunk_size": 12, "n_action_steps": 3}
PI = {**CHUNKS, "text_tokenizer_name": WORDS, "image_resolution": (28, 28)}
FLOW = {**PI, "num_inference_steps": 2}
OPTIONS = {
    "act": {**ACT, "n_action_steps": 4},
    "act-ensemble": {**ACT, "n_action_steps": 1, "temporal_ensemble_coeff": 0.01},
    "diffusion": {
        **CROPPED,
        "horizon": 8,
        "n_action_steps": 3,
        "down_dims": (8, 16),
        "num_inference_steps": 2,
    },
    "vqbet": {
        **CROPPED,
        "n_obs_steps": 3,
        "action_chunk_size": 2,
        "gpt_n_layer": 1,
        "gpt_input_dim": 16,
        "gpt_output_dim": 16,
        "gpt_hidden_dim": 16,
    },
    "tdmpc": {"mlp_dim": 8, "n_gaussian_samples": 8, "n_pi_samples": 4, "n_elites": 4},
    "gaussian_actor": {"latent_dim": 8},
    "multi_task_dit": {
        "horizon": 8,
        "n_action_steps": 3,
        "hidden_dim": 32,
        "num_layers": 1,
        "num_inference_steps": 2,
        "image_resize_shape": (32, 32),
        "image_crop_shape": None,
        "vision_encoder_name": str(ROOT / "clip"),
        "text_encoder_name": str(ROOT / "clip"),
    },
    "pi0": FLOW,
    "pi05": FLOW,
    "fineart_vla": {**FLOW, "enable_fast_action_loss": False},
    "pi05-lora": FLOW,
    "pi05-relative": {**FLOW, "use_relative_actions": True, "action_feature_names": JOINTS},
    "pi05-memory": {**FLOW, "use_proprioceptive_memory": True, "memory_stride": 2},
    "pi0_fast": {
        **PI,
        "text_tokenizer_name": str(ROOT / "many-words"),
        "action_tokenizer_name": str(ROOT / "fast"),
        "max_decoding_steps": 4,
        "validate_action_token_prefix": False,
        "trust_remote_code": True,
    },
    "groot": {**CHUNKS, "base_model_path": str(ROOT / "gr00t"), "use_bf16": False},
    "eo1": {**CHUNKS, "vlm_base": str(ROOT / "qwen2"), "num_denoise_steps": 2},
    "evo1": {
        **CHUNKS,
        **dict.fromkeys(("embed_dim", "hidden_dim", "state_hidden_dim"), 32),
        "vlm_model_name": str(ROOT / "internvl"),
        "image_resolution": (32, 32),
        "num_layers": 1,
        "num_inference_timesteps": 2,
    },
    "xvla": {
        **CHUNKS,
        "florence_config": {
            "vision_config": {
                "depths": [1] * 4,
                "embed_dim": [8] * 4,
                "num_heads": [1] * 4,
                "num_groups": [1] * 4,
                "projection_dim": 16,
            },
            "text_config": {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1},
        },
        "tokenizer_name": WORDS,
        "resize_imgs_with_padding": (64, 64),
        "hidden_size": 16,
        "depth": 1,
        "action_mode": "auto",
        "num_denoising_steps": 2,
    },
    "smolvla": {
        **CHUNKS,
        "vlm_model_name": str(ROOT / "smolvlm"),
        "resize_imgs_with_padding": (32, 32),
        "num_vlm_layers": 2,
        "num_steps": 2,
    },
}

VARIANTS = {
    "nat_vla-streamed": {"rtc_steps": 2, "n_action_steps": 4},
    "wall_oss_05-cropped": {"postprocess_action_dim": 5},
    "g05-relative": {"use_relative_actions": True, "use_stepwise_action_norm": True},
    "fastwam-video": {"return_predicted_video": True},
}
WITH_RTC = ("pi05", "pi05-relative", "fineart_vla", "lingbot_vla_v2", "molmoact2", "nat_vla")


def statistics(shape):
    values = {"min": 0, "max": 20, "q01": 0, "q99": 20, "mean": 10, "std": 2}
    scale = 20 if len(shape) == 3 else 1
    return {name: torch.full(shape, value / scale) for name, value in values.items()}


def save(name, folder):
    kind = name.partition("-")[0]
    fine_tune = kind in ("pi0", "pi05", "smolvla", "fineart_vla")
    options = OPTIONS[name] if name in OPTIONS else BUILDERS[kind]() | VARIANTS.get(name, {})
    images = BASE if fine_tune else SQUARE if kind in ("tdmpc", "gaussian_actor") else FRONT
    images = options.pop("images", images)
    # What is not a field of the config: the policy's other arguments, and what training sets.
    arguments, extras = options.pop("arguments", {}), options.pop("extras", {})
    inputs = {key: PolicyFeature(FeatureType.VISUAL, shape) for key, shape in images.items()}
    noise = options.pop("noise", 0.05)
    config = make_policy_config(
        kind,
        input_features={STATE: PolicyFeature(FeatureType.STATE, (32 if fine_tune else 6,))}
        | inputs,
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        device="cpu",
        **options,
    )
    vars(config).update(extras)
    seen = {STATE: (6,), "action": (6,), next(iter(images)): (3, 1, 1)}
    stats = {key: statistics(shape) for key, shape in seen.items()}
    before, after = make_pre_post_processors(config, dataset_stats=stats)
    for step in before.steps if kind == "groot" else ():
        if hasattr(step, "model_name"):
            step.model_name = str(ROOT / "qwen3")
    if fine_tune:
        next(step for step in before.steps if hasattr(step, "rename_map")).rename_map = RENAMED
    policy = get_policy_class(kind)(config, **arguments)
    with torch.no_grad():  # Layers that start at zero would hide a wrong image.
        for parameter in policy.parameters():
            # Praxis leaves its weights unset.
            start = 0 if kind == "praxis" else parameter
            parameter.copy_(start + noise * torch.randn_like(parameter))
    if name.endswith("lora"):
        config.pretrained_path = ROOT / "pi05/pretrained_model"
        policy = policy.wrap_with_peft(peft_cli_overrides={"method_type": "LORA", "r": 2})
        with torch.no_grad():
            for parameter in policy.parameters():
                parameter += torch.randn_like(parameter) * parameter.requires_grad
        config.save_pretrained(folder)
    for part in (policy, before, after):
        part.save_pretrained(folder)
    return next(iter((SQUARE if images is SQUARE else FRONT).items()))


def load(folder):
    config = PreTrainedConfig.from_pretrained(folder)
    config.pretrained_path, config.trust_remote_code = folder, True
    if IS_OLD:
        policy = get_policy_class(config.type).from_pretrained(folder)
    else:
        from lerobot.rollout.context import _load_pretrained_policy

        policy = _load_pretrained_policy(config)
    return (policy.eval(), *make_pre_post_processors(config, pretrained_path=folder))


def roll_out(folder, steps):
    policy, before, after = load(folder)
    if IS_OLD:
        from lerobot.utils.control_utils import predict_action

        set_seed(SEED)
        cpu = torch.device("cpu")
        return [predict_action(step, policy, cpu, before, after, False, TASK)[0] for step in steps]
    from lerobot.inference import SyncInferenceEngine
    from lerobot.processor import bind_relative_anchor

    bind_relative_anchor(policy, before)
    engine = SyncInferenceEngine(policy, before, after, {}, [], TASK, "cpu", "")
    engine.reset()
    set_seed(SEED)
    outputs = map(engine.get_action, steps)
    return [(each["action"] if isinstance(each, dict) else each).float() for each in outputs]


def real_time_chunks(folder, steps):
    """Three chunks, each asked for with 7 rows of the last one left, and a delay of 2."""
    from lerobot.inference import ExecutionMode, FeatureSpec, ObservationSnapshot, PolicyRunner
    from lerobot.policies.rtc.configuration_rtc import RTCConfig

    policy, before, after = load(folder)
    policy.config.rtc_config = RTCConfig(execution_horizon=6)
    if hasattr(policy, "init_rtc_processor"):
        policy.init_rtc_processor()
    # This runner takes the checkpoint's own names, and would demand the base's shapes.
    next(step for step in before.steps if hasattr(step, "rename_map")).rename_map = {}
    policy.validate_chunk_input_features = lambda features: None
    names, mode = (
        tuple(getattr(policy.config, "action_feature_names", None) or ()),
        ExecutionMode.RTC_GUIDED,
    )
    camera = next(iter(policy.config.image_features))
    features = (
        FeatureSpec(STATE, (6,), "float32", semantics="joints"),
        FeatureSpec(camera, (480, 640, 3), "uint8", kind="rgb", semantics="front"),
    )
    action = FeatureSpec("action", (6,), "float32", names=names, semantics="joints")
    runner = PolicyRunner(
        policy,
        before,
        after,
        action_interval=0.1,
        features=features,
        action_feature=action,
        modes=(mode,),
    )
    set_seed(SEED)
    chunks, earlier = [], {}
    for step in steps[:3]:
        seen = dict(zip((STATE, camera), step.values(), strict=True))
        chunk = runner.predict(ObservationSnapshot(seen, 0.0, TASK, 0), mode=mode, **earlier)
        chunks.append(chunk.canonical_actions.float())
        earlier = {
            "inference_delay": 2,
            "model_continuation": chunk.model_actions[-7:],
            "canonical_continuation": chunk.canonical_actions[-7:],
        }
    return chunks


def make(name):
    folder, random = ROOT / name / "pretrained_model", np.random.default_rng(0)
    folder.mkdir(parents=True)
    set_seed(0)
    camera, (_, *size) = save(name, folder)
    count = LONGER.get(name, STEPS)
    states = 20 * random.random((count, 6), np.float32)
    # Large patches, which survive being scaled down.
    patches = random.integers(256, size=(count, 4, 4, 3), dtype="u1")
    images = patches.repeat(size[0] // 4, axis=1).repeat(size[1] // 4, axis=2)
    steps = [{STATE: states[n], camera: images[n]} for n in range(count)]
    results = {"actions": torch.stack(roll_out(folder, [dict(step) for step in steps]))}
    if name in WITH_RTC:
        results["rtc"] = torch.stack(real_time_chunks(folder, steps))
    np.savez(ROOT / name / "rollout.npz", states=states, images=images, **results)


if not IS_OLD:
    import tiny_language_models
    import tiny_world_models
    from tiny_backbones import save_backbones

    save_backbones()
    BUILDERS = vars(tiny_language_models) | vars(tiny_world_models)
if __name__ == "__main__":
    for name in sys.argv[2:]:
        make(name)
    (ROOT / "types.txt").write_text(" ".join(PreTrainedConfig.get_known_choices()))
