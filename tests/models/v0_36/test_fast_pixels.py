"""The shortcuts in transformers' image and video processors: where they are taken, and that they change no bit."""

import copy
import random
from contextlib import closing
from unittest import mock

import PIL.Image
import pytest
import torch
import torch.nn.functional as F
import transformers
from torch.utils._pytree import tree_leaves
from transformers.image_processing_backends import TorchvisionBackend

from modelcheck.chats import digest, folder_of, new_front_end, outcome, sent, small_file, switched_off
from modelcheck.checkpoints import checkpoint
from modelcheck.front_ends import question
from modelcheck.media import Image
from modelcheck.official import on_stock
from modelcheck.pixel_cases import PICTURES, VALUES, VIDEOS, overwrite, picture, video, with_settings
from modelcheck.pixels import PixelPath

try:
    from vllm.multimodal.processing import fast_pixels
except ImportError:
    fast_pixels = None

RELEASES = ">=0.36.dev0"
needs_the_patch = pytest.mark.needs_patch("fast-pixels")


def resizes_channels_last(path, settings=None):
    images = [Image(200, 120).render()]
    path.items("image", images, settings)
    with mock.patch("torchvision.transforms.v2.functional._geometry.interpolate", wraps=F.interpolate) as resize:
        path.items("image", images, settings)
    return resize.call_args_list[0].args[0].stride(1) == 1


@pytest.mark.proof
@pytest.mark.parametrize("model", ["gemma3", "gemma4", "qwen3-vl", "glm-ocr", "idefics3"])
def test_pictures_are_resized_with_their_channels_last(model):
    assert resizes_channels_last(PixelPath(model, checkpoint(model)))


@needs_the_patch
def test_no_first_settings_and_no_name_of_the_cpu_switch_it_off(tmp_path):
    crops = {"do_pan_and_scan": True, "pan_and_scan_min_crop_size": 16, "pan_and_scan_max_num_crops": 4}
    folder = with_settings(checkpoint("gemma3"), tmp_path / "own", crops | {"pan_and_scan_min_ratio_to_activate": 1.2})
    fast_pixels._agrees.cache_clear()
    assert resizes_channels_last(PixelPath("gemma3", folder), crops)
    assert resizes_channels_last(PixelPath("gemma3", folder, mm_processor_kwargs={"device": "cpu"}))
    assert resizes_channels_last(PixelPath("gemma3", folder), {"device": torch.device("cpu")})


def test_the_switch_a_subclass_and_transformers_itself_keep_stocks_path(monkeypatch):
    path = PixelPath("gemma4", checkpoint("gemma4"))
    path.items("image", [Image().render()])
    images = path.processor.info.get_hf_processor().image_processor
    assert type(images).process_image is TorchvisionBackend.process_image
    assert images.process_image(Image().render()).is_contiguous()
    with monkeypatch.context() as patch:
        patch.setattr(images, "__class__", type(type(images).__name__, (type(images),), {}))
        assert not resizes_channels_last(path)
    with switched_off():
        assert not resizes_channels_last(path)


@needs_the_patch
def test_a_class_that_disagrees_keeps_stocks_path():
    fast_pixels._agrees.cache_clear()
    try:
        with mock.patch.object(fast_pixels, "look_up", side_effect=lambda pixels, *_: pixels.float()):
            assert not resizes_channels_last(PixelPath("gemma3", checkpoint("gemma3")))
    finally:
        fast_pixels._agrees.cache_clear()


def on_the_host(model, folder, options, files):
    front_end = new_front_end(model, folder, **options)
    with closing(front_end):
        return [outcome(front_end, question([each])) for each in files]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        *((model, {"mm_device_do_normalize": False}) for model in ("llava", "llava-next-video", "qwen3-vl", "gemma4")),
        ("llava", {"model_impl": "transformers"}),
    ],
    ids=str,
)
def test_normalising_on_the_host_gives_stocks_bits(model, options):
    """LLaVA's processors hand the pixels to NumPy, which has no bf16."""
    modality = "video" if "video" in model else "image"
    case = (model, folder_of(model), options, [sent(modality, small_file(modality, seed)) for seed in range(2)])
    found = on_the_host(*case)
    assert found == on_stock(on_the_host, *case)
    assert "bfloat16" in str(found[0]["items"])


