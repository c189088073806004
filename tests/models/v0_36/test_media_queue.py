"""Requests do not queue behind one thread, and the caches of the front end and the engine stay in step."""

import asyncio
import gc
import itertools
import random
import threading
import time
from contextlib import closing, contextmanager
from contextvars import ContextVar
from unittest import mock

import pytest
import transformers
from vllm.exceptions import VLLMValidationError
from vllm.multimodal.cache import engine_receiver_cache_from_config
from vllm.multimodal.media import ImageMediaIO

from modelcheck.chats import counting_decodes, item_digest, new_front_end, sent, small_file
from modelcheck.encoded import picture_file, scene
from modelcheck.front_ends import question

RELEASES = ">=0.36.dev0"
PATIENCE = 20
"""Seconds. It only ends a wait that would last for ever."""


needs_the_patch = pytest.mark.needs_patch("cache-before-decoding")


def image(seed):
    return sent("image", small_file("image", seed))


def large(seed):
    return sent("image", picture_file(scene(840, 600, seed), "JPEG"))


@contextmanager
def before(owner, name, action):
    original = getattr(owner, name)

    def wrapped(*args, **kwargs):
        action(*args)
        return original(*args, **kwargs)

    with mock.patch.object(owner, name, wrapped):
        yield


@pytest.mark.proof
@pytest.mark.parametrize("held", ["processing", "decoding"])
def test_a_cached_request_does_not_wait_for_anothers_new_item(held):
    front_end, entered, released = new_front_end("qwen3-vl"), threading.Event(), threading.Event()
    front_end.request(cached := question([image(0)]))
    step = (transformers.ProcessorMixin, "_process_images") if held == "processing" else (ImageMediaIO, "load_bytes")

    async def race():
        # More than there are threads of any kind.
        new = [asyncio.create_task(front_end.request_async(question([image(seed)]))) for seed in range(1, 12)]
        await asyncio.to_thread(entered.wait, PATIENCE)
        done, _ = await asyncio.wait([hit := asyncio.create_task(front_end.request_async(cached))], timeout=5)
        released.set()
        await asyncio.gather(hit, *new)
        return bool(done)

    with closing(front_end), before(*step, lambda *_: (entered.set(), released.wait(PATIENCE))):
        assert asyncio.run(race())


@needs_the_patch
def test_a_picture_is_processed_while_the_next_is_still_decoded():
    processed, slow = threading.Event(), picture_file(scene(840, 600, 1), "JPEG")
    waits = []
    with closing(new_front_end("qwen3-vl")) as front_end:
        front_end.request(question([image(0)]))
        with (
            before(ImageMediaIO, "load_bytes", lambda _, data: data == slow and waits.append(processed.wait(PATIENCE))),
            before(transformers.ProcessorMixin, "_process_images", lambda *_: processed.set()),
        ):
            front_end.request(question([large(0), large(1)]))
    assert waits == [True]


@needs_the_patch
def test_pictures_are_resized_side_by_side_and_all_else_in_turn():
    meeting, inside, most = threading.Barrier(2), [], []

    def in_turn(*_):
        inside.append(None)
        time.sleep(0.05)
        most.append(len(inside))
        inside.pop()

    with mock.patch("os.sched_getaffinity", return_value={0, 1}):
        front_end = new_front_end("qwen3-vl")
    with closing(front_end):
        front_end.request(question([image(0)]))
        with (
            before(transformers.Qwen2VLImageProcessor, "_preprocess", lambda *_: meeting.wait(PATIENCE)),
            before(transformers.Qwen3VLProcessor, "validate_inputs", in_turn),
        ):
            front_end.request(question([large(0), large(1)]))
    assert not meeting.broken
    assert most == [1, 1]


@pytest.mark.parametrize("item", [large(0), sent("video", small_file("video"))], ids=["picture", "video"])
@needs_the_patch
def test_a_burst_of_one_new_item_is_decoded_and_processed_once(item):
    async def burst():
        return await asyncio.gather(*(front_end.request_async(question([item])) for _ in range(6)))

    calls = []
    with (
        closing(new_front_end("qwen3-vl")) as front_end,
        counting_decodes(front_end) as decodes,
        before(transformers.Qwen3VLProcessor, "validate_inputs", calls.append),
    ):
        assert any(each.mm_features[0].data for each in asyncio.run(burst()))
    assert (len(decodes), len(calls)) == (1, 1)


