"""Vision towers that read sizes back. Where a family has a scenario, that compares the answers with stock's."""

import importlib
import sys
from unittest import mock

import pytest
import torch

import synccount
from modelcheck.heirs import results_on_heirs
from modelcheck.requests import Image, Request
from modelcheck.scenarios import TWO_IMAGES, VIDEO
from modelcheck.stock import stock_module

RELEASES = ">=0.35"
MODELS = "vllm.model_executor.models"


def encoded(running, watch, *requests):
    running.generate(*requests)  # Some towers build a table on their first call.
    with watch(running.model, running.encoder_method) as calls:
        running.generate(*requests)
    (call,) = calls
    return call


def require_no_wait(log):
    assert log.operations
    assert (log.sites, log.pageable) == ([], [])


@pytest.fixture
def drawn(engine):
    """Builds a module on the device, with FlashAttention and the same weights each time."""
    from vllm.config import set_current_vllm_config

    from modelcheck.defaults.weights import draw_weights

    def build(cls, *args):
        with set_current_vllm_config(engine("qwen3-vl").llm.llm_engine.vllm_config), torch.device("cuda"):
            module = cls(*args)
        draw_weights(module)
        return module

    return build


def equal_without_a_wait(name, run):
    """`run` takes the model's module, and returns a call of its encoder."""
    ours, stocks = run(importlib.import_module(f"{MODELS}.{name}")), run(stock_module(f"{MODELS}.{name}"))
    with torch.inference_mode():
        wanted = stocks()
        with synccount.count_syncs() as log:
            found = ours()
    torch.testing.assert_close(found, wanted, rtol=0, atol=0)
    require_no_wait(log)


@pytest.mark.proof
@pytest.mark.parametrize("model", ["glm-ocr", "kimi-vl", "kanana-v"])
def test_the_longest_sequence_is_known_on_the_host(engine, watch, drawn, monkeypatch, model):
    if model != "kanana-v":
        require_no_wait(encoded(engine(model), watch, TWO_IMAGES).log)
        return
    for name in ("timm", "timm.layers", "timm.layers.pos_embed", "timm.models.regnet"):  # For its projector alone.
        monkeypatch.setitem(sys.modules, name, mock.Mock())
    grids, pixels = torch.tensor([[1, 4, 6], [1, 8, 4]]), torch.randn(56, 3 * 2 * 14 * 14).cuda()

    def run(module):
        tower = drawn(module.CustomQwen2VLVE, module.Qwen2VLVisionConfig(depth=2, embed_dim=64, num_heads=2))
        return lambda: tower(pixels, grids, output_hidden_states=True, return_dict=True).hidden_states

    equal_without_a_wait("kanana_v", run)


def test_kimi_takes_grids_on_the_device_and_ready_metadata(engine, watch):
    """Encoder CUDA graphs pass the second, and their eager fallback the first."""
    kimi = engine("kimi-vl")
    tower = kimi.model.vision_tower
    with watch(tower, "forward") as calls:
        kimi.generate(TWO_IMAGES)
    (pixels, grids), wanted = calls[0].args, torch.cat(calls[0].result)
    with torch.inference_mode():
        assert torch.equal(torch.cat(tower(pixels, grids.cuda())), wanted)
        metadata = tower.prepare_encoder_metadata(grids.tolist())
        assert torch.equal(tower(pixels, None, encoder_metadata=metadata), wanted)
        embedded = tower.patch_embed(pixels, grids)
        given = tower.encoder(embedded, grids, max_seqlen=metadata["max_seqlen"])
        assert torch.equal(given, tower.encoder(embedded, grids))


@pytest.mark.proof
def test_ovis_does_not_block(engine, watch):
    require_no_wait(encoded(engine("ovis2.5"), watch, TWO_IMAGES).log)


@pytest.mark.proof
@pytest.mark.parametrize("request_", [TWO_IMAGES, VIDEO], ids=["images", "video"])
def test_minicpm_does_not_block(engine, watch, request_):
    require_no_wait(encoded(engine("minicpm-v4.6"), watch, request_).log)


@pytest.mark.needs_patch("minicpmv-sizes-on-host")
def test_minicpm_with_sdpa_and_no_padding_equals_flash_attention(engine, watch):
    request = Request(Image(112, 112, 1))
    flash, sdpa = (encoded(engine("minicpm-v4.6", vision_attention=each), watch, request) for each in ("flash", "sdpa"))
    require_no_wait(sdpa.log)
    torch.testing.assert_close(sdpa.result, flash.result, rtol=0, atol=1e-4)


@pytest.mark.needs_patch("minicpmv-sizes-on-host")
def test_minicpm_4_7_takes_two_sizes(engine, watch):
    """Stock 0.35.0 raises on these, so each picture is compared with itself encoded alone."""
    running, images = engine("minicpm-v4.7"), (Image(112, 112, 1), Image(56, 168, 2))
    together = encoded(running, watch, Request(*images))
    require_no_wait(together.log)
    assert len({tuple(each.flatten().tolist()) for each in together.kwargs["tgt_sizes"]}) == 2
    alone = [encoded(running, watch, Request(image)).result[0] for image in images]
    torch.testing.assert_close(list(together.result), alone, rtol=0, atol=1e-4)


@pytest.mark.proof
def test_idefics3_does_not_block(engine, watch):
    running = engine("idefics3")
    call = encoded(running, watch, TWO_IMAGES)
    require_no_wait(call.log)
    for result in results_on_heirs(running.model, running.encoder_method, call):
        torch.testing.assert_close(result, call.result, rtol=0, atol=0)


def test_idefics3s_cuda_graph_path_agrees(engine, watch):
    running = engine("idefics3")
    call, model = encoded(running, watch, TWO_IMAGES), running.model
    with torch.inference_mode():
        values = model.prepare_encoder_cudagraph_replay_buffers(call.kwargs, 2, 2).values
        assert torch.equal(model.encoder_cudagraph_forward(values), torch.cat(call.result))
