"""Media that the processor cache holds is not decoded. Hashes, limits and errors stay the official wheel's."""

import asyncio
import contextvars
import functools
import gc
import http.server
import threading
import time
import weakref
from contextlib import closing, contextmanager
from unittest import mock

import PIL.Image
import pybase64
import pytest
import torch
from vllm.exceptions import VLLMValidationError
from vllm.multimodal.media import MediaConnector
from vllm.utils.serial_utils import tensor2base64

from modelcheck.chats import (
    as_received,
    counting_decodes,
    folder_of,
    new_front_end,
    outcome,
    sent,
    small_file,
    switched_off,
    with_variables,
)
from modelcheck.encoded import picture_file, remuxed, scene
from modelcheck.front_ends import data_url, part, question
from modelcheck.official import on_stock

RELEASES = ">=0.36.dev0"
MODELS = {"image": "qwen3-vl", "video": "qwen3-vl", "audio": "qwen2-audio"}
CACHES = {
    "lru": {},
    "shm": {"mm_processor_cache_type": "shm", "mm_processor_cache_gb": 0.25},
    "several API servers": {"_api_process_count": 2},
}


needs_the_patch = pytest.mark.needs_patch("cache-before-decoding")


@contextmanager
def serving(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def ask(front_end, parts, is_async=True):
    if is_async:
        return front_end.request(question(parts))
    return front_end.admit(front_end.renderer.render_chat([question(parts)], **front_end.chat_arguments())[1][0])


@pytest.mark.proof
@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("modality", MODELS)
def test_what_is_cached_is_not_decoded(modality, cache, tmp_path):
    (tmp_path / "file").write_bytes(file := small_file(modality))
    front_end = new_front_end(MODELS[modality], allowed_local_media_path=str(tmp_path), **CACHES[cache])
    with closing(front_end), serving(tmp_path) as address, counting_decodes(front_end) as decodes:
        first = as_received(ask(front_end, [sent(modality, file)]))
        for each in (
            sent(modality, file),
            part(modality, f"file://{tmp_path}/file"),
            part(modality, f"{address}/file"),
        ):
            for is_async in (True, False):
                again = as_received(ask(front_end, [each], is_async))
                assert again | {"items": None} == first | {"items": None}
                assert again["items"] == ([None] if cache == "lru" else first["items"])
    assert len(decodes) == 1


def test_the_switch_decodes_it_again():
    with switched_off(), closing(new_front_end("qwen3-vl")) as front_end, counting_decodes(front_end) as decodes:
        for _ in range(2):
            ask(front_end, [sent("image", small_file("image"))])
    assert len(decodes) == 2


@needs_the_patch
@pytest.mark.parametrize("is_plugin", [False, True])
def test_only_a_plugins_processor_is_called_when_nothing_is_missing(is_plugin):
    with closing(new_front_end("qwen3-vl")) as front_end:
        processor = front_end.renderer.mm_processor
        if is_plugin:
            processor.__class__ = type("Plugin", (type(processor),), {"__module__": "plugin"})
        ask(front_end, [image()])
        with mock.patch.object(processor, "_process_mm_items", wraps=processor._process_mm_items) as process:
            ask(front_end, [image()])
    assert process.called == is_plugin


@needs_the_patch
def test_a_prompt_that_skips_the_cache_leaves_nothing_in_that_of_its_request():
    with closing(new_front_end("qwen3-vl")) as front_end:
        real = front_end.renderer._media_pipeline.process

        def skipping(*args, **options):
            return real(*args, **options | {"skip_mm_cache": True})

        with mock.patch.object(front_end.renderer._media_pipeline, "process", skipping):
            first = as_received(ask(front_end, [image()], is_async=False))
        assert all(first["items"])
        assert as_received(ask(front_end, [image()])) == first


def outcomes(model, folder, options, variables, requests):
    """Each request twice, since the second finds what the first has left."""
    with with_variables(**variables), closing(new_front_end(model, folder, **options)) as front_end:
        return [outcome(front_end, question(parts), **extras) for parts, extras in requests for _ in range(2)]


def same_as_stock(model, requests, options=(), variables=()):
    case = (model, folder_of(model), dict(options), dict(variables), requests)
    found = outcomes(*case)
    assert found == on_stock(outcomes, *case)
    return found[1::2]


def image(seed=0, **fields):
    return sent("image", small_file("image", seed), **fields)


def large(seed=0, **fields):
    return sent("image", picture_file(scene(840, 600, seed), "JPEG"), **fields)


def only(uuid):
    return {"type": "image_url", "image_url": None, "uuid": uuid}


def test_a_broken_file_gets_stocks_refusal(tmp_path):
    (tmp_path / "broken.wav").write_bytes(b"RIFF")
    broken = [
        *([sent(modality, small_file(modality)[:30])] for modality in MODELS),
        [image(), sent("image", small_file("image")[:-900]), sent("image", b"no picture")],
        [part("image", "data:image/png;base64,***")],
        [part("video", "data:video/jpeg;base64,***")],
        *([part(modality, f"file://{tmp_path}/{name}")] for modality in MODELS for name in ("broken.wav", "absent")),
        [part("audio", f"file://{tmp_path}/folder")],
        [sent("image", picture_file(PIL.Image.new("RGB", (20000, 30))))],
    ]
    (tmp_path / "folder").mkdir()
    found = same_as_stock(
        "qwen2.5-omni", [(parts, {}) for parts in broken], {"allowed_local_media_path": str(tmp_path)}
    )
    assert all(isinstance(each, str) for each in found)


@pytest.mark.parametrize(("modality", "budget"), [("image", 100_000), ("video", 120_000), ("audio", 130_000)])
def test_what_is_cached_still_counts_toward_its_requests_budget(modality, budget):
    item = sent(modality, small_file(modality))
    requests = [([item], {}), ([item, item], {}), ([item], {"media_io_kwargs": {modality: {"max_filesize_mb": 0.001}}})]
    one, two, _ = same_as_stock(MODELS[modality], requests, (), {"VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES": str(budget)})
    assert one["items"] == [None]
    assert "VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES" in two


def test_other_settings_are_another_item():
    see_through = scene(96, 96).convert("RGBA")
    see_through.putalpha(99)
    frames = ",".join(pybase64.b64encode_as_string(picture_file(scene(96, 72, seed), "JPEG")) for seed in range(4))
    items = [
        sent("image", picture_file(see_through)),
        sent("video", small_file("video")),
        part("video", data_url("video/jpeg", b"") + frames),
    ]
    settings = [
        {},
        {"media_io_kwargs": {"image": {"rgba_background_color": [0, 0, 0]}}},
        {"media_io_kwargs": {"video": {"fps": 4}}},
        {"mm_processor_kwargs": {"size": {"shortest_edge": 1024, "longest_edge": 4096}}},
    ]
    found = same_as_stock("qwen3-vl", [([item], each) for item in items for each in settings])
    assert len({each["hashes"][0] for each in found}) == 11  # A picture ignores a video's settings.


@pytest.mark.parametrize("options", [{}, {"mm_processor_cache_gb": 0}, {"mm_processor_cache_gb": 1e-6}], ids=str)
def test_identifiers_duplicates_and_embeddings_are_as_on_stock(options):
    fields = {"image_embeds": torch.ones(4, 192), "image_grid_thw": torch.tensor([1, 4, 4])}
    embedded = {"type": "image_embeds", "image_embeds": {key: tensor2base64(each) for key, each in fields.items()}}
    video = sent("video", small_file("video"))
    requests = [
        [image(0, uuid="a"), large(0, uuid="b")],
        [image(0), large(0)],
        [image(0, uuid="c"), large(0, uuid="d")],
        [image(1, uuid="a"), large(1, uuid="b")],
        [image(2), image(2), large(2), large(2)],
        [video],
        [video, embedded],  # Then nothing comes from the cache.
        *([[only("a"), image(3)], [only("never sent")]] if not options else []),
    ]
    found = same_as_stock("qwen3-vl", [(parts, {}) for parts in requests], options | {"enable_mm_embeds": True})
    assert all(found[6]["items"])
    assert not any(isinstance(each, str) for each in found[:8])


@pytest.mark.parametrize("cache", ["lru", "shm"])
@pytest.mark.parametrize("step", ["_apply_chat_media_io_kwargs", "_process_multimodal"])
@pytest.mark.parametrize("is_async", [True, False])
@needs_the_patch
def test_an_entry_that_is_lost_after_its_look_up_is_decoded_after_all(cache, step, is_async):
    with closing(new_front_end("qwen3-vl", **CACHES[cache])) as front_end:
        renderer, parts = front_end.renderer, [image(), sent("video", small_file("video"))]
        first, original, once = as_received(ask(front_end, parts, is_async)), getattr(renderer, step), [None]
        renderer._media_pipeline.shared_cache(False).pending.clear()  # A worker may not have let go of them yet.

        def evicting(*args, **kwargs):
            result = original(*args, **kwargs)
            if once:
                once.pop()
                renderer.mm_processor_cache.clear_cache()
            return result

        with mock.patch.object(renderer, step, evicting), counting_decodes(front_end) as decodes:
            again = as_received(ask(front_end, parts, is_async))
    assert sorted(decodes) == ["ImageMediaIO", "VideoMediaIO"]
    assert again == first or cache == "shm"  # Whose items are addresses.
    assert all(again["items"])


def test_a_model_that_bypasses_the_cache_gets_its_pictures():
    """H2OVL does so for more than one picture."""
    *_, both = same_as_stock("h2ovl", [([image(0)], {}), ([image(1)], {}), ([image(0), image(1)], {})])
    assert all(both["items"])


def test_an_identifier_outlasts_a_request_that_fails():
    with closing(new_front_end("qwen3-vl")) as front_end:
        ask(front_end, [image(uuid="a")])
        arguments = front_end.chat_arguments()
        arguments["tok_params"] = arguments["tok_params"].with_kwargs(truncate_prompt_tokens=5)
        with pytest.raises(VLLMValidationError, match="truncate_prompt_tokens"):
            asyncio.run(front_end.renderer.render_chat_async([question([only("a")], "?")], **arguments))
        assert as_received(ask(front_end, [only("a")]))["items"] == [None]


def test_an_identifier_goes_to_the_first_prompt_that_names_it():
    with closing(new_front_end("qwen3-vl")) as front_end:
        chats = [question([each]) for each in (large(uuid="a"), only("a"), image(uuid="a"))]
        _, prompts = asyncio.run(front_end.renderer.render_chat_async(chats, **front_end.chat_arguments()))
        assert len({len(each["prompt_token_ids"]) for each in prompts}) == 1
        assert prompts[0]["mm_kwargs"]["image"][0]


def test_a_connection_that_stays_open_keeps_nothing_of_its_request():
    """A connection keeps the context in which it was opened."""
    contexts, fetch = [], MediaConnector.fetch_image_async

    async def opening(*args):
        contexts.append(contextvars.copy_context())
        return await fetch(*args)

    with (
        closing(new_front_end("qwen3-vl")) as front_end,
        mock.patch.object(MediaConnector, "fetch_image_async", opening),
    ):
        grid = weakref.ref(ask(front_end, [image(uuid="a")]).mm_features[0].data["image_grid_thw"].data)
        front_end.forget()
        assert "Cache miss" in outcome(front_end, question([only("a")]))
        gc.collect()
        assert contexts
        assert grid() is None


def test_sound_that_is_taken_from_a_video_is_stocks():
    video = sent("video", remuxed(small_file("video"), sound=True))
    (found,) = same_as_stock("qwen2.5-omni", [([video], {"mm_processor_kwargs": {"use_audio_in_video": True}})])
    assert {modality for modality, *_ in found["hashes"]} == {"audio", "video"}


def test_no_decoded_media_outlives_its_request():
    def alive():
        return [each for each in gc.get_objects() if type(each) is PIL.Image.Image and each.width in (156, 840)]

    with closing(new_front_end("qwen3-vl")) as front_end:
        parts = [image(), large(), large(1)]
        ask(front_end, [image(1)])
        gc.collect()
        gc.disable()  # Servers collect seldom, so a cycle would keep them, too.
        try:
            ask(front_end, parts)
            ask(front_end, [])
            deadline = time.monotonic() + 20
            while alive() and time.monotonic() < deadline:  # A worker lets go of its job only after it has answered.
                time.sleep(0.01)
            assert alive() == []
        finally:
            gc.enable()


@needs_the_patch
def test_a_result_that_was_made_of_neither_the_cache_nor_the_media_is_dropped():
    with closing(new_front_end("qwen3-vl")) as front_end, counting_decodes(front_end) as decodes:
        first = as_received(ask(front_end, [image()]))
        real = front_end.renderer._process_multimodal

        def heedless(prompt, media, **options):
            hashes = {"image": [mm_hash for *_, mm_hash in first["hashes"]]}
            return {"mm_hashes": hashes} if media["image"][0] is None else real(prompt, media, **options)

        with mock.patch.object(front_end.renderer, "_process_multimodal", heedless):
            assert as_received(ask(front_end, [image()])) == first | {"items": [None]}
    assert len(decodes) == 2


@needs_the_patch
def test_clearing_a_requests_view_leaves_the_cache_whole():
    from vllm.multimodal.cache.staged import StagedCache

    shared = mock.Mock()
    view = StagedCache(shared, {"hash": mock.Mock()})
    view.clear_cache()
    assert (view.entries, shared.mock_calls) == ({}, [])
    assert view.make_stats(delta=True) is shared.cache.make_stats.return_value
    shared.cache.make_stats.assert_called_once_with(delta=True)
