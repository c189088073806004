"""Qwen-VL's and GLM-4V's pixels go to the engine as frames, and reach the tower as stock's patches."""

import asyncio
import importlib
import random
from contextlib import closing

import pybase64
import pytest
import torch
from torch.overrides import TorchFunctionMode
from vllm.entrypoints.scale_out.token_in_token_out import mm_serde
from vllm.multimodal.utils import group_and_batch_mm_items
from vllm.utils.serial_utils import tensor2base64
from vllm.v1.serial_utils import MsgpackEncoder

import synccount
from modelcheck.chats import digest, folder_of, new_front_end, sent, small_file
from modelcheck.encoded import picture_file, scene
from modelcheck.front_ends import question
from modelcheck.official import on_stock
from modelcheck.pixel_cases import PICTURES, VALUES, VIDEOS, overwrite, picture, video
from modelcheck.pixels import over_the_wire

RELEASES = ">=0.36.dev0"
MODELS = ("qwen2-vl", "qwen2.5-vl", "qwen3-vl", "glm-4v")
SETTINGS = (*VALUES[7:], {"temporal_patch_size": 1}, {"temporal_patch_size": 3}, {"merge_size": 1}, {}, {}, {})


class Uploads(TorchFunctionMode):
    count = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.count += func is torch.Tensor.to and args[0].is_cpu and result.is_cuda
        return result


def items_of(front_end, parts):
    return [each.data for each in over_the_wire(front_end.request(question(parts)))[0].mm_features]


def batches(items, device="cuda"):
    return [each for _, each in group_and_batch_mm_items(items, device=torch.device(device), pin_memory=True)]


@pytest.mark.proof
@pytest.mark.parametrize("model", MODELS)
def test_a_picture_is_sent_as_one_byte_for_each_byte_of_pixels(model):
    with closing(new_front_end(model)) as front_end:
        items = items_of(front_end, [sent("image", picture_file(scene(224, 224, seed))) for seed in range(8)])
    assert "pixel_values" not in items[0]
    assert 224 * 224 * 3 < over_the_wire(items[0])[1] < 224 * 224 * 3 + 1024
    with synccount.count_syncs() as log, Uploads() as uploads:
        (batch,) = batches(items)
    assert batch["pixel_values"].is_cuda
    assert (log.count, log.pageable, uploads.count) == (0, [], 1)


def towers_inputs(model, folder, is_stock):
    """Of seeded requests with media of any form, as an offline caller passes it."""
    rng, found = random.Random(model), []
    with closing(new_front_end(model, folder)) as front_end:
        processor = front_end.renderer.mm_processor
        for _ in range(40):
            modality, count = rng.choice(("image", "video")), rng.choice((1, 2, 3))
            if modality == "image":
                media = [picture(rng, rng.choice(PICTURES)) for _ in range(count)]
            else:
                media = [video(rng, rng.choice(VIDEOS)) for _ in range(count)]
            prompt = {
                "prompt": processor.dummy_inputs.get_dummy_text({modality: count}),
                "multi_modal_data": {modality: media},
                "mm_processor_kwargs": dict(rng.choice(SETTINGS)),
            }
            try:
                (rendered,) = front_end.renderer.render_cmpl([prompt])
            except Exception as error:
                found.append(type(error).__name__)
                continue
            for each in () if is_stock else media:
                overwrite(each[0] if modality == "video" else each)
            made = batches(rendered["mm_kwargs"][modality])
            found.append([{key: digest(value) for key, value in each.items()} for each in made])
    return found


@pytest.mark.parametrize("model", MODELS)
def test_the_tower_gets_stocks_bits(model):
    found = towers_inputs(model, folder_of(model), False)
    assert found == on_stock(towers_inputs, model, folder_of(model), True)
    assert sum(not isinstance(each, str) for each in found) > 12


