"""Requests with generated pictures and videos, described without reference to any engine."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from modelcheck.family import family
from modelcheck.media import Audio, EmbeddedImage, Image, Video
from modelcheck.wire.definitions import BadDefinition

__all__ = ["Audio", "EmbeddedImage", "Image", "Request", "Video"]

_MODALITIES: dict[type, str] = {Video: "video", Audio: "audio"}


class Request:
    """Text, images, videos and sounds in the order of the prompt. Keywords go to the model's processor."""

    def __init__(self, *parts: str | Image | Video | Audio, **processor_kwargs: object) -> None:
        self.parts = parts
        self.processor_kwargs = processor_kwargs
        self.images = [part for part in parts if isinstance(part, Image)]
        self.videos = [part for part in parts if isinstance(part, Video)]
        self.audios = [part for part in parts if isinstance(part, Audio)]
        self.adapter: int | None = None

    @property
    def has_media(self) -> bool:
        return bool(self.images or self.videos or self.audios)

    def with_adapter(self, number: int | None) -> "Request":
        """Served by the random LoRA adapter of this number, from 1; by none for 0. The setup must have LoRA."""
        request = Request(*self.parts, **self.processor_kwargs)
        request.adapter = number
        return request

    def prompt(self, model: str) -> str:
        """The text, with the marks that the family `model` has for its media."""
        marks = family(model).marks
        return self.with_marks(model, lambda modality, _: marks[modality])

    def with_marks(self, model: str, mark: Callable[[str, int], str | None]) -> str:
        """The text, with `mark(modality, number)` for each item. Each modality's are numbered from 1."""
        seen, texts = Counter[str](), []
        for part in self.parts:
            if isinstance(part, str):
                texts.append(part)
                continue
            seen[modality := _MODALITIES.get(type(part), "image")] += 1
            if (text := mark(modality, seen[modality])) is None:
                raise BadDefinition(f"The family {model} takes no {modality}.")
            texts.append(text)
        return "".join(texts)

    def with_other_media(self) -> "Request":
        """The same tokens, with other pixels and sounds."""
        parts = (part if isinstance(part, str) else replace(part, seed=part.seed + 500) for part in self.parts)
        return Request(*parts, **self.processor_kwargs).with_adapter(self.adapter)
