"""Each function saves what one type of policy fetches by name, and returns its tiny options."""

import json
from copy import deepcopy
from functools import cache
from types import SimpleNamespace

import torch
import transformers as hf
from tiny_backbones import (
    DECODER,
    QWEN,
    QWEN_VISION,
    ROOT,
    ROTARY,
    SMALL,
    VISION,
    on_the_hub,
    save,
    tokenizer,
)

CHUNKS = {"chunk_size": 8, "n_action_steps": 3}
FRONT = "observation.images.front"
FEW_PIXELS = {"size": {"shortest_edge": 1024, "longest_edge": 16384}}
EXPERTS = {
    "dim_inputs": [32, 32],
    "experts": [{"hidden_size": 32, "intermediate_size": 32, "hidden_act": "silu"}] * 2,
    "noise_scheduler": {},
}


@cache
def qwen3():
    words, images = tokenizer(), hf.Qwen2VLImageProcessor(patch_size=16, **FEW_PIXELS)
    processor = hf.Qwen3VLProcessor(
        images, words, hf.Qwen3VLVideoProcessor(), chat_template=words.chat_template
    )
    model = hf.Qwen3VLForConditionalGeneration(hf.Qwen3VLConfig(**deepcopy(QWEN)))
    save(on_the_hub("tiny/qwen3"), model, processor)
    return "tiny/qwen3"


def _wall_processor():
    words, images = tokenizer(), hf.Qwen2VLImageProcessor(**FEW_PIXELS)
    words.add_tokens(["<|propri|>", "<|action|>"])
    return hf.Qwen2_5_VLProcessor(images, words, hf.Qwen2VLVideoProcessor())


def wall_x():
    from lerobot.policies.wall_x.modeling_wall_x import Qwen2_5_VLConfig, Qwen2_5_VLMoEForAction

    settings, processor = deepcopy(QWEN), _wall_processor()
    settings["text_config"] |= {**EXPERTS, "num_experts": 2, "mlp_moe": True}
    settings["text_config"] |= {"dof_config": {"arm": 20}, "vocab_size": len(processor.tokenizer)}
    config = Qwen2_5_VLConfig(**settings, agent_pos_config={"arm": 20}, attn_implementation="eager")
    model = Qwen2_5_VLMoEForAction(config, processor=processor)
    return {**CHUNKS, "pretrained_name_or_path": save("wall", model, processor)}


def wall_oss_05():
    processor = _wall_processor()
    action = processor.tokenizer.convert_tokens_to_ids("<|action|>")
    return {
        **CHUNKS,
        "pretrained_name_or_path": save("wall-oss", processor),
        "vlm_config": {**QWEN, **EXPERTS, "action_hidden_size": 32, "action_token_id": action},
        "camera_key_mapping": {FRONT: "face_view"},
    }


def vla_jepa():
    return {
        **CHUNKS,
        "qwen_model_name": qwen3(),
        "enable_world_model": False,
        "action_hidden_size": 16,
        "action_num_layers": 2,
        "action_num_heads": 2,
        "action_attention_head_dim": 8,
    }


def lingbot_vla_v2():
    from lerobot.policies.lingbot_vla_v2.configuration_lingbot_vla_v2 import SlotMapping

    def slots(key):
        return {f"{key}.arm.position": SlotMapping([{key: {"start": 0, "end": 6}}])}

    return {
        **CHUNKS,
        "tokenizer_path": qwen3(),
        "state_slots": slots("observation.state"),
        "action_slots": slots("action"),
        "num_steps": 2,
        "dtype": torch.float32,
        "expert_hidden_size": 16,
        "expert_intermediate_size": 16,
        "action_num_attention_heads": 2,
        "action_num_key_value_heads": 2,
        "action_head_dim": 16,
        "token_moe_layers": [0],
        "token_num_experts": 4,
        "token_moe_intermediate_size": 16,
        "token_shared_intermediate_size": 16,
    }


def lawam():
    widths = ("lam_dim", "dinov3_hidden_size", "dinov3_intermediate_size", "flow_hidden_dim")
    layers = ("lam_enc_layers", "lam_dec_layers", "dinov3_num_hidden_layers", "flow_num_layers")
    return {
        **CHUNKS,
        **dict.fromkeys((*widths, "flow_vlm_dim", "flow_vision_dim"), 32),
        **dict.fromkeys((*layers, "keep_llm_first_n_layers", "flow_num_inference_steps"), 2),
        **dict.fromkeys(("lam_num_heads", "dinov3_num_attention_heads", "flow_attention_heads"), 2),
        "base_vlm": qwen3(),
        "action_horizon": 6,
        "extras": {"_runtime_dataset_meta": SimpleNamespace(fps=6)},
    }


