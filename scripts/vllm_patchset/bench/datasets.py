"""The requests that `bench serve` sends, as options of vLLM's server and client."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.random import Generator

VISION_ARENA, GENERATED, FULL_HD, REPEATED = "vision-arena", "generated", "1080p", "repeated"
MIXED, HISTORY, VIDEO, SINGLE, SATURATED = SUITE = ("mixed", "history", "video", "single", "saturated")
"""These are not for vLLM's client: `suite` makes and sends them."""
ENCODER_GRAPHS, API_SERVERS, RUST = BASELINES = ("encoder-graphs", "api-servers", "rust")
"""The options of stock vLLM that `suite` also tries."""
_SIZES = ((224, 224), (256, 448), (480, 320))
_BLOCK = 32
_ANSWER_TOKENS = 16


@dataclass(frozen=True)
class Dataset:
    client_args: tuple[str, ...]
    server_args: tuple[str, ...] = ()


def _write_picture(path: Path, number: int, name: str, generator: "Generator") -> Path:
    import PIL.Image

    if name in (FULL_HD, REPEATED):  # Smooth, with detail every 12 pixels, as `bench host` has them.
        coarse = PIL.Image.fromarray(generator.integers(0, 256, (90, 160, 3), dtype="uint8"))
        path = path.with_suffix(".jpg" if name == FULL_HD else ".png")
        coarse.resize((1920, 1080), PIL.Image.Resampling.BICUBIC).save(path, quality=85)
    else:
        height, width = _SIZES[number % len(_SIZES)]
        blocks = generator.integers(0, 256, (height // _BLOCK, width // _BLOCK, 3), dtype="uint8")
        PIL.Image.fromarray(blocks.repeat(_BLOCK, 0).repeat(_BLOCK, 1)).save(path := path.with_suffix(".png"))
    return path


def _generate(name: str, folder: Path, requests: int) -> Dataset:
    """A new picture for each request, so that no cache answers it; or for `REPEATED` one picture for all.

    vLLM's own `random-mm` would do, but 0.11.0 draws image tokens into its prompts, which kills the server.
    """
    import numpy as np  # Imported here to keep the tool's start quick.

    folder.mkdir()
    generator, rows = np.random.default_rng(0), []
    for number in range(requests):
        if name != REPEATED or not number:
            picture = _write_picture(folder / str(number), number, name, generator)
        turns = [{"value": f"Describe picture number {number} in detail."}, {"value": "It has coloured squares."}]
        rows.append({"conversations": turns, "image": picture.as_uri()})
    (listing := folder / "requests.json").write_text(json.dumps(rows))
    client = ("--dataset-name=sharegpt", f"--dataset-path={listing}", f"--sharegpt-output-len={_ANSWER_TOKENS}")
    return Dataset((*client, "--ignore-eos"), (f"--allowed-local-media-path={folder}",))


def prepare(name: str, folder: Path, requests: int) -> Dataset:
    if name != VISION_ARENA:
        return _generate(name, folder, requests)
    return Dataset(("--dataset-name=hf", "--dataset-path=lmarena-ai/VisionArena-Chat", "--hf-split=train"))