def test_prompts_that_are_rendered_together_can_be_sent_in_their_order():
    """The first takes longer, and both have one new picture.

    They come as tokens: stock's tokenizing, too, may let the second arrive first.
    """
    front_end = new_front_end("qwen3-vl")
    renderer, shared, mark = front_end.renderer, scene(96, 96), "<|vision_start|><|image_pad|><|vision_end|>"
    prompts = [
        {"prompt_token_ids": renderer.tokenizer.encode(mark * len(images)), "multi_modal_data": {"image": images}}
        for images in ([scene(120, 120), shared], [shared])
    ]
    info = renderer.mm_processor.info

    async def together():
        return await asyncio.gather(*(renderer.render_cmpl_async([each]) for each in prompts))

    with (
        closing(front_end),
        before(info, "parse_mm_data", lambda data: time.sleep(0.3 * (len(data.get("image", ())) == 2))),
    ):
        (first,), _ = asyncio.run(together())
    assert all(first["mm_kwargs"]["image"])


@needs_the_patch
@pytest.mark.parametrize("is_instant", [False, True])
def test_the_prompts_of_one_call_enter_the_mirror_together_and_in_their_order(is_instant):
    """As the chunks of a transcription do. The second is slow, and another request passes it.

    If the first is done by the time that it is awaited, some Pythons go on without giving other tasks a turn.
    """
    entered, released, mark = threading.Event(), threading.Event(), "<|vision_start|><|image_pad|><|vision_end|>"
    prompts = [{"prompt": mark, "multi_modal_data": {"image": [scene(side, side)]}} for side in (64, 96, 128, 160)]

    def hold(data):
        if data["image"][0].width == 96:
            entered.set()
            released.wait(PATIENCE)

    wrap, numbers = asyncio.wrap_future, itertools.count()

    def wrap_future(job):
        if not is_instant or next(numbers):
            return wrap(job)
        (done := asyncio.Future()).set_result(job.result())
        return done

    async def both():
        call = asyncio.create_task(renderer.render_cmpl_async(prompts[:3]))
        await asyncio.to_thread(entered.wait, PATIENCE)
        await asyncio.sleep(0.2)
        other = await renderer.render_cmpl_async(prompts[3:])
        released.set()
        return [each["mm_hashes"]["image"][0] for each in (*other, *await call)]

    with closing(new_front_end("qwen3-vl")) as front_end:
        renderer = front_end.renderer
        with before(renderer.mm_processor.info, "parse_mm_data", hold), mock.patch("asyncio.wrap_future", wrap_future):
            assert asyncio.run(both()) == list(renderer.mm_processor_cache._cache.order)


def test_prompts_of_one_call_may_share_a_uuid():
    mark = "<|vision_start|><|image_pad|><|vision_end|>"
    prompts = [
        {"prompt": mark, "multi_modal_data": {"image": [picture]}, "multi_modal_uuids": {"image": ["a"]}}
        for picture in (scene(96, 96), None)
    ]
    with closing(new_front_end("qwen3-vl")) as front_end:
        first, second = asyncio.run(asyncio.wait_for(front_end.renderer.render_cmpl_async(prompts), PATIENCE))
    assert first["mm_hashes"] == second["mm_hashes"]


def refuse(front_end, parts):
    arguments = front_end.chat_arguments()
    arguments["tok_params"] = arguments["tok_params"].with_kwargs(truncate_prompt_tokens=3 * len(parts) + 2)
    with pytest.raises(VLLMValidationError):
        asyncio.run(front_end.renderer.render_chat_async([question(parts, "?")], **arguments))
    gc.collect()


@pytest.mark.parametrize("data", [None, small_file("image", 1)], ids=["alone", "with another picture"])
def test_refusals_do_not_change_what_a_uuid_stands_for(data):
    first = sent("image", small_file("image"), uuid="a")
    later = sent("image", data, uuid="a") if data else first | {"image_url": None}
    with closing(new_front_end("qwen3-vl")) as front_end:
        (expected,) = front_end.request(question([first])).mm_features
        for _ in range(2):
            refuse(front_end, [first])
        (found,) = front_end.request(question([later])).mm_features
    assert (found.data, found.mm_hash, found.mm_position.length) == (
        None,
        expected.mm_hash,
        expected.mm_position.length,
    )


@needs_the_patch
def test_a_prompt_whose_sibling_has_failed_leaves_the_mirror_alone():
    async def batch():
        with pytest.raises(VLLMValidationError, match="At most"):
            await renderer.render_cmpl_async([good, {"prompt": "?", "multi_modal_data": {"audio": [None]}}])
        failed.set()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        assert not renderer.mm_processor_cache._cache
        return await renderer.process_for_engine_async(renderer.tokenize_prompt(good, tokens), 0)

    with closing(new_front_end("qwen3-vl")) as front_end:
        renderer, failed, tokens = front_end.renderer, threading.Event(), front_end.renderer.default_cmpl_tok_params
        good = {"prompt": "<|vision_start|><|image_pad|><|vision_end|>", "multi_modal_data": {"image": scene(96, 96)}}
        with before(transformers.ProcessorMixin, "_process_images", lambda *_: failed.wait(PATIENCE)):
            assert all(asyncio.run(batch())["mm_kwargs"]["image"])


