"""Tiny stand-ins for the tokenizers and backbones that LeRobot's policies fetch by name."""

import json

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


def tokenizer(words):
    vocabulary = {word: n for n, word in enumerate(["<pad>", "<unk>", *MARKS.values(), *words])}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    ends = {"pad_token": "<pad>", "unk_token": "<unk>", "bos_token": "<unk>"}
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=inner, extra_special_tokens=MARKS, chat_template=CHAT, **ends
    )


def save_backbones(root, vocabulary):
    def save(name, *parts):
        for part in parts:
            part.save_pretrained(root / name)

    words = tokenizer(vocabulary)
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
    save("many-words", tokenizer([*vocabulary, *map(str, range(257152 - len(words)))]))
    (root / "fast").mkdir()
    (root / "fast/fast.py").write_text(FAST)
    mapping = {"auto_map": {"AutoProcessor": "fast.Fast"}, "processor_class": "Fast"}
    (root / "fast/processor_config.json").write_text(json.dumps(mapping))

    ids = {f"{key}_id": words.convert_tokens_to_ids(MARKS[key]) for key in list(MARKS)[:4]}
    rotary = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
    sizes = {"hidden_size": 32, "intermediate_size": 32, "out_hidden_size": 32, "num_heads": 2}
    qwen = {
        "text_config": {**DECODER, "rope_parameters": rotary},
        "vision_config": {**sizes, "depth": 1, "deepstack_visual_indexes": []},
        **ids,
    }
    images = hf.Qwen2VLImageProcessor()
    save(
        "qwen2",
        hf.Qwen2_5_VLForConditionalGeneration(hf.Qwen2_5_VLConfig(**qwen)),
        hf.Qwen2_5_VLProcessor(images, words, hf.Qwen2VLVideoProcessor(), chat_template=CHAT),
    )
    images = hf.Qwen2VLImageProcessor(patch_size=16)
    save("qwen3", hf.Qwen3VLConfig(**qwen), words, images, hf.Qwen3VLVideoProcessor())

    head = {"num_layers": 2, "num_attention_heads": 2, "attention_head_dim": 16, "output_dim": 32}
    gr00t = GR00TN17Config(
        model_name=str(root / "qwen3"),
        action_horizon=10,
        **dict.fromkeys(("backbone_embedding_dim", "hidden_size", "input_embedding_dim"), 32),
        diffusion_model_cfg={**GR00TN17Config().diffusion_model_cfg, **head},
        vl_self_attention_cfg=None,
    )
    save("gr00t", GR00TN17(gr00t, load_backbone_weights=False))
