"""What enters the tower, by way of vLLM's processor, the wire and batching. No weights are loaded."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from modelcheck.adapters import chosen_adapter
from modelcheck.family import family
from modelcheck.wire.releases import is_among
from modelcheck.wire.settings import SETTINGS

KEYS = {"image": "pixel_values", "video": "pixel_values_videos"}


def _is_first_generation() -> bool:
    return is_among("==0.11.*")


class PixelPath:
    """With `subclassed`, vLLM's processor is an empty subclass, which the series leaves on stock's path."""

    def __init__(self, model: str, folder: Path, *, subclassed: bool = False, **options: Any) -> None:
        from vllm.config import ModelConfig
        from vllm.multimodal import MULTIMODAL_REGISTRY

        self.family = family(model)
        if SETTINGS.has_engine:
            chosen_adapter().register(self.family.architectures)
        own = {"dtype": "float32", "hf_overrides": self.family.engine_options().get("hf_overrides", {})}
        self.config = ModelConfig(str(folder), max_model_len=2048, **{**own, **options})
        self.processor = MULTIMODAL_REGISTRY.create_processor(self.config)
        if subclassed:
            self.processor.__class__ = type("Subclass", (type(self.processor),), {})

    def process(self, modality: str, media: Sequence[Any], settings: Mapping[str, Any] | None = None) -> Any:
        info, own = self.processor.info, copy.deepcopy(dict(settings or {}))
        mark = self.family.marks[modality]
        prompt = info.get_tokenizer().encode(f"a {mark}" * len(media))
        if _is_first_generation():
            return self.processor.apply(prompt, {modality: list(media)}, own)
        return self.processor(prompt, info.parse_mm_data({modality: list(media)}), hf_processor_mm_kwargs=own)

    def items(self, modality: str, media: Sequence[Any], settings: Mapping[str, Any] | None = None) -> list[Any]:
        return list(self.process(modality, media, settings)["mm_kwargs"][modality])


def over_the_wire(item: Any, room: torch.Tensor | None = None) -> tuple[Any, int]:
    """The item as the engine receives it, after one copy as the socket makes, and the bytes that it took.

    With `room`, the copy goes into those bytes, and so takes the same time whatever state the allocator is in.
    """
    from vllm.v1.serial_utils import MsgpackDecoder, MsgpackEncoder

    parts, used = [], 0
    for sent in (memoryview(each).cast("B") for each in MsgpackEncoder().encode(item)):
        part = memoryview(bytearray(len(sent))) if room is None else room[used : used + len(sent)].numpy().data
        part[:] = sent
        parts.append(part)
        used += -(-len(sent) // 64) * 64
    return MsgpackDecoder(type(item)).decode(parts), sum(part.nbytes for part in parts)


def batched(modality: str, items: Sequence[Any], device: str = "cuda") -> list[torch.Tensor]:
    """The pixel values that the model runner hands the model, in order."""
    from vllm.multimodal import utils

    options = {"device": torch.device(device), "pin_memory": device == "cuda"}
    if _is_first_generation():
        groups = utils.group_mm_kwargs_by_modality(list(items), **options)
    else:
        groups = utils.group_and_batch_mm_kwargs([(modality, item) for item in items], **options)
    return list(torch.utils._pytree.tree_leaves([kwargs[KEYS[modality]] for _, _, kwargs in groups]))


def bits(tensors: Sequence[torch.Tensor]) -> list[tuple[torch.dtype, tuple[int, ...], bytes]]:
    """Row by row, so that it does not matter how the items were grouped."""
    rows = (row for tensor in tensors for row in tensor.cpu())
    return [(row.dtype, tuple(row.shape), row.contiguous().view(torch.uint8).numpy().tobytes()) for row in rows]
