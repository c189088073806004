"""Idefics3."""

from collections.abc import Mapping
from typing import Any, ClassVar

from modelcheck.defaults import FromDefaults
from modelcheck.scenarios import ARRIVALS, TWO_IMAGES, Scenario
from modelcheck.setups import Setup


class Idefics3(FromDefaults):
    name = "idefics3"
    architectures = ("Idefics3ForConditionalGeneration",)
    model_type = "idefics3"
    image_mark = "<image>"
    config: ClassVar[Mapping[str, Any]] = {"vision_config": {"patch_size": 14}}
    part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "processor": {"image_seq_len": 16},
        "image_processor": {"size": {"longest_edge": 224}, "max_image_size": {"longest_edge": 112}},
    }
    real_part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = {}


FAMILY = Idefics3()

SCENARIOS = (
    Scenario("idefics3-2-images", Setup("idefics3"), (TWO_IMAGES,)),
    Scenario("idefics3-steps", Setup("idefics3"), ARRIVALS[:3], staggered=True),
)
