"""What each shortcut refuses. Most fall back when they fail, so results alone would not show a missing refusal."""

import importlib
from contextlib import closing
from unittest import mock

import numpy as np
import PIL.Image
import pytest
import torch
import transformers

from modelcheck.chats import new_front_end, switched_off

RELEASES = ">=0.36.dev0"
needs_fast_pixels = pytest.mark.needs_patch("fast-pixels")
needs_the_cache = pytest.mark.needs_patch("cache-before-decoding")
needs_frames = pytest.mark.needs_patch("frames-to-the-gpu")


def module(name):
    return importlib.import_module(f"vllm.multimodal.{name}")


@pytest.fixture
def fast_pixels():
    return module("processing.fast_pixels")


def interleaved(side=28, channels=3):
    noise = torch.randint(256, (1, side, side, channels), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    return noise.movedim(-1, -3)[:, :3]


@needs_fast_pixels
def test_only_plain_rgb_frames_go_as_arrays(fast_pixels):
    cls, takes, video = transformers.Gemma4ImageProcessor, fast_pixels.takes_arrays, np.zeros((2, 8, 8, 3), np.uint8)
    assert takes(usual := cls(), video, {})
    odd = (video[0], video[:, :, ::2], video[:0], video[..., :1].copy(), video[:, :3].copy(), video.astype(float))
    assert [takes(usual, each, {}) for each in odd] == [False] * 6
    assert not takes(usual, video, {"device": "cuda"})
    assert not takes(cls(input_data_format="channels_first"), video, {})
    assert not takes(type(cls.__name__, (cls,), {})(), video, {})
    with switched_off():
        assert not takes(usual, video, {})


def see_through():
    image = PIL.Image.new("RGB", (8, 8))
    image.info["transparency"] = (0, 0, 0)
    return image


PLANES = {"input_data_format": "channels_first"}
REFUSED = {
    "a see-through colour": lambda: ("process_image", [see_through()], {}),
    "an empty picture": lambda: ("process_image", [PIL.Image.new("RGB", (0, 8))], {}),
    "settings by position": lambda: ("process_image", [PIL.Image.new("RGB", (8, 8)), True], {}),
    "a picture as planes": lambda: ("process_image", [np.zeros((8, 8, 3), np.uint8)], PLANES),
    "a video as planes": lambda: ("_prepare_input_videos", [[np.zeros((2, 8, 8, 3), np.uint8)]], PLANES),
    "normalising on the GPU": lambda: ("rescale_and_normalize", [interleaved().cuda()], {}),
    "normalising nothing": lambda: ("rescale_and_normalize", [interleaved()[:0]], {}),
    "patches on the GPU": lambda: ("patchify", [interleaved().cuda(), 14, 2, 2], {}),
    "patches of nothing": lambda: ("patchify", [interleaved()[:0], 14, 2, 2], {}),
    "patches of two channels": lambda: ("patchify", [interleaved()[:, :2], 14, 2, 2], {}),
    "patches of planes": lambda: ("patchify", [interleaved().contiguous(), 14, 2, 2], {}),
    "patches of doubles": lambda: ("patchify", [interleaved().double(), 14, 2, 2], {}),
    "patches without depth": lambda: ("patchify", [interleaved(), 14, 2, 0], {}),
}


@needs_fast_pixels
@pytest.mark.parametrize("case", REFUSED)
def test_unusual_pixels_are_left_to_transformers(fast_pixels, device, case):
    method, args, kwargs = REFUSED[case]()
    fast = fast_pixels.with_fast_pixels(transformers.Qwen2VLImageProcessor(), torch.float32)
    fast._original = mock.Mock()
    assert getattr(fast, method)(*args, **kwargs) is getattr(fast._original, method).return_value


@needs_fast_pixels
def test_any_layout_is_looked_up_and_made_into_planes():
    ops, table = module("pixel_ops"), torch.arange(768.0).view(3, 256)
    layouts = (interleaved(), interleaved(channels=4), interleaved().contiguous(), interleaved().contiguous()[..., ::3])
    assert [ops.is_channels_last(each) for each in layouts] == [True, False, False, False]
    assert ops.to_planes(layouts[2]) is layouts[2]
    for pixels in layouts:
        expected = pixels + torch.tensor([0.0, 256, 512])[:, None, None]
        found = [ops.look_up(pixels, table, planes) for planes in (True, False)]
        assert all(torch.equal(each, expected) for each in found)
        assert [each.is_contiguous() for each in found] == [True, pixels is not layouts[0]]


@needs_fast_pixels
def test_which_processors_are_made_fast(fast_pixels):
    usual = type("Remote", (), {"__call__": transformers.ProcessorMixin.__call__})()
    own = type("Remote", (), {"__call__": lambda _: None})()
    usual.image_processor = own.image_processor = transformers.Gemma3ImageProcessor()
    assert [fast_pixels.with_fast_pixels(each, None) is each for each in (usual, own)] == [False, True]
    with mock.patch.object(fast_pixels, "_agrees", side_effect=AssertionError):
        assert fast_pixels.with_fast_pixels(unlisted := transformers.ViTImageProcessor(), None) is unlisted
    with pytest.raises(ValueError, match="refused"):
        fast_pixels.call_with_fast_pixels(own, torch.float32, call := mock.Mock(side_effect=ValueError("refused")))
    call.assert_called_once()


@needs_frames
def test_a_second_size_of_patch_gives_patches(fast_pixels):
    fast, frames = fast_pixels.with_fast_pixels(transformers.Qwen2VLImageProcessor(), None), module("frames")
    with frames.wanting_frames(True), frames.keeping_frames() as keeper:
        made = [fast.patchify(interleaved(), size, 2, 2)[0].dtype for size in (14, 7)]
    assert (made, keeper.is_mixed) == ([torch.int8, torch.uint8], True)


@needs_the_cache
def test_videos_and_work_on_the_gpu_keep_their_turn(fast_pixels, device):
    classes = (transformers.Gemma3ImageProcessor, transformers.Qwen2VLVideoProcessor)
    pictures, videos = (fast_pixels.with_fast_pixels(cls(), None) for cls in classes)
    with mock.patch.object(fast_pixels, "out_of_turn") as leaves:
        for cls, processor, target in ((classes[0], pictures, "cuda"), (classes[1], videos, None)):
            with mock.patch.object(cls, "preprocess", return_value={}):
                processor.preprocess([], device=target)
        assert not leaves.called
        pictures.preprocess([PIL.Image.new("RGB", (8, 8))], do_resize=False)
        assert leaves.called


@pytest.mark.needs_patch("unexpanded-dummy-text")
def test_a_call_of_its_own_or_one_without_text_keeps_its_outputs():
    dummy_text = module("processing.dummy_text")
    processor = type("Remote", (), {"__call__": lambda _, **__: {"attention_mask": 1}})()
    with dummy_text.token_ids_unused(True):
        assert dummy_text.call_without_expanding(processor, {"text": "a"}, {})
        with mock.patch.object(dummy_text, "_only_tokenizes", return_value=True):
            assert dummy_text.call_without_expanding(processor, {"audio": []}, {})
            assert not dummy_text.call_without_expanding(processor, {"text": "a"}, {})


@needs_frames
@needs_the_cache
def test_where_frames_are_not_sent_and_decoding_is_not_put_off():
    pipelines = importlib.import_module("vllm.renderers.media_pipeline")

    def with_one(owner, name, value):
        with mock.patch.object(owner, name, value, create=True):
            pipeline = pipelines.MediaPipeline(renderer)
        return pipeline._sends_frames, pipeline.defers_decoding

    with closing(new_front_end("qwen3-vl")) as front_end:
        renderer, config = front_end.renderer, front_end.renderer.config
        assert with_one(renderer, "unrelated", None) == (True, True)
        assert with_one(pipelines, "_SEND_FRAMES", ()) == (False, True)
        assert with_one(pipelines, "current_platform", mock.Mock(device_type="xpu")) == (False, True)
        assert with_one(config, "ec_transfer_config", object()) == (False, True)
        assert with_one(config.parallel_config, "enable_shm_tensor_arena", True) == (False, True)
        assert with_one(renderer, "_passes_media_through", False) == (True, False)
        assert with_one(config.model_config.hf_config, "use_unified_vision_chunk", True) == (True, False)
        renderer.__class__ = type("Plugin", (type(renderer),), {"__module__": "plugin"})
        assert with_one(renderer, "unrelated", None) == (True, False)


@pytest.mark.needs_patch("qwen-vl-exact-pruned-positions")
def test_models_without_media_or_without_mrope_keep_their_identifiers():
    rename = module("video_prune.integers").with_layout_in_identifiers
    for lacking in ({"multimodal_config": None}, {"uses_mrope": False}):
        assert rename(features := [], mock.Mock(dtype=torch.bfloat16, **lacking)) is features


@pytest.mark.needs_patch("gemma4-patch-counts-from-host")
def test_gemma4s_encoder_gets_no_mask_without_padding():
    """With one, SDPA cannot use its fastest kernel."""
    encode = importlib.import_module("vllm.model_executor.models.gemma4_mm")._encode_patches
    encoder = mock.Mock(**{"config._attn_implementation": "sdpa"})
    for counts in ([2, 2], [2, 1]):
        encode(encoder, None, None, torch.arange(2) >= torch.tensor(counts)[:, None], counts)
    assert [call.kwargs["attention_mask"] is None for call in encoder.call_args_list] == [True, False]


@needs_the_cache
def test_without_a_cache_the_engines_report_of_a_miss_is_ignored():
    with closing(new_front_end("qwen3-vl", mm_processor_cache_gb=0)) as front_end:
        front_end.renderer._pending_mm_cache_invalidations = {"lost"}
        front_end.renderer._media_pipeline.drain_invalidations()
        assert front_end.renderer._pending_mm_cache_invalidations == {"lost"}
