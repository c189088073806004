"""Cosmos 3's reasoner."""

from collections.abc import Mapping
from typing import Any, ClassVar

from modelcheck.defaults import FromDefaults
from modelcheck.families._sizes import FEW_PATCHES


class Cosmos3(FromDefaults):
    name = "cosmos3"
    architectures = ("Cosmos3ForConditionalGeneration",)
    model_type = "cosmos3_omni"
    processor_type = "qwen3_vl"
    part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = FEW_PATCHES
    real_part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = {}


FAMILY = Cosmos3()
SCENARIOS = ()