def test_a_request_waits_for_the_warmup():
    """Some processors enter numba's workqueue, which ends the process if two threads do."""
    steps = []
    with (
        closing(new_front_end("qwen3-vl")) as front_end,
        mock.patch.object(
            front_end.renderer, "warmup_mm", side_effect=lambda: (time.sleep(0.3), steps.append("warmup"))
        ),
        before(transformers.ProcessorMixin, "_process_images", lambda *_: steps.append("request")),
    ):
        front_end.renderer.start_mm_warmup_in_background()
        front_end.request(question([large(0)]))
    assert steps == ["warmup", "request"]


def test_the_tokenize_endpoints_cache_leaves_the_mirror_alone():
    with closing(new_front_end("qwen3-vl")) as front_end:
        messages = question([large(0)])
        for _ in range(2):
            rendering = front_end.renderer.render_chat_async(
                [messages], **front_end.chat_arguments(), skip_mm_cache=True
            )
            assert all(asyncio.run(rendering)[1][0]["mm_kwargs"]["image"])
        assert front_end.request(messages).mm_features[0].data


FATES = ("sent",) * 5 + ("cancelled", "cancelled", "cancelled once committed", "broken", "truncated", "too long")


@pytest.mark.parametrize("seed", range(3))
@needs_the_patch
def test_the_caches_stay_in_step_whatever_becomes_of_the_requests(seed):
    """The cache holds about five of twelve items. The engine's side raises if it lacks one that was left out."""
    rng, items = random.Random(seed), [*map(image, range(8)), large(0), large(1)]
    items += [sent("video", small_file("video", each)) for each in range(2)]
    with closing(new_front_end("qwen3-vl")) as fresh:
        features = [fresh.request(question([item])).mm_features[0] for item in items]
    right = {each.mm_hash: item_digest(each.data) for each in features}
    sizes = [sum(getattr(elem.data, "nbytes", 0) for elem in each.data.values()) for each in features]
    front_end = new_front_end("qwen3-vl", mm_processor_cache_gb=4 * max(sizes) / 2**30, max_model_len=1024)
    receiver, renderer = engine_receiver_cache_from_config(front_end.vllm_config), front_end.renderer
    hits, ended, jitter = [], dict.fromkeys(FATES, 0), random.Random(seed)

    doomed = ContextVar("doomed")

    async def request(fate, chosen):
        parts = [items[each] for each in chosen] + [sent("image", b"broken")] * (fate == "broken")
        arguments = front_end.chat_arguments()
        doomed.set(asyncio.current_task() if fate == "cancelled once committed" else None)
        if fate == "truncated":
            arguments["tok_params"] = arguments["tok_params"].with_kwargs(truncate_prompt_tokens=3 * len(parts) + 1)
        _, (prompt,) = await renderer.render_chat_async([question(parts, "?")], **arguments)
        if fate == "too long":
            prompt["prompt_token_ids"] = [*prompt["prompt_token_ids"], *[5] * 1024]
        received = front_end.admit(prompt).mm_features
        hits.extend(each.data is None for each in received)
        assert [each.mm_hash for each in received] == [features[each].mm_hash for each in chosen]
        assert all(item_digest(each.data) == right[each.mm_hash] for each in receiver.get_and_update_features(received))

    async def client(plan):
        for fate, chosen, delay in plan:
            task = asyncio.create_task(request(fate, chosen))
            if fate == "cancelled":
                asyncio.get_running_loop().call_later(delay, task.cancel)
            try:
                await task
                ended[fate] += fate == "sent"
            except (asyncio.CancelledError, ValueError, VLLMValidationError):
                if fate == "sent":
                    raise
                ended[fate] += 1

    async def clients():
        plans = [
            [(rng.choice(FATES), rng.choices(range(12), k=rng.randint(1, 3)), rng.random() / 30) for _ in range(20)]
            for _ in range(5)
        ]
        await asyncio.gather(*map(client, plans))

    with (
        closing(front_end),
        before(ImageMediaIO, "load_bytes", lambda *_: time.sleep(jitter.random() / 200)),
        before(renderer, "update_mm_cache_stats", lambda: (task := doomed.get()) and task.cancel()),
    ):
        asyncio.run(clients())
    assert all(ended.values()), ended
    assert 5 < sum(hits) < len(hits) - 5
