import random
from unittest import mock

import jinja2.meta
import numpy as np
import pytest
import torch

import synccount
from modelcheck.checkpoints import checkpoint
from modelcheck.media import Image
from modelcheck.pixel_cases import video
from modelcheck.pixels import KEYS, PixelPath, batched, bits, over_the_wire
from modelcheck.scenarios import WIDE

RELEASES = "==0.11.*"
OVERHEAD = 4096  # The table of levels, the grid and the keys.


def check_sent(modality, item, pixel_bytes):
    received, sent = over_the_wire(item)
    assert pixel_bytes <= sent <= pixel_bytes + OVERHEAD
    with (
        synccount.count_syncs() as log,
        mock.patch("vllm.multimodal.inputs.MultiModalKwargs.as_kwargs", lambda x, **_: x),
    ):
        (pixels,) = batched(modality, [received])
    assert pixels.is_cuda
    assert (log.count, log.pageable) == (0, [])


@pytest.mark.proof
@pytest.mark.parametrize("model", ["qwen3-vl", "qwen2.5-vl"])
def test_qwen_sends_one_byte_for_each_byte_of_pixels(model):
    path = PixelPath(model, checkpoint(model))
    (item,) = path.items("image", [Image(224, 224).render()])
    check_sent("image", item, 224 * 224 * 3)

    frames, about = np.zeros((4, 224, 224, 3), np.uint8), video(random.Random(0), "THWC")[1]
    about |= {"total_num_frames": 4, "frames_indices": [0, 1, 2, 3]}
    (item,) = path.items("video", [(frames, about) if model == "qwen3-vl" else frames])
    check_sent(
        "video",
        item,
        int(item["video_grid_thw"].data.prod()) * 2 * 3 * path.config.hf_config.vision_config.patch_size**2,
    )


@pytest.mark.proof
@pytest.mark.parametrize(("crops", "views"), [(False, 1), (True, 5)])
def test_gemma3_sends_one_byte_for_each_byte_of_pixels(crops, views):
    path = PixelPath("gemma3", checkpoint("gemma3"))
    (item,) = path.items("image", [WIDE.render()], {"do_pan_and_scan": crops})
    check_sent("image", item, views * 3 * path.config.hf_config.vision_config.image_size**2)


@pytest.mark.proof
def test_the_vocabulary_is_not_copied_for_each_picture():
    path = PixelPath("gemma3", checkpoint("gemma3"))
    tokenizer, calls = path.processor.info.get_hf_processor().tokenizer, []
    for count in (1, 1, 4):
        with mock.patch.object(tokenizer, "get_vocab", wraps=tokenizer.get_vocab) as get_vocab:
            path.items("image", [Image(64, 64, seed).render() for seed in range(count)])
        calls.append(get_vocab.call_count)
    assert calls[1] == calls[2]


@pytest.mark.proof
def test_a_chat_template_is_parsed_once():
    from vllm.entrypoints.chat_utils import resolve_chat_template_kwargs

    tokenizer = PixelPath("gemma3", checkpoint("gemma3")).processor.info.get_tokenizer()
    given = {"one": 1, "other": 2, "add_generation_prompt": True, "chat_template": ""}
    with mock.patch("jinja2.meta.find_undeclared_variables", wraps=jinja2.meta.find_undeclared_variables) as parse:
        for name in ("one", "other") * 2:
            found = resolve_chat_template_kwargs(
                tokenizer, "{{ NAME }} {{ chat_template }}".replace("NAME", name), given
            )
            assert set(found) == {name, "add_generation_prompt"}
    assert parse.call_count == 2


@pytest.mark.parametrize("model", ["gemma3", "qwen3-vl", "qwen2.5-vl"])
def test_a_subclass_of_the_hf_processor_gets_floats(model):
    path, images = PixelPath(model, checkpoint(model)), [Image(64, 96).render()]
    expected, processor = bits(batched("image", path.items("image", images))), path.processor.info.get_hf_processor()
    for owner in (processor, processor.image_processor):
        own = type(owner)
        owner.__class__ = type(own.__name__, (own,), {})
        try:
            (item,) = path.items("image", images)
        finally:
            owner.__class__ = own
        assert item["pixel_values"].data.dtype == torch.float32
        assert bits(batched("image", [item])) == expected


@pytest.mark.parametrize(("model", "modality"), [("gemma3", "image"), ("qwen3-vl", "image"), ("qwen3-vl", "video")])
def test_profiling_does_what_a_request_does_on_the_device(engine, model, modality):
    running = engine(model)
    with synccount.count_syncs() as profiled:
        pixels = running.runner._get_mm_dummy_batch(modality, 1)[KEYS[modality]]
    items = PixelPath(model, checkpoint(model)).items("image", [Image(64, 96).render()])
    with synccount.count_syncs() as served:
        batched("image", items)
    assert pixels.is_floating_point()
    assert set(served.operations) <= set(profiled.operations)
