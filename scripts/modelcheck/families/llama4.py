"""Llama 4."""

from collections.abc import Mapping
from typing import Any, ClassVar

from modelcheck.defaults import FromDefaults
from modelcheck.requests import Request
from modelcheck.scenarios import Scenario, overlapping
from modelcheck.setups import Setup


class Llama4(FromDefaults):
    name = "llama4"
    architectures = ("Llama4ForConditionalGeneration",)
    model_type = "llama4"
    stand_ins = ("dense layers replace the experts",)
    tokens: ClassVar[Mapping[str, str]] = {"image_token": "<|image|>"}
    part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = {"image_processor": {"max_patches": 2}}
    real_part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    config: ClassVar[Mapping[str, Any]] = {
        "vision_config": {"intermediate_size": 512, "vision_output_dim": 128},
        # With chunks that a short prompt crosses.
        "text_config": {"interleave_moe_layer_step": 0, "attention_chunk_size": 64},
    }


FAMILY = Llama4()

_ACROSS_CHUNKS = (Request("abcdefgh" * 8), Request("ijklmno" * 20), Request("pqrst"))
"""The first decodes into a new chunk, and the second is prefilled in two steps."""
_TEXT_ONLY = Setup("llama4", options={"max_num_batched_tokens": 96, "limit_mm_per_prompt": {"image": 0}})
SCENARIOS = (
    Scenario("llama4-local-attention", _TEXT_ONLY, _ACROSS_CHUNKS),
    *overlapping("llama4-steps", _TEXT_ONLY, _ACROSS_CHUNKS),
)
