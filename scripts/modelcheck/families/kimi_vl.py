"""Kimi-VL."""

from collections.abc import Mapping
from typing import Any, ClassVar

from modelcheck.defaults import FromDefaults
from modelcheck.scenarios import ARRIVALS, TWO_IMAGES, Scenario
from modelcheck.setups import Setup


class KimiVL(FromDefaults):
    name = "kimi-vl"
    architectures = ("KimiVLForConditionalGeneration", "DeepseekV2ForCausalLM")
    model_type = "kimi_vl"
    image_mark = "<|media_pad|>"
    tokens: ClassVar[Mapping[str, str]] = {"media_placeholder_token": image_mark}
    stand_ins = ("a plain processor replaces the hub's, and plain attention and dense layers the language model's",)
    config: ClassVar[Mapping[str, Any]] = {
        "text_config": {"qk_nope_head_dim": 0, "qk_rope_head_dim": 0, "first_k_dense_replace": 3}
    }

    def engine_options(self) -> Mapping[str, Any]:
        # The tower makes its rotary table on its first call, which in a server is the profiling run's.
        profiled = {"image": {"count": 2, "width": 56, "height": 56}}
        return {**super().engine_options(), "skip_mm_profiling": False, "limit_mm_per_prompt": profiled}

    def processor_class(self) -> Any:
        import transformers
        from vllm.transformers_utils.configs.kimi_vl import KimiVLConfig

        from modelcheck.families._kimi_processor import PlainKimiProcessor

        transformers.AutoProcessor.register(KimiVLConfig, PlainKimiProcessor, exist_ok=True)
        return PlainKimiProcessor


FAMILY = KimiVL()

SCENARIOS = (
    Scenario("kimi-vl-2-images", Setup("kimi-vl"), (TWO_IMAGES,)),
    Scenario("kimi-vl-steps", Setup("kimi-vl"), ARRIVALS[:3], staggered=True),
)
