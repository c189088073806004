"""Tiny random checkpoints of the real architectures. Seeded, so every process makes the same ones.

`python -m modelcheck.checkpoints NAME FOLDER` writes one that can chat.
"""

import functools
import re
import shutil
import sys
import tempfile
from pathlib import Path

import safetensors.torch
import tokenizers
import torch
import transformers

from modelcheck.requests import Image, Request

_FOLDER = tempfile.TemporaryDirectory(prefix="checkpoints-")
_IS_TRANSFORMERS_4 = transformers.__version__.startswith("4.")
_TEXT = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 2048,
}
_GEMMA_TOWER = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
_QWEN_TOKENS = {
    "vision_start_token_id": "<|vision_start|>",
    "vision_end_token_id": "<|vision_end|>",
    "image_token_id": "<|image_pad|>",
    "video_token_id": "<|video_pad|>",
}
_CHAT = (
    "{% for message in messages %}{% for part in message['content'] %}"
    "{% if part['type'] == 'text' %}{{ part['text'] }}{% else %}IMAGE{% endif %}"
    "{% endfor %}{% endfor %}"
)
_QWEN_PIXELS = {"min_pixels": 4096, "max_pixels": 65536}


def _character_tokenizer(special: list[str]) -> tokenizers.Tokenizer:
    # vLLM's Gemma processor looks up runs of one to four newlines as single tokens.
    runs = ["\n" * length for length in range(1, 5)]
    vocabulary = {token: index for index, token in enumerate([*special, *map(chr, range(32, 127)), *runs])}
    merges = [(runs[0], runs[0]), (runs[1], runs[1]), (runs[1], runs[0])]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    tokenizer.decoder = tokenizers.decoders.Fuse()
    tokenizer.add_special_tokens(special)
    return tokenizer


