"""What the shortcuts leave to transformers. Most would give the same bits, so results alone do not show a refusal."""

import importlib
from dataclasses import replace
from unittest import mock

import numpy as np
import PIL.Image
import pytest
import torch
import transformers

from modelcheck.checkpoints import checkpoint
from modelcheck.media import Image
from modelcheck.pixels import PixelPath, batched, bits

RELEASES = ">=0.35.dev0,<0.36.dev0"
needs_gemmas = pytest.mark.needs_patch("gemma-channels-last")
needs_qwens = pytest.mark.needs_patch("qwen-vl-pixel-bytes")


def module(name):
    return importlib.import_module(f"vllm.multimodal.{name}")


def twin(name):
    """The mixin alone, over a processor that only takes note."""
    made = getattr(module("pixel_bytes"), name)()
    made.original = mock.Mock()
    return made


@needs_gemmas
def test_only_a_plain_rgb_picture_keeps_its_channels_last():
    images, plain, see_through = twin("_Images"), PIL.Image.new("RGB", (8, 8)), PIL.Image.new("RGB", (8, 8))
    see_through.info["transparency"] = (0, 0, 0)
    assert images.process_image(plain).stride(0) == 1
    for picture in (np.asarray(plain), plain.convert("L"), see_through):
        images.process_image(picture)
    images.process_image(plain, True)
    images.process_image(plain, device="cuda")
    images.process_image(plain, input_data_format="channels_first")
    assert images.original.process_image.call_count == 6


@needs_gemmas
def test_a_class_is_tried_once_and_only_if_it_is_listed():
    pixel_bytes = module("pixel_bytes")
    with mock.patch.dict(pixel_bytes._agrees, clear=True):
        with mock.patch.object(pixel_bytes, "_twin", wraps=pixel_bytes._twin) as tried:
            assert not pixel_bytes._has_twin(transformers.ViTImageProcessor())
            assert all(pixel_bytes._has_twin(transformers.Gemma3ImageProcessor()) for _ in range(2))
        assert tried.call_count == 1


@needs_gemmas
def test_gemma_gets_planes_and_no_twin_where_the_host_normalises():
    paths = [PixelPath("gemma3", checkpoint("gemma3"), mm_device_do_normalize=each) for each in (True, False)]
    processor = paths[0].processor.info.get_hf_processor()
    twinned, plain = (module("pixel_bytes").with_pixel_bytes(processor, path.config) for path in paths)
    assert plain is processor is not twinned
    assert paths[0].items("image", [Image(64, 96).render()])[0]["pixel_values"].data.is_contiguous()


@needs_qwens
def test_a_picture_that_needs_no_resizing_goes_as_one_block_of_bytes():
    paths = (PixelPath("qwen3-vl", checkpoint("qwen3-vl"), subclassed=each) for each in (False, True))
    new, old = (path.items("image", [Image(64, 96).render()], {"do_resize": False}) for path in paths)
    frames = new[0]["pixel_values"].data
    assert (frames.dim(), frames.is_contiguous()) == (4, True)
    assert bits(batched("image", new)) == bits(batched("image", old))


@needs_qwens
def test_frames_batch_with_no_other_kind_of_field_and_may_be_absent():
    (item,) = PixelPath("qwen3-vl", checkpoint("qwen3-vl")).items("image", [Image(64, 96).render()])
    other = type(item)(item)
    other["pixel_values"] = replace(item["pixel_values"], field=module("inputs").MultiModalBatchedField())
    assert len(batched("image", [item, other])) == 2
    absent = replace(item["pixel_values"], data=None)
    assert module("pixel_field").as_patches(absent) is absent


@needs_qwens
def test_qwens_odd_settings_and_frames_are_left_to_transformers(device):
    frames = torch.zeros(2, 3, 28, 28, dtype=torch.uint8)
    usual = {"patch_size": 14, "merge_size": 2, "temporal_patch_size": 2, "return_tensors": "pt"}
    usual |= dict.fromkeys(("do_resize", "do_rescale", "do_normalize"), False)
    odd_frames = ([], [frames.cuda()], [frames.float()], [frames[:, :1]])
    odd_settings = (
        *({name: True} for name in ("do_rescale", "do_normalize")),
        *({"patch_size": size} for size in (14.0, 2, 16)),
        {"temporal_patch_size": 0},
        {"return_tensors": "np"},
    )
    videos = twin("_QwenVideos")
    for items, changes in (*((each, {}) for each in odd_frames), *(([frames], each) for each in odd_settings)):
        assert videos._frames_only(items, usual | changes) is videos.original._preprocess.return_value


@needs_qwens
def test_only_plain_arrays_of_frames_keep_their_channels_last():
    videos, array = twin("_QwenVideos"), np.zeros((2, 8, 8, 3), np.uint8)
    assert videos._prepare_input_videos([array])[0].stride(1) == 1
    for odd in ([array[0]], array.astype(float), array[..., :1], array[:, :4]):
        videos._prepare_input_videos([odd])
    videos._prepare_input_videos([array], device="cuda")
    videos._prepare_input_videos([array], input_data_format="channels_first")
    assert videos.original._prepare_input_videos.call_count == 6


@needs_qwens
@pytest.mark.parametrize("model", ["qwen3-vl", "qwen2.5-vl"])
def test_a_subclass_of_qwens_processor_gets_patches(model):
    paths = (PixelPath(model, checkpoint(model), subclassed=each) for each in (False, True))
    assert [path.items("image", [Image(64, 96).render()])[0]["pixel_values"].data.dim() for path in paths] == [4, 2]


@needs_qwens
def test_frames_are_joined_as_frames_only_with_their_like():
    pixel_field, frames = module("pixel_field"), torch.arange(96, dtype=torch.uint8).view(2, 4, 4, 3)
    one, other = (
        pixel_field.PixelBytes(
            pixel_field.MultiModalPixelField(patch_size=2, merge_size=merge, temporal_patch_size=2), [frames]
        )
        for merge in (1, 2)
    )
    assert pixel_field.cat_pixels([one, one]).field == one.field
    patches = other.patches()
    for parts in ([one, other], [one, patches], [one.patches(), patches]):
        assert torch.equal(pixel_field.cat_pixels(parts), torch.cat([one.patches(), patches]))
