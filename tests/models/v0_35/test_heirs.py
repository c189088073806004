"""The classes that inherit a patched method get what its own class gets."""

import pytest
import torch

from modelcheck.heirs import heirs_of, results_on_heirs
from modelcheck.requests import Request, Video
from modelcheck.scenarios import ONE_IMAGE, VIDEO

RELEASES = ">=0.35"

FRAMES = Request("a ", Video(frames=2, seed=3))


def agree(owner, name, run, watch):
    with watch(owner, name) as calls:
        run()
    results = results_on_heirs(owner, name, calls[0])
    assert results
    return results, [calls[0].result] * len(results)


@pytest.mark.parametrize("model", ["qwen3-vl", "qwen2.5-vl"])
@pytest.mark.parametrize(
    ("name", "request_"),
    [
        ("_postprocess_image_embeds_evs", ONE_IMAGE),
        ("_postprocess_video_embeds_evs", VIDEO),
        ("recompute_mrope_positions", VIDEO),
    ],
    ids=["image", "video", "positions"],
)
def test_pruning(engine, watch, model, name, request_):
    qwen = engine(model, pruning=0.5)
    torch.testing.assert_close(*agree(qwen.model, name, lambda: qwen.generate(request_), watch), rtol=0, atol=0)


@pytest.mark.parametrize(("name", "request_"), [("image", ONE_IMAGE), ("video", FRAMES)], ids=["image", "video"])
def test_gemma4(engine, watch, name, request_):
    gemma = engine("gemma4")

    def on_heirs(owner, method):
        return agree(owner, method, lambda: gemma.generate(request_), watch)

    torch.testing.assert_close(*on_heirs(gemma.model, f"_process_{name}_input_local"), rtol=0, atol=0)
    parsed, own = on_heirs(gemma.model, f"_parse_and_validate_{name}_input")
    assert [vars(each).keys() for each in parsed] == [vars(each).keys() for each in own]
    if hasattr(gemma.model, "get_host_mm_fields"):
        with watch(gemma.model, "get_host_mm_fields") as calls:
            gemma.generate(request_)
        for heir in heirs_of(type(gemma.model)):
            assert heir.get_host_mm_fields(*calls[0].args) == calls[0].result
