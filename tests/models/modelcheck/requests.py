"""Requests with generated pictures and videos, described without reference to any engine."""

from dataclasses import dataclass, replace

import numpy as np
import PIL.Image


@dataclass(frozen=True)
class Image:
    width: int = 128
    height: int = 96
    seed: int = 0

    def render(self) -> PIL.Image.Image:
        # Coarse blocks survive resizing, where noise would average out to the same grey.
        blocks = np.random.default_rng(self.seed).integers(0, 256, (6, 6, 3), dtype=np.uint8)
        return PIL.Image.fromarray(blocks).resize((self.width, self.height), PIL.Image.Resampling.NEAREST)


@dataclass(frozen=True)
class EmbeddedImage(Image):
    """A picture that the client has encoded itself, and sends as embeddings. A request holds these or pictures."""


@dataclass(frozen=True)
class Video:
    frames: int = 6
    width: int = 96
    height: int = 64
    seed: int = 0

    def render(self) -> np.ndarray:
        images = (Image(self.width, self.height, 1000 * self.seed + frame) for frame in range(self.frames))
        return np.stack([np.asarray(image.render()) for image in images])

    @property
    def metadata(self) -> dict:
        return {
            "fps": 2.0,
            "duration": self.frames / 2,
            "total_num_frames": self.frames,
            "frames_indices": list(range(self.frames)),
            "video_backend": "opencv",
        }


_MARKS = {
    "gemma3": {Image: "<start_of_image>"},
    "gemma4": {Image: "<|image|>", Video: "<|video|>"},
    "qwen": {
        Image: "<|vision_start|><|image_pad|><|vision_end|>",
        Video: "<|vision_start|><|video_pad|><|vision_end|>",
    },
}


class Request:
    """Text, images and videos in the order of the prompt. Keywords go to the model's processor."""

    def __init__(self, *parts: str | Image | Video, **processor_kwargs: object) -> None:
        self.parts = parts
        self.processor_kwargs = processor_kwargs
        self.images = [part for part in parts if isinstance(part, Image)]
        self.videos = [part for part in parts if isinstance(part, Video)]

    def prompt(self, model: str) -> str:
        marks = _MARKS.get(model, _MARKS["qwen"])
        return "".join(
            part if isinstance(part, str) else marks[Video if isinstance(part, Video) else Image] for part in self.parts
        )

    def with_other_media(self) -> "Request":
        """The same tokens, with other pixels."""
        parts = (part if isinstance(part, str) else replace(part, seed=part.seed + 500) for part in self.parts)
        return Request(*parts, **self.processor_kwargs)