def outputs(processor, seed, settings, dtype):
    rng = random.Random(seed)
    if "Video" in type(processor).__name__:
        media, settings = [video(rng, rng.choice(VIDEOS))[0]], settings | {"do_sample_frames": False}
    else:
        media = [picture(rng, rng.choice(PICTURES)) for _ in range(rng.choice((1, 2)))]
    try:
        made = processor(media, return_tensors="pt", **copy.deepcopy(settings))
    except Exception as error:
        return type(error).__name__
    leaves = [
        each.to(dtype) if torch.is_tensor(each) and each.is_floating_point() else each
        for each in tree_leaves(dict(made))
    ]
    if hasattr(processor, "_original") and settings.get("do_resize", True):
        for each in media:
            overwrite(each)
    return digest(leaves)


SMALLER = {
    "ChameleonImageProcessor": {"size": {"shortest_edge": 64}, "crop_size": {"height": 64, "width": 64}},
    "GraniteDoclingImageProcessor": {"size": {"height": 64, "width": 64}},
    "Idefics3ImageProcessor": {"size": {"longest_edge": 128}, "max_image_size": {"longest_edge": 64}},
    "SmolVLMImageProcessor": {"size": {"longest_edge": 128}, "max_image_size": {"longest_edge": 64}},
    "SmolVLMVideoProcessor": {"size": {"longest_edge": 128}, "max_image_size": {"longest_edge": 64}},
}


@needs_the_patch
@pytest.mark.parametrize("name", sorted(fast_pixels.FAST_PROCESSORS) if fast_pixels else [])
def test_each_listed_class_gives_its_own_bits(name):
    rng, original, taken = random.Random(name), getattr(transformers, name)(**SMALLER.get(name, {})), 0
    for settings in (*VALUES, {}, {"input_data_format": "channels_last"}):
        seed, dtype = rng.getrandbits(32), rng.choice((torch.bfloat16, torch.float16, torch.float32))
        fast = fast_pixels.with_fast_pixels(original, dtype)
        assert fast is not original
        expected = outputs(original, seed, dict(settings), dtype)
        assert outputs(fast, seed, dict(settings), dtype) == expected, (seed, settings)
        taken += not isinstance(expected, str)
    assert taken >= 4


def gemma4_clip(folder, settings, clip):
    messages = question([sent("video", clip)])
    found = outcome(new_front_end("gemma4", folder), messages, mm_processor_kwargs=settings)
    return found.partition(" on data")[0] if isinstance(found, str) else found


@needs_the_patch
@pytest.mark.parametrize(
    ("settings", "makes_pictures"),
    [
        ({}, False),
        ({"do_convert_rgb": False}, False),
        ({"input_data_format": "channels_first"}, True),
        ({"input_data_format": "channels_last"}, True),
    ],
    ids=str,
)
def test_gemma4s_frames_become_pictures_only_where_that_matters(settings, makes_pictures):
    """Transformers takes a picture for planes whatever the settings say, but not so an array."""
    case = (folder_of("gemma4"), settings, small_file("video"))
    gemma4_clip(*case)
    with mock.patch("vllm.model_executor.models.gemma4_mm.PILImage", wraps=PIL.Image) as pillow:
        found = gemma4_clip(*case)
    assert pillow.fromarray.called == makes_pictures
    assert found == on_stock(gemma4_clip, *case)


@needs_the_patch
def test_a_plugins_gemma4_processor_still_gets_pictures():
    with closing(new_front_end("gemma4")) as front_end:
        processor = front_end.renderer.mm_processor
        processor.__class__ = type("Plugin", (type(processor),), {"__module__": "plugin"})
        with mock.patch("vllm.model_executor.models.gemma4_mm.PILImage", wraps=PIL.Image) as pillow:
            assert outcome(front_end, question([sent("video", small_file("video"))]))["items"]
    assert pillow.fromarray.called
