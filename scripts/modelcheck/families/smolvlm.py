"""SmolVLM."""

from collections.abc import Mapping
from typing import Any, ClassVar

from modelcheck.defaults import FromDefaults


class Smolvlm(FromDefaults):
    name = "smolvlm"
    architectures = ("SmolVLMForConditionalGeneration",)
    model_type = "smolvlm"
    config: ClassVar[Mapping[str, Any]] = {"vision_config": {"patch_size": 14}}
    part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "processor": {"image_seq_len": 16},
        "image_processor": {"size": {"longest_edge": 224}, "max_image_size": {"longest_edge": 112}},
    }
    real_part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    stand_ins = ("`str` replaces num2words, which the processor demands and calls only for videos",)

    def processor_class(self) -> Any:
        from transformers.models.smolvlm import processing_smolvlm

        vars(processing_smolvlm)["num2words"] = str
        return super().processor_class()


FAMILY = Smolvlm()
SCENARIOS = ()
