import importlib
import random
from unittest import mock

import numpy as np
import pybase64
import pytest
import torch
import torch.nn.functional as F

import synccount
from modelcheck.checkpoints import checkpoint
from modelcheck.media import Image
from modelcheck.pixel_cases import video
from modelcheck.pixels import KEYS, PixelPath, batched, bits, over_the_wire

RELEASES = ">=0.35.dev0,<0.36.dev0"
OVERHEAD = 1024  # The grid and the keys.


@pytest.mark.proof
@pytest.mark.parametrize("model", ["gemma3", "gemma4"])
def test_gemma_resizes_with_channels_last(model):
    path, images = PixelPath(model, checkpoint(model)), [Image(200, 120).render()]
    path.items("image", images)
    with mock.patch("torchvision.transforms.v2.functional._geometry.interpolate", wraps=F.interpolate) as resize:
        path.items("image", images)
    assert [call.args[0].stride(1) for call in resize.call_args_list] == [1]


def check_sent(modality, item, pixel_bytes):
    received, sent = over_the_wire(item)
    assert pixel_bytes <= sent <= pixel_bytes + OVERHEAD
    with synccount.count_syncs() as log:
        (pixels,) = batched(modality, [received])
    assert pixels.is_cuda
    assert (log.count, log.pageable) == (0, [])


@pytest.mark.proof
@pytest.mark.parametrize("model", ["qwen3-vl", "qwen2.5-vl"])
def test_qwen_sends_one_byte_for_each_byte_of_pixels(model):
    path = PixelPath(model, checkpoint(model))
    (item,) = path.items("image", [Image(224, 224).render()])
    check_sent("image", item, 224 * 224 * 3)

    about = video(random.Random(0), "THWC")[1] | {"total_num_frames": 3, "frames_indices": [0, 1, 2]}
    (item,) = path.items("video", [(np.zeros((3, 224, 224, 3), np.uint8), about)])
    _, rows, columns = item["video_grid_thw"].data.tolist()
    check_sent("video", item, 3 * rows * columns * 3 * path.config.hf_config.vision_config.patch_size**2)


@pytest.mark.parametrize("model", ["gemma3", "gemma4", "qwen3-vl", "qwen2.5-vl"])
def test_other_processors_and_normalising_on_the_host_keep_stocks_items(model):
    def layout(path):
        (item,) = path.items("image", [Image(64, 96).render()])
        return type(item["pixel_values"].field), bits([item["pixel_values"].data])

    path = PixelPath(model, checkpoint(model))
    processor = path.processor.info.get_hf_processor()
    with mock.patch("vllm.platforms.current_platform.device_type", "xpu"):
        expected = layout(path)
    assert "Pixel" not in expected[0].__name__
    for owner in (processor, processor.image_processor):
        own = type(owner)
        owner.__class__ = type(own.__name__, (own,), {})
        try:
            assert layout(path) == expected
        finally:
            owner.__class__ = own
    field, rows = layout(PixelPath(model, checkpoint(model), mm_device_do_normalize=False))
    assert (field, rows[0][0]) == (expected[0], torch.float32)


def test_a_server_takes_no_frames_in_place_of_patches():
    from vllm.entrypoints.scale_out.token_in_token_out import mm_serde
    from vllm.v1.serial_utils import MsgpackEncoder

    (new,) = PixelPath("qwen3-vl", checkpoint("qwen3-vl")).items("image", [Image(64, 96).render()])
    found = mm_serde.decode_mm_kwargs_item(mm_serde.encode_mm_kwargs_item(new))["pixel_values"]
    assert torch.equal(found.data, *batched("image", [new], "cpu"))
    if type(new["pixel_values"].field) is not type(found.field):
        with pytest.raises(ValueError, match="not as frames"):
            mm_serde.decode_mm_kwargs_item(pybase64.b64encode(MsgpackEncoder(size_threshold=2**62).encode(new)[0]))


@pytest.mark.needs_patch("gemma-channels-last")
def test_a_twin_that_disagrees_is_not_used():
    pixel_bytes = importlib.import_module("vllm.multimodal.pixel_bytes")
    path, images = PixelPath("gemma4", checkpoint("gemma4")), [Image(64, 96).render()]
    expected = bits(batched("image", path.items("image", images)))
    with (
        mock.patch.dict(pixel_bytes._agrees, clear=True),
        mock.patch.object(pixel_bytes._Images, "process_image", return_value=torch.zeros(3, 70, 90, dtype=torch.uint8)),
    ):
        assert bits(batched("image", path.items("image", images))) == expected
        assert list(pixel_bytes._agrees.values()) == [False]


@pytest.mark.parametrize(("model", "modality"), [("gemma3", "image"), ("qwen3-vl", "image"), ("qwen3-vl", "video")])
def test_profiling_batches_what_a_request_brings(model, modality):
    path = PixelPath(model, checkpoint(model))
    dummy = path.processor.get_dummy_mm_inputs({modality: 1})["mm_kwargs"][modality][0]
    (item,) = path.items("image", [Image(200, 120).render()])
    assert type(dummy[KEYS[modality]].field) is type(item["pixel_values"].field)
