"""Shrinks the sizes that LeRobot's models have built in. Import it before loading one."""

from functools import partial
from types import SimpleNamespace

import torch
from lerobot.policies.flux3.f3 import video_vae
from lerobot.policies.lawam.vlas import lawam
from lerobot.policies.pi0 import modeling_pi0
from lerobot.policies.pi0_fast import modeling_pi0_fast
from lerobot.policies.pi05 import modeling_pi05
from lerobot.policies.pi_gemma import PaliGemmaForConditionalGenerationWithPiGemma as PaliGemma
from lerobot.policies.praxis.praxis_core import vae

WIDTH = 16
_init = PaliGemma.__init__


def _gemma(variant):
    return SimpleNamespace(
        width=WIDTH, depth=1, mlp_dim=32, num_heads=8, num_kv_heads=1, head_dim=4
    )


def _with_small_vision(self, config):
    vision = config.vision_config
    vision.hidden_size = vision.intermediate_size = vision.projection_dim = WIDTH
    vision.num_hidden_layers, vision.num_attention_heads, vision.image_size = 1, 2, 28
    config.projection_dim = config.hidden_size = WIDTH
    _init(self, config)


PaliGemma.__init__ = _with_small_vision
for module in (modeling_pi0, modeling_pi0_fast, modeling_pi05):
    module.get_gemma_config = _gemma
vae.Encoder, vae.Decoder = partial(vae.Encoder, dim=4), partial(vae.Decoder, dim=4)
video_vae.ViTNormInferenceParams = partial(
    video_vae.ViTNormInferenceParams,
    embed_dim=32,
    enc_depths=[1] * 4,
    dec_depths=[1] * 4,
    num_heads=[1] * 4,
)
# LaWAM mixes precisions, which it reconciles only on a GPU.
lawam._cuda_autocast = lambda dtype: torch.autocast("cpu", torch.bfloat16)
