"""Intern-S1."""

from collections.abc import Mapping
from typing import Any, ClassVar

from modelcheck.defaults import FromDefaults


class InternS1(FromDefaults):
    name = "intern-s1"
    architectures = ("InternS1ForConditionalGeneration",)
    model_type = "internvl"
    tokens: ClassVar[Mapping[str, str]] = {"context_image_token": "<IMG_CONTEXT>", "image_token": "<IMG_CONTEXT>"}
    part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "image_processor": {"size": {"height": 448, "width": 448}, "max_patches": 2},
        "video_processor": {"size": {"height": 448, "width": 448}},
    }
    real_part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        part: {"size": {"height": 448, "width": 448}} for part in ("image_processor", "video_processor")
    }


FAMILY = InternS1()
SCENARIOS = ()
