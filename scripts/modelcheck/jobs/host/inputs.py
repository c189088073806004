"""The requests that `bench host` times, as a client would send them."""

import importlib.util
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from modelcheck.encoded import pan, picture_file, scene, screenshot, sound_file, video_file
from modelcheck.front_ends import data_url, part, question


@dataclass(frozen=True)
class Input:
    label: str
    media_type: str
    make: Callable[[int], bytes]
    """A file, from a seed."""
    count: int = 1
    is_seen: bool = False
    """Whether an earlier request has brought the same files."""
    needs: str | None = None
    """A module that not every pin's environment has."""

    @property
    def modality(self) -> str:
        return self.media_type.partition("/")[0]

    @property
    def name(self) -> str:
        name = f"{self.count} x {self.label}" if self.count > 1 else self.label
        return f"{name}, seen before" if self.is_seen else name

    @property
    def has_floor(self) -> bool:
        return self.modality in ("image", "video") and not self.is_seen

    @property
    def problem(self) -> str | None:
        if self.needs and not importlib.util.find_spec(self.needs):
            return f"the pin's environment lacks {self.needs}"
        return None

    def files(self) -> list[bytes]:
        """Whichever build asks first writes them, and the other reads the same bytes."""
        paths = [Path(os.environ["MODELCHECK_MEASUREMENTS"], f"{self.label} {seed}") for seed in range(self.count)]
        for seed, path in enumerate(paths):
            if not path.exists():
                path.write_bytes(self.make(seed))
        return [path.read_bytes() for path in paths]

    def messages(self, files: list[bytes]) -> list[dict[str, Any]]:
        return question(part(self.modality, data_url(self.media_type, file)) for file in files)


def _photograph(width: int, height: int, kind: str) -> Input:
    def make(seed: int) -> bytes:
        return picture_file(scene(width, height, seed), kind, quality=85)

    return Input(f"{width}x{height} {kind}", f"image/{kind.lower()}", make)


def _short_clip(seed: int) -> bytes:
    """Two frames a second, so that sampling skips none. OpenCV writes it, which every environment has."""
    import cv2

    path = Path(os.environ["MODELCHECK_MEASUREMENTS"], "clip.mp4")
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 2, (1280, 720))
    for frame in pan(1280, 720, 32, step=8, seed=seed):
        writer.write(frame)
    writer.release()
    return path.read_bytes()


_SCREENSHOTS = Input("1920x1080 screenshot", "image/png", lambda seed: picture_file(screenshot(1920, 1080, seed)), 8)
_VIDEO = Input("1280x720 H.264, 30 s", "video/mp4", lambda seed: video_file(pan(1280, 720, 900, seed=seed)), needs="av")
_SOUND = Input("44.1 kHz WAV, 30 s", "audio/wav", lambda seed: sound_file(30, seed=seed), needs="soundfile")
INPUTS = (
    Input("text", "text/plain", bytes, count=0),
    _photograph(224, 224, "JPEG"),
    *(_photograph(*size, kind) for kind in ("JPEG", "PNG") for size in ((640, 480), (1920, 1080), (4032, 3024))),
    replace(_photograph(1920, 1080, "JPEG"), count=8),
    replace(_SCREENSHOTS, is_seen=True),
    Input("1280x720 MP4, 32 frames", "video/mp4", _short_clip),
    _VIDEO,
    replace(_VIDEO, is_seen=True),
    _SOUND,
    replace(_SOUND, is_seen=True),
)
