"""The runner leaves on the host what a model asks for. Any other caller of an encoder may have uploaded it."""

from dataclasses import replace
from unittest import mock

import pytest
import torch
from torch.utils._pytree import tree_map_only

from modelcheck.scenarios import ONE_IMAGE, TWO_IMAGES

RELEASES = ">=0.35"
CASES = {"minicpm-v4.6": (TWO_IMAGES, "tgt_sizes"), "ovis2.5": (TWO_IMAGES, "grids")}


@pytest.mark.proof
@pytest.mark.parametrize("made_on", ["cpu", "cuda"])
def test_a_model_gets_on_the_host_what_it_asks_for(engine, watch, device, made_on):
    def wanted(item):
        return {"sums": replace(item["pixel_values"], data=item["pixel_values"].data.to(made_on).flatten(1).sum(1))}

    gemma = engine("gemma3")
    with (
        mock.patch.object(gemma.model, "get_host_mm_fields", wanted, create=True),
        watch(gemma.model, gemma.encoder_method) as calls,
    ):
        gemma.generate(ONE_IMAGE)
    (call,) = calls
    assert {key: value.device.type for key, value in call.kwargs.items()} == {
        "pixel_values": "cuda",
        "num_patches": "cpu",
        "sums": "cpu",
    }
    assert call.kwargs["sums"].tolist() == call.kwargs["pixel_values"].flatten(1).sum(1).tolist()
    assert not call.kwargs["sums"].is_pinned()  # As the result of a download that nothing has waited for would be.


@pytest.mark.parametrize("model", CASES)
def test_the_encoder_takes_its_sizes_on_the_device_too(engine, watch, model):
    running, (request, field) = engine(model), CASES[model]
    with watch(running.model, running.encoder_method) as calls:
        running.generate(request)
    (call,) = calls
    uploaded = tree_map_only(torch.Tensor, torch.Tensor.cuda, call.kwargs[field])
    # Staging through pinned memory would bring them to the host by chance.
    with torch.inference_mode(), mock.patch("vllm.utils.torch_utils.PIN_MEMORY", False):
        found = running.model.embed_multimodal(**call.kwargs | {field: uploaded})
    torch.testing.assert_close(found, call.result, rtol=0, atol=0)
