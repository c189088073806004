"""Qwen3.5."""

from collections.abc import Mapping
from typing import Any, ClassVar

from modelcheck.defaults import FromDefaults
from modelcheck.families._sizes import FEW_PATCHES


class Qwen3_5(FromDefaults):
    name = "qwen3.5"
    architectures = ("Qwen3_5ForConditionalGeneration",)
    model_type = "qwen3_5"
    part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = FEW_PATCHES
    real_part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = {}


FAMILY = Qwen3_5()
SCENARIOS = ()
