"""Ovis2.5."""

from collections.abc import Mapping
from typing import Any, ClassVar

from modelcheck.defaults import FromDefaults
from modelcheck.scenarios import ARRIVALS, TWO_IMAGES, Scenario
from modelcheck.setups import Setup

_TOWER = {
    "model_type": "siglip2_navit",
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
    "attention_dropout": 0,
    "num_channels": 3,
    "image_size": 128,
    "patch_size": 16,
    "temporal_patch_size": 1,
    "hidden_stride": 2,
    "num_patches": -1,
    "window_size": 112,
    "fullatt_block_indexes": "1",
    "preserve_original_pe": True,
    "use_rope": True,
}

_MARKS = ["<ovis_image_start>", "<ovis_image_end>", "<ovis_video_start>", "<ovis_video_end>", "<|image_pad|>"]


class Ovis25(FromDefaults):
    name = "ovis2.5"
    architectures = ("Ovis2_5", "Qwen3ForCausalLM")
    model_type = "ovis2_5"
    image_mark = "<image>"
    config: ClassVar[Mapping[str, Any]] = {
        "hidden_size": 128,
        "visual_vocab_size": 64,
        "text_config": {"architectures": ["Qwen3ForCausalLM"]},
    }
    tokens: ClassVar[Mapping[str, str]] = {
        f"mark{number}_token": mark for number, mark in enumerate(["<ovis_visual_atom>", *_MARKS])
    }
    part_classes: ClassVar[Mapping[str, str]] = {"image_processor": "SiglipImageProcessor"}

    def processor_class(self) -> Any:
        from vllm.transformers_utils.processors.ovis2_5 import Ovis2_5Processor

        return Ovis2_5Processor

    def tiny(self) -> tuple[dict[str, Any], Any]:
        from vllm.model_executor.models import ovis2_5

        config, processor = super().tiny()
        # vLLM has the published vocabulary's ids for these written into it.
        *ovis2_5.INDICATOR_IDS, ovis2_5.IMAGE_PAD_TOKEN_ID = processor.tokenizer.convert_tokens_to_ids(_MARKS)
        return config, processor

    def engine_options(self) -> Mapping[str, Any]:
        return {**super().engine_options(), "hf_overrides": _with_published_tower}


def _with_published_tower(config: Any) -> Any:
    """vLLM reads the configuration that is code on the hub, and transformers' own has other names."""
    import transformers

    config.vit_config = transformers.PretrainedConfig(**_TOWER)
    return config


FAMILY = Ovis25()

SCENARIOS = (
    Scenario("ovis2.5-2-images", Setup("ovis2.5"), (TWO_IMAGES,)),
    Scenario("ovis2.5-steps", Setup("ovis2.5"), ARRIVALS[:3], staggered=True),
)
