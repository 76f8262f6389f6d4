"""Tiny stand-ins for the tokenizers and backbones that LeRobot's policies fetch by name."""

import json
import sys
from copy import deepcopy
from pathlib import Path

import tiny_lerobot  # noqa: F401
import tokenizers
import transformers as hf
from lerobot.policies.groot.groot_n1_7 import GR00TN17, GR00TN17Config

SMALL = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
TEXT = {**SMALL, "num_hidden_layers": 2, "vocab_size": 64, "pad_token_id": 0}
DECODER = {**TEXT, "num_key_value_heads": 2, "head_dim": 16}
VISION = {**SMALL, "num_hidden_layers": 1, "image_size": 32, "patch_size": 8}
MARKS = {
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
    "vision_start_token": "<|vision_start|>",
    "vision_end_token": "<|vision_end|>",
    "context_image_token": "<IMG_CONTEXT>",
    "fake_image_token": "<fake>",
    "global_image_token": "<global>",
}
CHAT = (
    "{% for message in messages %}{% for part in message.content %}"
    "{{ '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' else part.text }} "
    "{% endfor %}{% endfor %}"
)
FAST = """
import shutil
from transformers import ProcessorMixin

class Fast(ProcessorMixin):
    min_token, scale = -50, 10

    @classmethod
    def from_pretrained(cls, folder, *arguments, **options):
        fast = object.__new__(cls)
        fast.bpe_tokenizer, fast.folder = fast, folder
        return fast

    def save_pretrained(self, folder):
        shutil.copytree(self.folder, folder)

    def decode(self, tokens):
        return "".join(chr(int(token) % 100) for token in tokens)
"""
ROTARY = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
QWEN_VISION = {
    **dict.fromkeys(("hidden_size", "intermediate_size", "out_hidden_size"), 32),
    "num_heads": 2,
    "depth": 1,
    "deepstack_visual_indexes": [],
}
QWEN = {
    "text_config": {**DECODER, "rope_parameters": ROTARY},
    "vision_config": QWEN_VISION,
    **{f"{key}_id": number for number, key in enumerate(list(MARKS)[:4], start=2)},
}
ROOT = Path(sys.argv[1])


def save(name, *parts):
    for part in parts:
        part.save_pretrained(ROOT / name)
    return str(ROOT / name)


def on_the_hub(name):
    """The folder in which the hub's cache holds a model. Tests point HF_HUB_CACHE at `hub`."""
    model, commit = ROOT / "hub" / f"models--{name.replace('/', '--')}", "0" * 40
    (model / "refs").mkdir(parents=True, exist_ok=True)
    (model / "refs/main").write_text(commit)
    return model / "snapshots" / commit


def tokenizer(words=(), chat=CHAT, **marks):
    words = ["<pad>", "<unk>", *MARKS.values(), "pick", "up", "the", "cup", *words]
    vocabulary = {word: number for number, word in enumerate(words)}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    ends = {"pad_token": "<pad>", "unk_token": "<unk>", "bos_token": "<unk>", "eos_token": "<pad>"}
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=inner, extra_special_tokens=MARKS | marks, chat_template=chat, **ends
    )


def save_backbones():
    words = tokenizer()
    save("words", words)
    save("clip", hf.CLIPModel(hf.CLIPConfig(text_config=TEXT, vision_config=VISION)), words)

    llama = {**DECODER, "model_type": "llama"}
    save(
        "smolvlm",
        hf.SmolVLMConfig(text_config=llama, vision_config=VISION, pad_token_id=0),
        hf.SmolVLMProcessor(hf.SmolVLMImageProcessor(), words, hf.SmolVLMVideoProcessor()),
    )

    image_token = words.convert_tokens_to_ids("<IMG_CONTEXT>")
    internvl = hf.InternVLConfig(
        vision_config=VISION,
        text_config={**DECODER, "model_type": "qwen2"},
        image_token_id=image_token,
        image_seq_length=4,
    )
    save("internvl", hf.InternVLModel(internvl), words)

    # pi0_fast's tokenizer of actions is code that comes with it.
    save("many-words", tokenizer(map(str, range(257152 - len(words)))))
    (ROOT / "fast").mkdir(exist_ok=True)
    (ROOT / "fast/fast.py").write_text(FAST)
    mapping = {"auto_map": {"AutoProcessor": "fast.Fast"}, "processor_class": "Fast"}
    (ROOT / "fast/processor_config.json").write_text(json.dumps(mapping))

    images = hf.Qwen2VLImageProcessor()
    save(
        "qwen2",
        hf.Qwen2_5_VLForConditionalGeneration(hf.Qwen2_5_VLConfig(**deepcopy(QWEN))),
        hf.Qwen2_5_VLProcessor(images, words, hf.Qwen2VLVideoProcessor(), chat_template=CHAT),
    )
    images = hf.Qwen2VLImageProcessor(patch_size=16)
    save("qwen3", hf.Qwen3VLConfig(**deepcopy(QWEN)), words, images, hf.Qwen3VLVideoProcessor())

    head = {"num_layers": 2, "num_attention_heads": 2, "attention_head_dim": 16, "output_dim": 32}
    gr00t = GR00TN17Config(
        model_name=str(ROOT / "qwen3"),
        action_horizon=10,
        **dict.fromkeys(("backbone_embedding_dim", "hidden_size", "input_embedding_dim"), 32),
        diffusion_model_cfg={**GR00TN17Config().diffusion_model_cfg, **head},
        vl_self_attention_cfg=None,
    )
    save("gr00t", GR00TN17(gr00t, load_backbone_weights=False))
