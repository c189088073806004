"""Gemma 3."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import transformers

from modelcheck.families._gemma import gemma_tokenizer
from modelcheck.family import Family
from modelcheck.requests import Request
from modelcheck.scenarios import ARRIVALS, FOUR_IMAGES, ONE_IMAGE, TALL, TEXT, WIDE, Scenario, overlapping
from modelcheck.setups import Setup
from modelcheck.tiny import REAL_LENGTH, TEXT_SIZES, TOWER_SIZES, restore_tower_names
from modelcheck.wire.releases import is_among

_CAUSAL_IMAGES = "==0.11.*"
"""Here vLLM attends causally over an image's tokens. Later they all see each other, so no chunk may split them."""
_MARKS = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}


def _token_ids(tokenizer: Any) -> dict[str, int]:
    return {f"{name}_index": tokenizer.convert_tokens_to_ids(token) for name, token in _MARKS.items()}


def _real_processor(tokenizer: Any) -> Any:
    images = transformers.Gemma3ImageProcessor(size={"height": 896, "width": 896})
    return transformers.Gemma3Processor(images, tokenizer, image_seq_length=256)


class Gemma3(Family):
    name = "gemma3"
    architectures = ("Gemma3ForConditionalGeneration", "Gemma3ForCausalLM")
    image_mark = "<start_of_image>"
    processor_options: ClassVar[Mapping[str, Any]] = {"do_pan_and_scan": False}
    stands_in_for: ClassVar[Mapping[str, str]] = {"google/gemma-3-4b-it": "==0.11.*"}
    full_size_of = ("google/gemma-3-4b-it", 4_300_079_472)

    def tiny(self) -> tuple[Any, Any]:
        tokenizer = gemma_tokenizer(_MARKS)
        config = transformers.Gemma3Config(
            text_config={
                **TEXT_SIZES,
                "vocab_size": len(tokenizer),
                "num_hidden_layers": 2,
                "head_dim": 32,
                "query_pre_attn_scalar": 32,
                "sliding_window": 32,
                "layer_types": ["sliding_attention", "full_attention"],
            },
            vision_config={
                **TOWER_SIZES,
                "image_size": 64,
                "patch_size": 8,
                "vision_use_head": False,
            },
            mm_tokens_per_image=16,
            **_token_ids(tokenizer),
        )
        images = transformers.Gemma3ImageProcessor(size={"height": 64, "width": 64})
        return config, transformers.Gemma3Processor(images, tokenizer, image_seq_length=16)

    def real_size(self) -> tuple[Any, Any]:
        config, tiny = self.tiny()
        config.vision_config.update({"image_size": 896, "patch_size": 14, "num_hidden_layers": 1})
        config.mm_tokens_per_image, config.text_config.max_position_embeddings = 256, REAL_LENGTH
        return config, _real_processor(tiny.tokenizer)

    def full_size(self, shrunk: bool) -> tuple[Any, Any]:
        tokenizer = gemma_tokenizer(_MARKS, 262208)
        text = {
            "vocab_size": len(tokenizer),
            "hidden_size": 2560,
            "intermediate_size": 10240,
            "num_hidden_layers": 34,
            "num_attention_heads": 8,
            "num_key_value_heads": 4,
            "head_dim": 256,
            "sliding_window": 1024,
            "max_position_embeddings": 131072,
            "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        }
        tower = {
            "hidden_size": 1152,
            "intermediate_size": 4304,
            "num_hidden_layers": 27,
            "num_attention_heads": 16,
            "image_size": 896,
            "patch_size": 14,
            "vision_use_head": False,
        }
        if shrunk:
            text |= {**TEXT_SIZES, "num_hidden_layers": 2, "max_position_embeddings": REAL_LENGTH}
            text |= {"layer_types": ["sliding_attention", "full_attention"]}
            tower |= {**TOWER_SIZES, "num_hidden_layers": 1}
        config = transformers.Gemma3Config(
            text_config=text, vision_config=tower, mm_tokens_per_image=256, **_token_ids(tokenizer)
        )
        return config, _real_processor(tokenizer)

    def finish_checkpoint(self, folder: Path) -> None:
        restore_tower_names(folder)

    def adjust_reference(self, inputs: dict[str, Any]) -> None:
        if is_among(_CAUSAL_IMAGES):
            inputs.pop("token_type_ids", None)


FAMILY = Gemma3()

_PLAIN, _CROPPABLE = Setup("gemma3"), Request("a ", WIDE, " b ", TALL, " c")
_WITH_ADAPTERS = [each.with_adapter(number) for each, number in zip(ARRIVALS, (0, 1, 2, 0), strict=True)]
SCENARIOS = (
    Scenario("gemma3-1-image", _PLAIN, (ONE_IMAGE,)),
    Scenario("gemma3-4-images", _PLAIN, (FOUR_IMAGES,)),
    Scenario("gemma3-pan-and-scan-off", _PLAIN, (_CROPPABLE,)),
    Scenario("gemma3-pan-and-scan-on", Setup("gemma3", pan_and_scan=True), (_CROPPABLE,)),
    Scenario(
        "gemma3-pan-and-scan-mixed",
        _PLAIN,
        (Request("a ", WIDE, " b"), Request("c ", TALL, " d", do_pan_and_scan=True), ONE_IMAGE),
    ),
    # The image takes tokens 7 to 26 and its embeddings 9 to 24: chunks of 8 split it, and the first holds none.
    Scenario("gemma3-chunked", Setup("gemma3", batch_tokens=8), (ONE_IMAGE,), releases=_CAUSAL_IMAGES),
    Scenario("gemma3-with-text", _PLAIN, (TEXT, ONE_IMAGE, TEXT)),
    *overlapping("gemma3-steps", _PLAIN, releases=_CAUSAL_IMAGES),
    *overlapping("gemma3-lora-steps", Setup("gemma3", lora=True), _WITH_ADAPTERS),
)
