"""What the shortcuts leave to stock's code."""

import importlib
from unittest import mock

import numpy as np
import pytest
import torch

from modelcheck.checkpoints import checkpoint
from modelcheck.media import Image
from modelcheck.pixels import PixelPath

RELEASES = "==0.11.*"
needs_qwens = pytest.mark.needs_patch("qwen-vl-pixel-bytes")


def twin(name, **settings):
    """The mixin alone, over a processor that only takes note."""
    made = getattr(importlib.import_module("vllm.multimodal.pixel_bytes"), name)()
    vars(made).update(settings, original=mock.MagicMock())
    return made


@needs_qwens
def test_qwens_pixels_are_floats_for_a_subclass_another_transformers_and_another_device():
    def is_bytes(subclassed=False):
        path = PixelPath("qwen2.5-vl", checkpoint("qwen2.5-vl"), subclassed=subclassed)
        return path.items("image", [Image(64, 96).render()])[0]["pixel_values"].data.dtype == torch.uint8

    assert (is_bytes(), is_bytes(subclassed=True)) == (True, False)
    for name, value in (("transformers.__version__", "4.58.0"), ("current_platform", mock.Mock(device_type="tpu"))):
        with mock.patch(f"vllm.multimodal.pixel_bytes.{name}", value):
            assert not is_bytes()


@needs_qwens
def test_qwens_odd_settings_and_videos_are_left_to_transformers():
    videos, frames = twin("_QwenVideos"), torch.zeros(2, 3, 28, 28, dtype=torch.uint8)
    usual = {"patch_size": 14, "merge_size": 2, "temporal_patch_size": 2, "do_resize": False}
    for items, changes in (([], {}), ([frames], {"patch_size": 14.0}), ([frames], {"patch_size": 16})):
        assert videos._resize_only(items, usual | changes) is None
    array = np.zeros((2, 8, 8, 3), np.uint8)
    odd = [(torch.from_numpy(array), None, None), (array[..., :1], None, None), (array, "channels_first", None)]
    for video, *settings in (*odd, (array, None, "cuda"), (array, None, None)):
        videos._prepare_input_videos([video], *settings)
    assert videos.original._prepare_input_videos.call_count == 4


@pytest.mark.needs_patch("gemma3-pixel-bytes")
@pytest.mark.parametrize(
    "odd",
    [{"data_format": "channels_last"}, {"do_resize": False}, {"size": 8}, {"size": {"height": 8}}, {"resample": None}],
    ids=str,
)
def test_gemma3s_odd_settings_are_left_to_transformers(odd):
    usual = dict.fromkeys(twin("_Gemma3Images").settings, 1) | {"size": {"height": 8, "width": 8}}
    images = twin("_Gemma3Images", **usual | odd)
    assert images.preprocess([Image().render()], **odd) is images.original.preprocess.return_value


@pytest.mark.needs_patch("placeholder-indices-from-host")
@pytest.mark.needs_patch("qwen3-vl-tower-inputs-from-host")
def test_nothing_is_pinned_that_cannot_be(engine):
    tower, utils = engine("qwen3-vl").model.visual, importlib.import_module("vllm.v1.worker.utils")
    with mock.patch.object(torch.Tensor, "pin_memory", side_effect=AssertionError):
        assert tower._upload(torch.ones(2, device="cuda")).is_cuda
        with mock.patch("vllm.model_executor.models.qwen3_vl.is_pin_memory_available", return_value=False):
            assert tower._upload(torch.ones(2)).is_cuda
        with mock.patch.object(utils, "is_pin_memory_available", return_value=False):
            assert utils._embed_rows(torch.tensor([False, True]), tower.device).tolist() == [1]


@needs_qwens
def test_a_batch_for_no_device_stays_on_the_host():
    from vllm.multimodal.utils import group_mm_kwargs_by_modality

    items = PixelPath("qwen2.5-vl", checkpoint("qwen2.5-vl")).items("image", [Image(64, 96).render()])
    ((_, _, batch),) = group_mm_kwargs_by_modality(items)
    assert batch["pixel_values"].is_cpu


@needs_qwens
def test_for_a_device_other_than_a_gpu_the_host_makes_the_patches():
    items = PixelPath("qwen2.5-vl", checkpoint("qwen2.5-vl")).items("image", [Image(64, 96).render()])
    (item,), may_pin = importlib.import_module("vllm.multimodal.pixel_field").expand_pixels(items, "meta", True)
    assert (item["pixel_values"].data.is_cpu, may_pin) == (True, True)