def _gemma_tokenizer(marks: dict[str, str]):
    special = {f"{name}_token": f"<{name}>" for name in ("pad", "eos", "bos", "unk")}
    characters = _character_tokenizer([*special.values(), *marks.values()])
    characters.post_processor = tokenizers.processors.TemplateProcessing("<bos> $A", special_tokens=[("<bos>", 2)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=characters, extra_special_tokens=marks, **special)


def _gemma3():
    marks = {
        "boi_token": "<start_of_image>",
        "eoi_token": "<end_of_image>",
        "image_token": "<image_soft_token>",
    }
    tokenizer = _gemma_tokenizer(marks)
    config = transformers.Gemma3Config(
        text_config={
            **_TEXT,
            "vocab_size": len(tokenizer),
            "num_hidden_layers": 2,
            "head_dim": 32,
            "query_pre_attn_scalar": 32,
            "sliding_window": 32,
            "layer_types": ["sliding_attention", "full_attention"],
        },
        vision_config={
            **_GEMMA_TOWER,
            "image_size": 64,
            "patch_size": 8,
            "vision_use_head": False,
        },
        mm_tokens_per_image=16,
        **{f"{name}_index": tokenizer.convert_tokens_to_ids(token) for name, token in marks.items()},
    )
    images = transformers.Gemma3ImageProcessor(size={"height": 64, "width": 64})
    return config, transformers.Gemma3Processor(images, tokenizer, image_seq_length=16)


def _gemma4():
    marks = {"boi": "<|image>", "eoi": "<image|>", "image": "<|image|>", "video": "<|video|>"}
    marks |= {"boa": "<|audio>", "eoa": "<audio|>", "audio": "<|audio|>"}
    tokenizer = _gemma_tokenizer({f"{name}_token": token for name, token in marks.items()})
    config = transformers.Gemma4Config(
        text_config={
            **_TEXT,
            "vocab_size": len(tokenizer),
            "vocab_size_per_layer_input": len(tokenizer),
            "hidden_size_per_layer_input": 16,
            "num_hidden_layers": 2,
            "head_dim": 32,
            "global_head_dim": 32,
            "layer_types": ["sliding_attention", "full_attention"],
        },
        vision_config={
            **_GEMMA_TOWER,
            "num_key_value_heads": 2,
            "head_dim": 32,
            "position_embedding_size": 256,
            "default_output_length": 70,
        },
        **{f"{name}_token_id": tokenizer.convert_tokens_to_ids(token) for name, token in marks.items()},
    )
    return config, transformers.Gemma4Processor(
        transformers.Gemma4AudioFeatureExtractor(),
        transformers.Gemma4ImageProcessor(max_soft_tokens=70),
        tokenizer,
        transformers.Gemma4VideoProcessor(do_normalize=False),
        image_seq_length=70,
    )


def _qwen_tokenizer():
    characters = _character_tokenizer(["<|endoftext|>", *_QWEN_TOKENS.values()])
    # transformers 4 insists on Qwen's class, whose version 5 would replace the tokenizer's insides with its own.
    kind = transformers.Qwen2TokenizerFast if _IS_TRANSFORMERS_4 else transformers.PreTrainedTokenizerFast
    tokenizer = kind(tokenizer_object=characters, eos_token="<|endoftext|>", pad_token="<|endoftext|>")
    return tokenizer, {name: tokenizer.convert_tokens_to_ids(token) for name, token in _QWEN_TOKENS.items()}


def _qwen3_vl(config_class=transformers.Qwen3VLConfig, **text):
    tokenizer, token_ids = _qwen_tokenizer()
    config = config_class(
        text_config={
            **_TEXT,
            **text,
            "vocab_size": len(tokenizer),
            "num_hidden_layers": 3,
            "head_dim": 32,
            "rope_scaling": {"rope_type": "default", "mrope_section": [6, 5, 5], "mrope_interleaved": True},
        },
        vision_config={
            "depth": 3,
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_heads": 2,
            "out_hidden_size": 64,
            "num_position_embeddings": 64,
            "deepstack_visual_indexes": [0, 1],
        },
        **token_ids,
    )
    images = transformers.Qwen2VLImageProcessorFast(
        patch_size=16, image_mean=[0.5] * 3, image_std=[0.5] * 3, **_QWEN_PIXELS
    )
    videos = transformers.Qwen3VLVideoProcessor(size={"shortest_edge": 4096, "longest_edge": 262144})
    return config, transformers.Qwen3VLProcessor(images, tokenizer, videos)


def _qwen3_vl_moe():
    return _qwen3_vl(transformers.Qwen3VLMoeConfig, num_experts=4, num_experts_per_tok=2, moe_intermediate_size=32)


def _qwen2_5_vl():
    tokenizer, token_ids = _qwen_tokenizer()
    config = transformers.Qwen2_5_VLConfig(
        **_TEXT,
        vocab_size=len(tokenizer),
        num_hidden_layers=2,
        rope_scaling={"type": "mrope", "mrope_section": [6, 5, 5]},
        vision_config={
            "depth": 2,
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_heads": 2,
            "out_hidden_size": 64,
            "window_size": 56,
            "fullatt_block_indexes": [1],
            "tokens_per_second": 25,
        },
        **token_ids,
    )
    images = transformers.Qwen2VLImageProcessorFast(**_QWEN_PIXELS)
    videos = transformers.Qwen2VLVideoProcessor(**_QWEN_PIXELS)
    return config, transformers.Qwen2_5_VLProcessor(images, tokenizer, videos)


_RECIPES = {
    "gemma3": _gemma3,
    "gemma4": _gemma4,
    "qwen3-vl": _qwen3_vl,
    "qwen3-vl-moe": _qwen3_vl_moe,
    "qwen2.5-vl": _qwen2_5_vl,
}


def _randomise(model: torch.nn.Module) -> None:
    """Weights under which the image moves the output. transformers' own leave Gemma's projector at zero."""
    generator = torch.Generator().manual_seed(0)
    for name, parameter in sorted(model.named_parameters()):
        if parameter.ndim > 1:
            fan_in = parameter.shape[1] if ".experts." in name else parameter[0].numel()
            scale = 1.0 if "pos" in name else 0.03 if "embed_tokens" in name else 1.5 * fan_in**-0.5
            parameter.data.normal_(0, scale, generator=generator)
        elif name.endswith("bias"):
            parameter.data.normal_(0, 0.02, generator=generator)


def _name_as_published(file: Path) -> None:
    """transformers 5 saves Gemma 3's tower without the `vision_model` level that vLLM loads it by."""
    weights = safetensors.torch.load_file(file)
    renamed = {
        re.sub(r"vision_tower\.(?!vision_model)", "vision_tower.vision_model.", name): tensor.clone()
        for name, tensor in weights.items()
    }
    safetensors.torch.save_file(renamed, file, {"format": "pt"})


@functools.cache
def checkpoint(model: str) -> Path:
    """The folder of "gemma3", "gemma4", "qwen3-vl", "qwen3-vl-moe" or "qwen2.5-vl"."""
    config, processor = _RECIPES[model]()
    network = transformers.AutoModelForImageTextToText.from_config(config)
    _randomise(network)
    folder = Path(_FOLDER.name) / model
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    if model == "gemma3":
        _name_as_published(folder / "model.safetensors")
    return folder


def _write_for_chat(model: str, folder: Path) -> None:
    """The scenarios' checkpoints have no chat template: given one, vLLM leaves Gemma 4's first token to it."""
    if model not in _RECIPES:
        sys.exit(f"The tiny checkpoints are {', '.join(_RECIPES)}.")
    shutil.copytree(checkpoint(model), folder)
    (folder / "chat_template.jinja").write_text(_CHAT.replace("IMAGE", Request(Image()).prompt(model)))


if __name__ == "__main__":
    _write_for_chat(sys.argv[1], Path(sys.argv[2]))
