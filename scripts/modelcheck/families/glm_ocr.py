"""GLM-OCR."""

from collections.abc import Mapping
from typing import Any, ClassVar

from modelcheck.defaults import FromDefaults
from modelcheck.scenarios import ARRIVALS, TWO_IMAGES, Scenario
from modelcheck.setups import Setup


class GlmOcr(FromDefaults):
    name = "glm-ocr"
    architectures = ("GlmOcrForConditionalGeneration",)
    model_type = "glm_ocr"
    processor_type = "glm46v"
    image_mark = "<|begin_of_image|><|image|><|end_of_image|>"
    config: ClassVar[Mapping[str, Any]] = {"text_config": {"rope_parameters": {"partial_rotary_factor": 1.0}}}


FAMILY = GlmOcr()

SCENARIOS = (
    Scenario("glm-ocr-2-images", Setup("glm-ocr"), (TWO_IMAGES,)),
    Scenario("glm-ocr-steps", Setup("glm-ocr"), ARRIVALS[:3], staggered=True),
)
