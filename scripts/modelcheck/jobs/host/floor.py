"""The least that a front end must do: decode, resize as bytes, and make one copy to upload from."""

import functools
import io
import itertools
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import PIL.Image
import torch
import torch.nn.functional as F

from modelcheck.jobs.worker import keep_freed_memory, peak_rise

_STAGING_BYTES = 1 << 28


@dataclass(frozen=True)
class Resize:
    """Of one picture, crop or frame. Sizes are height and width."""

    source: tuple[int, ...]
    target: tuple[int, ...]
    is_bilinear: bool


@contextmanager
def noting_resizes() -> Iterator[list[Resize]]:
    """Watch which sizes a model's processor resizes to, on any thread, so that the floor needs to know no model."""
    found, pillows, torchs = list[Resize](), PIL.Image.Image.resize, F.interpolate

    def resize(image: PIL.Image.Image, size: tuple[int, int], resample: Any = None, *args: Any, **kwargs: Any) -> Any:
        found.append(Resize(image.size[::-1], tuple(size[::-1]), resample == PIL.Image.Resampling.BILINEAR))
        return pillows(image, size, resample, *args, **kwargs)

    def interpolate(pixels: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        result = torchs(pixels, *args, **kwargs)
        if result.ndim == 4 and result.shape[1] == 3:
            each = Resize(tuple(pixels.shape[2:]), tuple(result.shape[2:]), kwargs.get("mode") == "bilinear")
            found.extend([each] * len(result))
        return result

    with (
        mock.patch.object(PIL.Image.Image, "resize", resize),
        mock.patch.object(F, "interpolate", interpolate),
        mock.patch("torchvision.transforms.v2.functional._geometry.interpolate", interpolate),
    ):
        yield found


def _h264_frames(data: bytes, wanted: int) -> Iterator[np.ndarray[Any, Any]]:
    """Any frames will do. Those that others are predicted from must all be decoded."""
    import av

    with av.open(io.BytesIO(data), "r") as file:
        (stream,) = file.streams.video
        stream.codec_context.skip_frame, stream.codec_context.thread_count = "NONREF", 1
        for number, frame in enumerate(file.decode(stream)):
            if number < wanted:
                yield frame.to_ndarray(format="rgb24")


def _frames(url: str, wanted: int) -> Iterator[np.ndarray[Any, Any]]:
    import cv2
    import pybase64

    data = pybase64.b64decode(url.partition(",")[2], validate=True)
    if not url.startswith("data:video"):
        picture = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
        assert picture is not None
        yield picture
    elif b"avc1" in data[:64]:
        yield from _h264_frames(data, wanted)
    else:
        with tempfile.NamedTemporaryFile(suffix=".mp4") as file:
            file.write(data)
            file.flush()
            capture = cv2.VideoCapture(file.name)
            while (frame := capture.read()[1]) is not None:
                yield frame


def _resized(frame: torch.Tensor, resize: Resize) -> torch.Tensor:
    pixels = frame[None, : resize.source[0], : resize.source[1]].permute(0, 3, 1, 2)
    mode = "bilinear" if resize.is_bilinear else "bicubic"
    return F.interpolate(pixels, resize.target, mode=mode, antialias=True).permute(0, 2, 3, 1)


@functools.cache
def _staging() -> torch.Tensor:
    """It stands for a pinned buffer, which a server reuses."""
    return torch.zeros(_STAGING_BYTES, dtype=torch.uint8)


def floor(urls: list[str], resizes: list[Resize]) -> tuple[float, int]:
    """CPU seconds, and the bytes of resized pixels. Each frame is done with before the next is decoded.

    It runs in a process of its own, which never gives memory back and so pays for no page twice.
    """
    keep_freed_memory()
    staging, used, left = _staging(), 0, iter(resizes)
    each = 1 if urls[0].startswith("data:video") else len(resizes) // len(urls)
    start = time.process_time()
    for url in urls:
        for frame in map(torch.from_numpy, _frames(url, len(resizes))):
            for pixels in (_resized(frame, size) for size in itertools.islice(left, each)) if resizes else [frame]:
                staging[used : used + pixels.numel()].view(pixels.shape).copy_(pixels)
                used += pixels.numel()
    return time.process_time() - start, used


def floor_peak(urls: list[str], resizes: list[Resize]) -> int:
    _staging()
    return peak_rise(lambda: floor(urls, resizes))
