"""What the tests of the media path share: front ends, what they send the engine, and counts of their work."""

import functools
import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from modelcheck.defaults.registry import families_by_name
from modelcheck.encoded import pan, picture_file, scene, sound_file, video_file
from modelcheck.front_ends import chat_folder, data_url, front_end_of, part
from modelcheck.pixels import over_the_wire

MEDIA_TYPES = {"image": "image/png", "video": "video/mp4", "audio": "audio/wav"}


@contextmanager
def with_variables(**variables: str) -> Iterator[None]:
    """vLLM reads its variables only once in a process that has started an engine."""
    from vllm import envs

    uncached = getattr(envs.__getattr__, "__wrapped__", envs.__getattr__)
    with mock.patch.dict(os.environ, variables), mock.patch.object(envs, "__getattr__", uncached):
        yield


def switched_off() -> AbstractContextManager[None]:
    return with_variables(VLLM_USE_FAST_MEDIA_PATH="0")


@functools.cache
def folder_of(model: str) -> Path:
    return chat_folder(families_by_name()[model])


def new_front_end(model: str, folder: Path | None = None, **options: Any) -> Any:
    return front_end_of(families_by_name()[model], folder or folder_of(model), **{"dtype": "bfloat16", **options})


@functools.cache
def small_file(modality: str, seed: int = 0) -> bytes:
    """Files of two seeds differ in size, too."""
    if modality == "image":
        return picture_file(scene(156 + 48 * (seed % 4), 120 + 36 * (seed % 3), seed))
    if modality == "video":
        return video_file(pan(96 + 32 * (seed % 2), 64, 24 + 12 * (seed % 2), seed=seed), 12)
    return sound_file(1 + seed % 2, 22050, seed)


def sent(modality: str, file: bytes, **fields: Any) -> dict[str, Any]:
    """A part of a message, with the file in it."""
    return part(modality, data_url(MEDIA_TYPES[modality], file)) | fields


def digest(data: Any) -> Any:
    """Of a field's value, down to the bits."""
    if isinstance(data, list | tuple):
        return [digest(each) for each in data]
    if not isinstance(data, torch.Tensor):
        return repr(data)
    bits = data.cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
    return str(data.dtype), tuple(data.shape), hashlib.sha256(bits.tobytes()).hexdigest()


def item_digest(item: Any) -> Any:
    """Of what the model is given for it."""
    from vllm.multimodal.utils import group_and_batch_mm_items

    if item is None:
        return None
    ((_, batch),) = group_and_batch_mm_items([item])
    return {key: (key in item and item[key].field.keep_on_cpu, digest(value)) for key, value in batch.items()}


def as_received(request: Any) -> dict[str, Any]:
    """All that the engine learns of a request's prompt."""
    request, _ = over_the_wire(request)
    features = request.mm_features or ()
    places = [each.mm_position for each in features]
    return {
        "tokens": [int(token) for token in request.prompt_token_ids],
        "hashes": [(each.modality, each.identifier, each.mm_hash) for each in features],
        "places": [(each.offset, each.length, digest(each.is_embed)) for each in places],
        "items": [item_digest(each.data) for each in features],
    }


def outcome(front_end: Any, messages: list[dict[str, Any]], **extras: Any) -> dict[str, Any] | str:
    """Or the error, less any address of an object."""
    try:
        return as_received(front_end.request(messages, **extras))
    except Exception as error:
        return f"{type(error).__name__}: {str(error).partition(' at 0x')[0]}"


@contextmanager
def counting_decodes(front_end: Any) -> Iterator[list[str]]:
    """The class of the decoder, for each file that is decoded."""
    decodes: list[str] = []

    def counted(self: Any, original: Any, *args: Any) -> Any:
        decodes.append(type(self).__name__)
        return original(self, *args)

    with ExitStack() as stack:
        for decoder in front_end.decoders:
            name = "_load_with_budget" if hasattr(decoder, "_load_with_budget") else "load_bytes"
            stack.enter_context(mock.patch.object(decoder, name, functools.partialmethod(counted, vars(decoder)[name])))
        yield decodes
