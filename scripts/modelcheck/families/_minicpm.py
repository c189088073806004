"""What MiniCPM-V 4.6 and the models that derive from it share."""

from collections.abc import Mapping
from typing import Any, ClassVar

from modelcheck.defaults import FromDefaults


class MiniCpm(FromDefaults):
    image_mark = "<|image_pad|>"
    video_mark = "<|video_pad|>"
    tokens: ClassVar[Mapping[str, str]] = {"image_token": image_mark, "video_token": video_mark}
    stand_ins = ("full attention replaces the linear layers of the language model",)
    part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        part: {"scale_resolution": 112, "max_slice_nums": 2} for part in ("image_processor", "video_processor")
    }
    real_part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    config: ClassVar[Mapping[str, Any]] = {
        "insert_layer_id": 1,
        "patch_size": 14,
        "vision_config": {"insert_layer_id": 1, "patch_size": 14},
        "text_config": {"layer_types": ["full_attention"] * 3},
    }
