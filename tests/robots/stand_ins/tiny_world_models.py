"""As `tiny_language_models`, for the policies that are built on a model of video."""

from copy import deepcopy
from functools import cache

import torch
import transformers as hf
from diffusers import AutoencoderKLWan
from tiny_backbones import (
    QWEN,
    ROOT,
    SMALL,
    on_the_hub,
    save,
    tokenizer,
)

FRONT = "observation.images.front"
WAN = "Wan-AI/Wan2.2-TI2V-5B-Diffusers"
T5 = {"vocab_size": 64, "d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
VAE = {
    "base_dim": 4,
    "decoder_base_dim": 4,
    "z_dim": 48,
    "num_res_blocks": 1,
    "latents_mean": [0.0] * 48,
    "latents_std": [1.0] * 48,
    "is_residual": True,
    "in_channels": 12,
    "out_channels": 12,
    "patch_size": 2,
    "scale_factor_spatial": 16,
}
DIT = {"text_dim": 16, "freq_dim": 16, "ffn_dim": 16, "num_layers": 1}
WAN_DIT = {**DIT, "num_attention_heads": 2, "attention_head_dim": 12}


@cache
def _wan():
    folder = on_the_hub(WAN)
    save(folder / "vae", AutoencoderKLWan(**VAE))
    save(folder / "text_encoder", hf.UMT5EncoderModel(hf.UMT5Config(**T5)))
    pieces = ["<pad>", "</s>", "<unk>", "▁pick", "▁up", "▁the", "▁cup"]
    save(folder / "tokenizer", hf.T5Tokenizer([(piece, -1.0) for piece in pieces], extra_ids=0))
    return WAN


def fastwam():
    from lerobot.policies.fastwam import configuration_fastwam as defaults

    small = {**DIT, "hidden_dim": 24, "num_heads": 2, "attn_head_dim": 12}
    return {
        "images": {FRONT: (3, 32, 64)},
        "image_size": (32, 64),
        "dtype": torch.float32,
        "action_dim": 6,
        "proprio_dim": 6,
        "action_horizon": 8,
        "n_action_steps": 3,
        "num_inference_steps": 2,
        "text_encoder_model_id": _wan(),
        "tokenizer_model_id": str(ROOT / "words"),
        "video_dit_config": defaults.default_video_dit_config(6) | small,
        "action_dit_config": defaults.default_action_dit_config(6) | small,
    }


def longwam():
    return {
        "past_obs_steps": 16,
        "future_video_steps": 16,
        "action_horizon": 8,
        "n_action_steps": 6,
        "num_inference_steps": 2,
        "imagine_steps": 1,
        "camera_keys": (FRONT,),
        "camera_size": (32, 32),
        "action_dim": 6,
        "proprio_dim": 6,
        "tokenizer_name": str(ROOT / "words"),
        "video_config": {**WAN_DIT, "in_channels": 48, "out_channels": 48},
        "vae_config": VAE,
        "text_encoder_config": T5,
        "action_hidden_dim": 16,
        "action_ffn_dim": 16,
    }


def lingbot_va():
    return {
        **WAN_DIT,
        "wan_pretrained_path": _wan(),
        "obs_cam_keys": [FRONT],
        "height": 32,
        "width": 32,
        "frame_chunk_size": 2,
        "num_inference_steps": 2,
        "action_num_inference_steps": 2,
        "max_sequence_length": 16,
        "used_action_channel_ids": list(range(6)),
    }


def _cosmos(backbone):
    from lerobot.policies.cosmos3.configuration_cosmos3 import Wan2pt2VAEConfig

    return {
        "mot_backbone": backbone,
        "tokenizer_name": str(ROOT / "words"),
        "vae": Wan2pt2VAEConfig(**VAE),
        "chunk_size": 4,
        "n_action_steps": 3,
        "num_inference_steps": 2,
        "fps": 30,
        "view_size": (48, 64),
    }


def cosmos3_nano():
    from lerobot.policies.cosmos3.configuration_cosmos3 import Qwen3VLMoTConfig

    return _cosmos(Qwen3VLMoTConfig(**deepcopy(QWEN)))


def cosmos3_edge():
    from lerobot.policies.cosmos3.configuration_cosmos3 import Nemotron3DenseVLMoTConfig

    widths = ("input_hidden_size", "merger_intermediate_size", "out_hidden_size")
    parts = {
        "vision_config": {**SMALL, "num_hidden_layers": 1},
        "projector_config": dict.fromkeys(widths, 32),
    }
    return _cosmos(Nemotron3DenseVLMoTConfig(**deepcopy(QWEN) | parts))


def flux3():
    from lerobot.policies.flux3.f3.video_vae import load_video_vae
    from safetensors.torch import save_file

    # It reads the text encoder's layers up to the 32nd.
    settings = deepcopy(QWEN)
    settings["text_config"]["num_hidden_layers"] = 32
    words = tokenizer(chat="{{ messages[0].content }}")
    processor = hf.Qwen3VLProcessor(
        hf.Qwen2VLImageProcessor(), words, hf.Qwen3VLVideoProcessor(), words.chat_template
    )
    model = hf.Qwen3VLForConditionalGeneration(hf.Qwen3VLConfig(**settings))
    encoder = save("flux-text", model, processor)
    vae = ROOT / "flux-vae.safetensors"
    save_file(load_video_vae(None).module.state_dict(), vae)
    quantiles = {"q01": [0.0] * 6, "q99": [20.0] * 6}
    return {
        "text_encoder_id": encoder,
        "video_vae_id": str(vae),
        "camera_layout": "single",
        "canvas_hw": (192, 192),
        "n_obs_steps": 2,
        "chunk_size": 20,
        "n_action_steps": 3,
        "num_inference_steps": 2,
        "text_fixed_length": 16,
        "normalization_stats": {"action": quantiles, "state": quantiles},
        "dit_config": {
            "context_in_dim": 8 * 32,
            "hidden_size": 32,
            "num_heads": 2,
            "depth": 1,
            "depth_single_blocks": 1,
            "axes_dim": [4] * 4,
        },
    }


def praxis():
    from lerobot.policies.praxis.praxis_core.checkpoint import EXPERT_TRUNK_ROPE
    from lerobot.policies.praxis.praxis_core.vae import Autoencoder
    from tiny_language_models import qwen3

    def tower(channels):
        inputs = {"TextEncodingTensor": {"c_in": 32}, "VideoTensor": {"c_in": channels}}
        return {
            "depth": 1,
            "dense_blocks": [0],
            "tap_blocks": [0],
            "input_projections": inputs,
            "positive_zero_residual_add": True,
            "unpatch_factor": [1, 2, 2],
        }

    vae = ROOT / "praxis-vae.pth"
    torch.save(Autoencoder().state_dict(), vae)
    experts = dict.fromkeys(("expert_hidden", "num_routed_experts", "top_k_routed"), 2)
    backbone = {
        **dict.fromkeys(("dim", "timestep_dim", "dense_ffn_hidden"), 64),
        "num_registers": 1,
        "modulation_dtype": "float32",
        "attention": {"head_dim": 64, "num_kv_heads": 1, "flex_block_size": 128},
        "rope": {"effective_dim": 64, "base": 26000000, "efficient_cache_max": 1000},
        "moe": {**experts, "routed_scaling_factor": 1.0},
        "encoder": tower(192),
        "decoder": tower(48),
    }
    expert = {
        **dict.fromkeys(("dim", "trunk_dim", "head_dim", "max_action_tokens"), 64),
        **dict.fromkeys(("num_layers", "num_future_per_chunk"), 2),
        "num_heads": 1,
        "action_patch_dim": 24,
        "proprio_patch_dim": 6,
        "max_chunks": 4,
        "tap_norm": True,
        "clean_only_conditioning": False,
        "action_pos_table": False,
        "future_chunk_offset": "zero",
        "rope": EXPERT_TRUNK_ROPE,
    }
    statistics = {"action_q01": -0.1, "action_q99": 0.1, "proprio_mean": 0.0, "proprio_std": 1.0}
    return {
        "vae_id": str(vae),
        "text_encoder_id": qwen3(),
        "camera_keys": [FRONT],
        "num_steps": 1,
        "model_config": {
            "format_version": 2,
            "embodiment": "so101",
            "backbone": backbone,
            "action_expert": expert,
            "chunking": {"latents_per_chunk": 6, "action_chunk": 24, "n_chunks": 4},
            "video": {"canvas": "tiles", "tile_height": 288, "tile_width": 416, "antialias": True},
            "text_encoder": {"blank_caption": "cup"},
            "normalization": {key: [value] * 6 for key, value in statistics.items()},
        },
    }