def nat_vla():
    marks = {"image_start_token": "<|image_start|>", "image_end_token": "<|image_end|>"}
    words = tokenizer(**marks, image_thumbnail="<|img_thumbnail|>")
    images = hf.Lfm2VlImageProcessor(do_image_splitting=False, min_image_tokens=4)
    config = hf.Lfm2VlConfig(
        text_config={**DECODER, "layer_types": ["conv", "full_attention"], "eos_token_id": 0},
        vision_config={**SMALL, "num_hidden_layers": 1, "model_type": "siglip2_vision_model"},
        image_token_id=words.image_token_id,
        projector_hidden_size=32,
        tie_word_embeddings=False,
    )
    save("nat/vlm", config, hf.Lfm2VlProcessor(images, words))
    kernels = dict.fromkeys(("kernel_size", "residual_kernel_size", "last_kernel_size"), 3)
    ones = dict.fromkeys(("channels", "compress", "lstm_layers"), 1)
    decoder = dict.fromkeys(("group_norm_groups", "condition_embeddings", "num_blocks"), 1)
    decoder |= {"dim": 8, "intermediate_dim": 8, "attention_context": 2, "condition_id": 0}
    return {
        **CHUNKS,
        "vlm": str(ROOT / "nat"),
        # It picks the likeliest token, which small weights would make the same for any image.
        "noise": 0.3,
        "vlm_config": config.to_dict(),
        "action_tokenizer_config": {
            "time_horizon": 8,
            "group_width": 8,
            "encoder": {
                **kernels,
                **ones,
                "filters": 2,
                "downsampling_ratios": [4, 4],
                "latent_dim": 8,
            },
            "quantizer": {"levels": [5, 5, 5], "scales": [2, 1]},
            "decoder": decoder,
        },
    }


def dm05():
    from lerobot.policies.dm05.core.modeling import DM05CoreModelConfig

    chat = "{% for part in messages[0].content %}{{ part.text or '<boi>' }} {% endfor %}"
    words = tokenizer(map(str, range(256)), chat, boi_token="<boi>", eoi_token="<eoi>")
    images = hf.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    text = {**DECODER, "vocab_size": len(words), "model_type": "gemma3_text"}
    vlm = hf.Gemma3Config(
        text_config=text,
        vision_config=VISION,
        mm_tokens_per_image=4,
        image_token_index=words.image_token_id,
    )
    core = DM05CoreModelConfig(vlm_config=vlm.to_dict(), action_config=text)
    processor = hf.Gemma3Processor(images, words, chat_template=chat, image_seq_length=4)
    return {
        **CHUNKS,
        "core_config": core.to_dict(),
        "processor_name_or_path": save("gemma3", processor),
        "diffusion_steps": 2,
    }


def molmoact2():
    from lerobot.policies.molmoact2.molmoact2_hf_model import (
        modeling_molmoact2,
        processing_molmoact2,
    )
    from tokenizers.pre_tokenizers import ByteLevel

    letters = {letter: number for number, letter in enumerate(sorted(ByteLevel.alphabet()))}
    words = hf.Qwen2Tokenizer(vocab=letters, merges=[])
    words.add_tokens([*processing_molmoact2.IMAGE_TOKENS, "<action_start>", "<action_end>"])
    heads = {**SMALL, "num_key_value_heads": 2, "head_dim": 16}
    config = modeling_molmoact2.MolmoAct2Config(
        vit_config={
            **heads,
            "num_hidden_layers": 1,
            "image_default_input_size": (28, 28),
            "image_num_pos": 4,
        },
        adapter_config={**heads, "vit_layers": [-1], "text_hidden_size": 32},
        text_config={**heads, "num_hidden_layers": 1, "vocab_size": len(words)},
        action_expert_config={"hidden_size": 32, "num_layers": 1, "num_heads": 2},
        image_patch_id=words.convert_tokens_to_ids("<im_patch>"),
        image_end_token_id=words.convert_tokens_to_ids("<im_end>"),
    )
    model = modeling_molmoact2.MolmoAct2ForConditionalGeneration(config)
    folder = save("molmo", model, words)
    images = {"size": {"height": 28, "width": 28}, "crop_mode": "resize"}
    (ROOT / "molmo/processor_config.json").write_text(json.dumps({"image_processor": images}))
    options = {"num_inference_steps": 2, "lora_rank": 2, "normalize_gripper": True}
    # It cuts its predictions to n_action_steps.
    return {"chunk_size": 8, "n_action_steps": 8, **options, "checkpoint_path": folder}


def g05():
    words, folder = tokenizer(), ROOT / "g05-base"
    save(folder / "hf_processor", words)
    # It counts the vocabulary by the last added token, which transformers no longer writes.
    file = folder / "hf_processor/tokenizer_config.json"
    last = {len(words) - 1: {"content": words.convert_ids_to_tokens(len(words) - 1)}}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"added_tokens_decoder": last}))
    text = {
        **DECODER,
        "rms_norm_eps": 1e-6,
        "max_position_embeddings": 512,
        "rope_parameters": {**ROTARY, "partial_rotary_factor": 1.0},
        "layer_types": ["full_attention"] * 2,
    }
    patches = {"patch_size": 16, "temporal_patch_size": 2, "spatial_merge_size": 2}
    flow = {"action_dim": 20, "horizon_steps": 8, "num_inference_steps": 2}
    return {
        **CHUNKS,
        "embodiment": "so100",
        "raw_state_dim": 6,
        "raw_action_dim": 6,
        "action_head": "flow",
        "continuous_action": True,
        "discrete_action": False,
        "camera_order": (FRONT,),
        "camera_sizes": {FRONT: (64, 64)},
        "author_model_config": {
            "vision": {**QWEN_VISION, **patches, "num_position_embeddings": 16},
            "vlm": text,
            "action_expert": {**text, "input_dim": 20, "output_dim": 20},
            "proprio_dim": 20,
            "fm": {**flow, "time_convention": "pi_convention", "zero_pad_action_target": False},
            "AT_CONFIG": {"model_arch": {"codebook_size": 4, "n_codebooks": 1}, "parts_meta": {}},
            "pad_token_id": 0,
            "eos_token_id": 1,
            "image_token_index": words.image_token_id,
        },
        "pretrained_path": folder,
        "arguments": {"checkpoint_dir": folder},
    }
