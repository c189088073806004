"""LFM3-VL."""

from collections.abc import Mapping
from typing import Any, ClassVar

from modelcheck.defaults import FromDefaults
from modelcheck.families._sizes import FEW_PATCHES


class Lfm3Vl(FromDefaults):
    name = "lfm3-vl"
    architectures = ("Lfm3VlForConditionalGeneration",)
    model_type = "lfm3_vl"
    tokens: ClassVar[Mapping[str, str]] = {"image_token": "<|image|>", "video_token": "<|video|>"}
    part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = FEW_PATCHES
    real_part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = {}


FAMILY = Lfm3Vl()
SCENARIOS = ()
