"""Generated pictures, which both the tool and the tests send as files."""

import io
from typing import Any

import numpy as np
import PIL.Image


def scene(width: int, height: int, seed: int = 0) -> PIL.Image.Image:
    """Smooth colours with detail every 12 pixels, which as a JPEG takes about as many bytes as a photograph."""
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 12, width // 12, 3), dtype=np.uint8)
    return PIL.Image.fromarray(coarse).resize((width, height), PIL.Image.Resampling.BICUBIC)


def screenshot(width: int, height: int, seed: int = 0) -> PIL.Image.Image:
    """Lines of glyph-like marks on white, beside a photograph."""
    rng = np.random.default_rng(seed)
    glyphs = np.where(rng.random((64, 18, 8)) < 0.3, 40, 255).astype(np.uint8)
    glyphs[:, 12:], glyphs[:, :, 6:], glyphs[:12] = 255, 255, 255
    text = glyphs[rng.integers(0, 64, (height // 18 + 1, width // 8 + 1))].swapaxes(1, 2)
    page = PIL.Image.fromarray(text.reshape(len(text) * 18, -1)[:height, :width]).convert("RGB")
    page.paste(scene(width // 4, height // 4, seed), (width // 2, height // 8))
    return page


def picture_file(image: PIL.Image.Image, kind: str = "PNG", **options: Any) -> bytes:
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()
