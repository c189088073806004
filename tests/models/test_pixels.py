"""The tower gets what the official wheel gives it, bit for bit, whatever the picture, the video and the settings."""

import hashlib
import random
from unittest import mock

import PIL.ImageOps
import pytest
from vllm.multimodal.inputs import MultiModalKwargsItems

import synccount
from modelcheck.checkpoints import checkpoint
from modelcheck.family import chosen_families, family
from modelcheck.media import Image
from modelcheck.official import on_stock
from modelcheck.pixel_cases import PICTURES, VALUES, VIDEOS, overwrite, picture, video, with_settings
from modelcheck.pixels import PixelPath, batched, bits, over_the_wire

RELEASES = "!=0.33.*,!=0.34.*"  # Wherever an engine runs and the series has its pixel patches.
ROUNDS = 24
QWEN = (
    {"min_pixels": 1024, "max_pixels": 8192},
    {"size": {"shortest_edge": 16384, "longest_edge": 32768}},
    {"temporal_patch_size": 1},
    {"temporal_patch_size": 3},
    {"merge_size": 1},
)
GEMMA3 = (
    {"size": {"height": 40, "width": 72}},
    {"do_pan_and_scan": True, "pan_and_scan_min_crop_size": 16},
    {"do_pan_and_scan": True, "pan_and_scan_min_crop_size": 32, "pan_and_scan_max_num_crops": 2},
)
OWN_SETTINGS = {"gemma3": GEMMA3, "gemma4": ({"max_soft_tokens": 140},), "qwen2.5-vl": QWEN, "qwen3-vl": QWEN}
MODELS = [each.name for each in chosen_families() if each.name in OWN_SETTINGS]
CASES = [
    (model, modality, dtype)
    for model in MODELS
    for modality in ("image", "video")[: 2 if family(model).video_mark else 1]
    for dtype in ("float32", "bfloat16", "float16")
    if (model, dtype) != ("gemma3", "float16")  # vLLM refuses that.
]


def media_for(seed, modality, path):
    rng = random.Random(seed)
    if modality == "image":
        return [picture(rng, rng.choice(PICTURES)) for _ in range(rng.choice((1, 1, 2, 3)))]
    videos = [video(rng, rng.choice(VIDEOS)) for _ in range(rng.choice((1, 1, 2)))]
    return videos if path.processor.data_parser.video_needs_metadata else [frames for frames, _ in videos]


def outcome(path, seed, modality, settings, is_stock):
    """The error's name, or else the prompt and a digest of the tower's input."""
    try:
        processed = path.process(modality, media := media_for(seed, modality, path), settings)
    except Exception as error:
        return type(error).__name__
    for each in () if is_stock else media:
        overwrite(each[0] if isinstance(each, tuple) else each)
    rows = bits(batched(modality, [over_the_wire(item)[0] for item in processed["mm_kwargs"][modality]]))
    digest = hashlib.sha256(b"".join(repr(about).encode() + data for *about, data in rows))
    return list(processed["prompt_token_ids"]), digest.hexdigest()


def outcomes(model, modality, dtype, folders, rounds, is_stock=False):
    rng, choices = random.Random(f"{model} {modality} {dtype}"), (*VALUES, *OWN_SETTINGS[model] * 2)
    paths, found = [PixelPath(model, folder, dtype=dtype) for folder in folders], {}
    for _ in range(rounds):
        seed, settings, path = rng.getrandbits(32), dict(rng.choice(choices)), rng.choice(paths)
        settings = rng.choice(({}, settings, settings, {f"{modality}s_kwargs": settings}))
        found[f"{seed} {settings}"] = outcome(path, seed, modality, settings, is_stock)
    return found


@pytest.mark.parametrize(("model", "modality", "dtype"), CASES)
def test_the_tower_gets_stocks_bits(model, modality, dtype, tmp_path):
    folders = [checkpoint(model), with_settings(checkpoint(model), tmp_path / "own", {**VALUES[1], "resample": 2})]
    case = (model, modality, dtype, folders, ROUNDS)
    stocks = on_stock(outcomes, *case, True)
    assert outcomes(*case) == stocks
    assert sum(not isinstance(each, str) for each in stocks.values()) > ROUNDS / 3


def plain_bits(model, folder):
    return bits(batched("image", PixelPath(model, folder).items("image", [Image(64, 96).render()])))


@pytest.mark.parametrize("model", MODELS)
def test_a_fault_in_this_builds_processor_does_not_reach_stocks(model):
    case = (model, checkpoint(model))
    context = type(PixelPath(*case).processor.info.ctx)
    call = context.call_hf_processor

    def inverting(self, processor, data, *args, **kwargs):
        return call(self, processor, {**data, "images": [*map(PIL.ImageOps.invert, data["images"])]}, *args, **kwargs)

    right = plain_bits(*case)
    with mock.patch.object(context, "call_hf_processor", inverting):
        assert on_stock(plain_bits, *case) == right != plain_bits(*case)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_a_batch_may_mix_the_two_paths(model, target):
    """Other platforms' runners batch on the host, or on a device that is not "cuda"."""
    images = [Image(64 + 32 * number, 96, number).render() for number in range(4)]
    new, old = (PixelPath(model, checkpoint(model), subclassed=each).items("image", images) for each in (False, True))
    for order in ((new, old, new, new), (old, new, old, old)):
        mixed = [items[number] for number, items in enumerate(order)]
        with synccount.count_syncs() as log:
            found = batched("image", mixed, target)
        assert log.count == 0
        expected = batched("image", old, target)
        # With tower LoRA, a batch that is split where stock's is not would give its items the wrong adapters.
        assert [each.shape for each in found] == [each.shape for each in expected]
        assert bits(found) == bits(expected)
        merged = [MultiModalKwargsItems({"image": items}).get_data()["pixel_values"] for items in (mixed, old)]
        assert bits([merged[0]]) == bits([merged[1]])


@pytest.mark.parametrize("model", [name for name in MODELS if "qwen" in name])
def test_an_error_names_the_models_processor(model):
    with pytest.raises(ValueError, match=r"Failed to apply Qwen\w+Processor"):
        PixelPath(model, checkpoint(model)).items("image", [Image(2000, 4).render()])