def rendered_for_another_server(front_end, parts):
    rendering = front_end.renderer.render_chat_async(
        [question(parts)], **front_end.chat_arguments(), skip_mm_cache=True
    )
    (items,) = asyncio.run(rendering)[1][0]["mm_kwargs"].values()
    return items


@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("modality", ["image", "video"])
def test_frames_and_patches_make_one_batch(modality, device):
    """With tower LoRA, a batch that is split where stock's is not would give its items the wrong adapters."""
    parts = [sent(modality, small_file(modality, seed)) for seed in range(2)]
    with closing(new_front_end("qwen2.5-vl")) as front_end:
        own, patches = items_of(front_end, parts), rendered_for_another_server(front_end, parts)
    assert not any("frame_bytes" in each for each in patches)
    found = [batches(items, device) for items in (patches, own, [own[0], patches[1]], [patches[0], own[1]])]
    assert [len(each) for each in found] == [1] * 4
    assert len({repr(sorted((key, digest(value)) for key, value in batch.items())) for (batch,) in found}) == 1


@pytest.mark.needs_patch("frames-to-the-gpu")
def test_embeddings_beside_them_leave_the_frames_to_the_gpu():
    frames = importlib.import_module("vllm.multimodal.frames")
    fields = {"image_embeds": torch.ones(4, 192), "image_grid_thw": torch.tensor([1, 4, 4])}
    embeddings = {"type": "image_embeds", "image_embeds": {key: tensor2base64(each) for key, each in fields.items()}}
    with closing(new_front_end("qwen3-vl", enable_mm_embeds=True)) as front_end:
        items = [*items_of(front_end, [sent("image", small_file("image"))]), *items_of(front_end, [embeddings])]
    assert [frames.FRAMES in each for each in frames.in_one_form(items)] == [True, False]


def test_other_servers_get_patches_and_may_send_no_frames():
    parts = [sent("image", picture_file(scene(840, 600), "JPEG"))]
    with closing(new_front_end("qwen3-vl")) as front_end:
        (own,), (patches,) = items_of(front_end, parts), rendered_for_another_server(front_end, parts)
    read = mm_serde.decode_mm_kwargs_item(mm_serde.encode_mm_kwargs_item(own))
    assert read.keys() == patches.keys()
    assert torch.equal(read["pixel_values"].data, patches["pixel_values"].data)
    if own.keys() != patches.keys():
        with pytest.raises(ValueError, match="not as frames"):
            mm_serde.decode_mm_kwargs_item(pybase64.b64encode(MsgpackEncoder(size_threshold=2**62).encode(own)[0]))


@pytest.mark.parametrize("options", [{"enable_shm_tensor_arena": True}, {"mm_device_do_normalize": False}], ids=str)
def test_the_arena_and_normalising_on_the_host_keep_the_patches(options):
    with closing(new_front_end("qwen3-vl", **options)) as front_end:
        assert "pixel_values" in items_of(front_end, [sent("image", small_file("image"))])[0]


@pytest.mark.needs_patch("frames-to-the-gpu")
def test_frames_are_kept_for_one_size_of_patch_only():
    keeper = importlib.import_module("vllm.multimodal.frames").FrameKeeper()
    pixels = torch.zeros(1, 224, 224, 3, dtype=torch.uint8).movedim(-1, -3)
    assert keeper.keep(pixels, (14, 2, 2)).shape == (1, 16 * 16, 3 * 14 * 14)
    assert keeper.keep(pixels, (16, 2, 2)) is None


@pytest.mark.needs_patch("frames-to-the-gpu")
def test_a_picture_is_not_padded_as_a_video_is_and_patches_stay_as_they_are():
    frames = importlib.import_module("vllm.multimodal.frames")
    pixels = torch.zeros(1, 28, 28, 3, dtype=torch.uint8).movedim(-1, -3)
    assert frames.FrameKeeper().keep(pixels, (14, 2, 3)).shape == (1, 4, 3 * 14 * 14)
    assert frames.with_patches(item := {"pixel_values": None}) is item
