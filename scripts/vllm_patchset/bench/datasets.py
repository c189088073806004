"""The requests that `bench serve` sends, as options of vLLM's server and client."""

import json
from dataclasses import dataclass
from pathlib import Path

VISION_ARENA, GENERATED = "vision-arena", "generated"
_SIZES = ((224, 224), (256, 448), (480, 320))
_BLOCK = 32
_ANSWER_TOKENS = 16


@dataclass(frozen=True)
class Dataset:
    client_args: tuple[str, ...]
    server_args: tuple[str, ...] = ()


def _generate(folder: Path, requests: int) -> Dataset:
    """A new picture for each request, so that no cache answers it.

    vLLM's own `random-mm` would do, but 0.11.0 draws image tokens into its prompts, which kills the server.
    """
    import numpy as np  # Imported here to keep the tool's start quick.
    from matplotlib.image import imsave

    folder.mkdir()
    generator, rows = np.random.default_rng(0), []
    for number in range(requests):
        height, width = _SIZES[number % len(_SIZES)]
        blocks = generator.integers(0, 256, (height // _BLOCK, width // _BLOCK, 3), dtype=np.uint8)
        imsave(picture := folder / f"{number}.png", blocks.repeat(_BLOCK, 0).repeat(_BLOCK, 1))
        turns = [{"value": f"Describe picture number {number} in detail."}, {"value": "It has coloured squares."}]
        rows.append({"conversations": turns, "image": picture.as_uri()})
    (listing := folder / "requests.json").write_text(json.dumps(rows))
    client = ("--dataset-name=sharegpt", f"--dataset-path={listing}", f"--sharegpt-output-len={_ANSWER_TOKENS}")
    return Dataset((*client, "--ignore-eos"), (f"--allowed-local-media-path={folder}",))


def prepare(name: str, folder: Path, requests: int) -> Dataset:
    if name == GENERATED:
        return _generate(folder, requests)
    return Dataset(("--dataset-name=hf", "--dataset-path=lmarena-ai/VisionArena-Chat", "--hf-split=train"))
