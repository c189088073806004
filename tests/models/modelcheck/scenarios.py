"""The batches on which syncs are counted and outputs compared."""

from dataclasses import dataclass

from modelcheck.adapters import adapter
from modelcheck.engine import Setup
from modelcheck.requests import EmbeddedImage, Image, Request, Video


@dataclass(frozen=True)
class Scenario:
    name: str
    setup: Setup
    requests: tuple[Request, ...]
    counted: bool = True
    """If False, its outputs are compared and its syncs have no budget."""

    @property
    def has_reference(self) -> bool:
        """Whether transformers gives the same answers. It does not prune, and takes neither adapters nor embeddings."""
        return not (self.setup.pruning or self.setup.tower_lora or self.setup.embeddings)


ONE_IMAGE = Request("Look: ", Image(seed=1), " What?")
FOUR_IMAGES = Request(
    *("a ", Image(128, 96, 2), " b ", Image(64, 160, 3), Image(224, 64, 4), " c ", Image(96, 96, 5), " d")
)
VIDEO = Request("Watch: ", Video(seed=6), " What?")
TEXT = Request("Only words here.")
WIDE, TALL = Image(1024, 256, 7), Image(260, 600, 8)
"""With pan-and-scan these get 4 and 2 crops."""

_GEMMA, _QWEN = Setup("gemma3"), Setup("qwen3-vl")
_QWEN_SDPA = Setup("qwen3-vl", "sdpa")

_PRUNED = Setup("qwen3-vl", pruning=0.5)

# The second image fills Gemma 4's 70 tokens exactly, and so has no padding.
_PADDED_AND_FULL = Request("a ", Image(64, 160, 3), " b ", Image(160, 112, 9), " c")
_TWO_FRAMES = Request("Watch: ", Video(frames=2, seed=6), " What?")
_EMBEDDINGS = (Request("a ", EmbeddedImage(128, 96, 10), " b"), Request("c ", EmbeddedImage(64, 160, 11), " d"))

# A budgets.toml without a `scenarios` list holds these, and no later one. Add new scenarios to the next table.
_ALWAYS_BUDGETED = (
    Scenario("gemma3-1-image", _GEMMA, (ONE_IMAGE,)),
    Scenario("gemma3-4-images", _GEMMA, (FOUR_IMAGES,)),
    Scenario("gemma3-pan-and-scan-off", _GEMMA, (Request("a ", WIDE, " b ", TALL, " c"),)),
    Scenario(
        "gemma3-pan-and-scan-on",
        Setup("gemma3", pan_and_scan=True),
        (Request("a ", WIDE, " b ", TALL, " c"),),
    ),
    Scenario(
        "gemma3-pan-and-scan-mixed",
        _GEMMA,
        (Request("a ", WIDE, " b"), Request("c ", TALL, " d", do_pan_and_scan=True), ONE_IMAGE),
    ),
    # The image takes tokens 7 to 26 and its embeddings 9 to 24: chunks of 8 split it, and the first holds none.
    Scenario("gemma3-chunked", Setup("gemma3", batch_tokens=8), (ONE_IMAGE,)),
    Scenario("gemma3-with-text", _GEMMA, (TEXT, ONE_IMAGE, TEXT)),
    Scenario("qwen3-vl-1-image-flash", _QWEN, (ONE_IMAGE,)),
    Scenario("qwen3-vl-4-images-flash", _QWEN, (FOUR_IMAGES,)),
    Scenario("qwen3-vl-video-flash", _QWEN, (VIDEO,)),
    Scenario("qwen3-vl-1-image-sdpa", _QWEN_SDPA, (ONE_IMAGE,)),
    Scenario("qwen3-vl-4-images-sdpa", _QWEN_SDPA, (FOUR_IMAGES,)),
    Scenario("qwen3-vl-video-sdpa", _QWEN_SDPA, (VIDEO,)),
    # Some of these chunks hold only the timestamp between two frames.
    Scenario("qwen3-vl-video-chunked", Setup("qwen3-vl", batch_tokens=8), (VIDEO,)),
    Scenario("qwen3-vl-with-text", _QWEN, (TEXT, ONE_IMAGE, VIDEO, TEXT)),
    Scenario("qwen3-vl-moe", Setup("qwen3-vl-moe"), (ONE_IMAGE, VIDEO)),
    Scenario("qwen3-vl-pruning-image", _PRUNED, (ONE_IMAGE,)),
    Scenario("qwen3-vl-pruning-video", _PRUNED, (VIDEO,)),
    Scenario("qwen3-vl-pruning-with-text", _PRUNED, (TEXT, ONE_IMAGE, VIDEO)),
    Scenario("qwen3-vl-pruning-chunked", Setup("qwen3-vl", batch_tokens=32, pruning=0.5), (VIDEO,)),
    Scenario("qwen3-vl-pruning-4-images", _PRUNED, (FOUR_IMAGES,), counted=False),
    Scenario("qwen2.5-vl-pruning", Setup("qwen2.5-vl", pruning=0.5), (ONE_IMAGE, VIDEO)),
    Scenario("gemma4-1-image", Setup("gemma4"), (ONE_IMAGE,)),
    Scenario("gemma4-2-images", Setup("gemma4"), (_PADDED_AND_FULL,)),
    Scenario("gemma4-video", Setup("gemma4"), (_TWO_FRAMES,)),
    Scenario("qwen2.5-vl-flash", Setup("qwen2.5-vl"), (FOUR_IMAGES,), counted=False),
    Scenario("qwen2.5-vl-sdpa", Setup("qwen2.5-vl", "sdpa"), (FOUR_IMAGES,), counted=False),
)
OPT_IN = (
    Scenario("gemma4-tower-lora", Setup("gemma4", tower_lora=True), (_PADDED_AND_FULL,)),
    Scenario("gemma4-split-batch", Setup("gemma4", low_memory=True), (_PADDED_AND_FULL, _TWO_FRAMES)),
    Scenario("qwen3-vl-embeddings", Setup("qwen3-vl", embeddings=True), _EMBEDDINGS),
    Scenario("qwen2.5-vl-embeddings", Setup("qwen2.5-vl", embeddings=True), _EMBEDDINGS, counted=False),
    Scenario("qwen3-vl-pruning-embeddings", Setup("qwen3-vl", pruning=0.5, embeddings=True), _EMBEDDINGS),
)
"""Until a budgets.toml names one of these, it need only make no sync that stock does not make."""

SCENARIOS = tuple(scenario for scenario in (*_ALWAYS_BUDGETED, *OPT_IN) if adapter().runs(scenario.setup))
