"""One request of each kind that a model takes, with the placeholders that vLLM itself profiles it with."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import PIL.Image

from modelcheck.media import Audio, Image, Video

MODALITIES = ("image", "video", "audio")
_SAMPLES_PER_SECOND = 16000
_ids = itertools.count()


@dataclass(frozen=True)
class Kind:
    modality: str
    """Or "text"."""
    count: int = 1
    label: str = ""
    sampling: Mapping[str, Any] = field(default_factory=dict)
    lora: Any = None

    @property
    def name(self) -> str:
        if self.modality == "text":
            return self.label or "text"
        return f"{self.count}-{self.modality}s" if self.count > 1 else f"1-{self.modality}"


class Prompts:
    def __init__(
        self, model_config: Any, pictures: Sequence[PIL.Image.Image], marks: Mapping[str, str | None] | None = None
    ) -> None:
        """`marks` replace vLLM's placeholders, by modality."""
        from vllm.multimodal import MULTIMODAL_REGISTRY

        self._marks = marks or {}
        self._pictures = pictures or [Image(336, 224, 1).render(), Image(256, 448, 2).render()]
        self.kinds = [] if model_config.is_encoder_decoder else [Kind("text")]
        if model_config.is_multimodal_model:
            self._processor = MULTIMODAL_REGISTRY.create_processor(model_config)
            allowed = self._processor.info.get_supported_mm_limits()
            for modality in (each for each in MODALITIES if each in allowed):
                most = min(allowed[modality] or 2, model_config.multimodal_config.get_limit_per_prompt(modality), 2)
                self.kinds += [Kind(modality, count) for count in range(1, most + 1)]

    def _item(self, modality: str, number: int) -> Any:
        """Two items differ in size, since a batch of one size often takes a simpler way."""
        parser = self._processor.data_parser
        if modality == "image":
            return self._pictures[number % len(self._pictures)]
        if modality == "video":
            video = Video(frames=4 + 2 * number, seed=number)
            about = video.metadata | {"do_sample_frames": False}
            return (video.render(), about) if parser.video_needs_metadata else video.render()
        return Audio(1 + number, number).render(int(parser.audio_resampler.target_sr or _SAMPLES_PER_SECOND))

    def make(self, kind: Kind) -> dict[str, Any]:
        if kind.modality == "text":
            return {"prompt": "What is a sync?"}
        mark = self._marks.get(kind.modality)
        marks = mark * kind.count if mark else self._processor.dummy_inputs.get_dummy_text({kind.modality: kind.count})
        return {
            "prompt": f"{marks} What is this?",
            "multi_modal_data": {kind.modality: [self._item(kind.modality, number) for number in range(kind.count)]},
            # A new identity each time, or vLLM's caches would skip the encoder.
            "multi_modal_uuids": {kind.modality: [f"item-{next(_ids)}" for _ in range(kind.count)]},
        }
