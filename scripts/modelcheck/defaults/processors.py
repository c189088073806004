"""A default processor that agrees with a tiny configuration."""

import inspect
from typing import TYPE_CHECKING, Any

import transformers
from transformers.models import auto

from modelcheck.wire.definitions import BadDefinition

if TYPE_CHECKING:
    from modelcheck.defaults import FromDefaults

_MAPPINGS = {
    "processor": ("processing_auto", "PROCESSOR_MAPPING_NAMES"),
    "image_processor": ("image_processing_auto", "IMAGE_PROCESSOR_MAPPING_NAMES"),
    "video_processor": ("video_processing_auto", "VIDEO_PROCESSOR_MAPPING_NAMES"),
    "feature_extractor": ("feature_extraction_auto", "FEATURE_EXTRACTOR_MAPPING_NAMES"),
    "audio_processor": ("feature_extraction_auto", "FEATURE_EXTRACTOR_MAPPING_NAMES"),
}


def class_names(part: str) -> dict[str, Any]:
    """By model type."""
    module, mapping = _MAPPINGS[part]
    return dict(getattr(getattr(auto, module), mapping))


def default_class(family: "FromDefaults", part: str) -> Any:
    names, kind = class_names(part), family.processor_type or family.model_type
    name = family.part_classes.get(part) or names.get(kind) or names.get(kind.removesuffix("_moe"))
    if name is None:
        raise BadDefinition(f"transformers has no {part.replace('_', ' ')} for {kind}.")
    if isinstance(name, dict):  # By back end.
        name = name.get("torchvision") or name["pil"]
    return getattr(transformers, name)


def _tile_side(images: Any) -> int | None:
    sizes = (("crop_size", "height"), ("size", "height"), ("max_image_size", "longest_edge"))
    return next(filter(None, (dict(getattr(images, name, None) or {}).get(side) for name, side in sizes)), None)


def default_processor(family: "FromDefaults", config: dict[str, Any], tokenizer: Any) -> Any:
    """The defaults of the two seldom agree, so this also sets the size of the tower's pictures in `config`."""
    whole, parts = family.processor_class(), {"tokenizer": tokenizer}
    vision, audio = config.get("vision_config") or {}, config.get("audio_config") or config.get("encoder_config") or {}
    patch = {"patch_size": vision["patch_size"]} if type(vision.get("patch_size")) is int else {}
    for name in _MAPPINGS.keys() & set(whole.get_attributes()):
        cls = default_class(family, name)
        fitted = patch if type(getattr(cls, "patch_size", None)) is int else {}
        if name == "feature_extractor" and "num_mel_bins" in audio:
            fitted = {"feature_size": audio["num_mel_bins"]}
        parts[name] = cls(**{**fitted, **family.part_arguments.get(name, {})})
    if (side := _tile_side(parts.get("image_processor"))) and type(vision.get("image_size")) is int:
        vision["image_size"] = side
    shared = patch | {
        name: config[name] for name in config.keys() & {"spatial_merge_size", "vision_feature_select_strategy"}
    }
    taken = {name: shared[name] for name in shared.keys() & inspect.signature(whole.__init__).parameters.keys()}
    return whole(**{**parts, **taken, **family.part_arguments.get("processor", {})})
