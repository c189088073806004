"""Requests with an item that can never fit the encoder budget, and what any refusal leaves behind."""

import asyncio
import random
from types import SimpleNamespace
from unittest import mock

import pytest
from vllm import PoolingParams, SamplingParams
from vllm.config import KVTransferConfig
from vllm.inputs.preprocess import InputPreprocessor
from vllm.multimodal import MULTIMODAL_REGISTRY
from vllm.multimodal.cache import MultiModalProcessorOnlyCache, MultiModalReceiverCache
from vllm.sampling_params import RequestOutputKind
from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.llm_engine import LLMEngine
from vllm.v1.engine.output_processor import OutputProcessor
from vllm.v1.engine.processor import Processor
from vllm.v1.serial_utils import MsgpackDecoder, MsgpackEncoder

from modelcheck.requests import Image
from modelcheck.scenarios import WIDE

RELEASES = "==0.11.*"


def prompt(**images):
    """The keywords are the images' UUIDs."""
    return {
        "prompt": "a <start_of_image>" * len(images),
        "multi_modal_data": {"image": [image and image.render() for image in images.values()]},
        "multi_modal_uuids": {"image": list(images)},
        "mm_processor_kwargs": {"do_pan_and_scan": True},
    }


@pytest.mark.proof
def test_a_refusal_leaves_the_processor_cache_as_it_was(engine):
    gemma = engine("gemma3", batch_tokens=8)
    core = gemma.llm.llm_engine
    caches = core.processor.mm_processor_cache._cache, core.engine_core.engine_core.mm_receiver_cache._cache
    first, _ = gemma.run([prompt(mine=Image(64, 64, 41)), prompt(theirs=Image(64, 64, 42))])
    order = list(caches[0].order)
    with pytest.raises(ValueError, match="encoder budget"):
        gemma.run([prompt(mine=None, new=Image(64, 64, 43), wide=WIDE)])
    too_long = prompt(mine=None, new=Image(64, 64, 43))
    with pytest.raises(ValueError, match="maximum model length"):
        gemma.run([too_long | {"prompt": too_long["prompt"] + "a" * 512}])
    assert list(caches[0].order) == order
    assert gemma.run([prompt(mine=None)]) == [first]
    assert list(caches[0].order)[-2:] == list(caches[1].order)[-2:] == order[:-3:-1]


@pytest.mark.proof
def test_with_a_kv_connector_only_a_prompt_that_was_prefilled_elsewhere_is_spared(engine):
    processor = engine("gemma3", batch_tokens=8).llm.llm_engine.processor

    def submit(role, **transfer):
        config = KVTransferConfig(kv_connector="NixlConnector", kv_role=role)
        sampling = SamplingParams(extra_args={"kv_transfer_params": transfer} if transfer else None)
        with mock.patch.object(processor.vllm_config, "kv_transfer_config", config):
            # The engine core never gets these requests, so no later one may name their images.
            return processor.process_inputs("kv", prompt(**{f"{role}-{transfer}": WIDE}), sampling)[1]

    for role, transfer in [("kv_both", {}), ("kv_producer", {}), ("kv_both", {"do_remote_decode": True})]:
        with pytest.raises(ValueError, match="encoder budget"):
            submit(role, **transfer)
    assert submit("kv_both", do_remote_prefill=True).mm_features
    assert submit("kv_consumer").mm_features


@pytest.mark.parametrize("kind", [None, MultiModalProcessorOnlyCache], ids=["off", "processor-only"])
def test_a_request_passes_with_a_cache_that_mirrors_nothing(engine, kind):
    gemma = engine("gemma3")
    processor, expected = gemma.llm.llm_engine.processor, gemma.run([prompt(mirrored=WIDE)], logprobs=True)
    cache = kind and kind(processor.model_config)
    preprocessor = InputPreprocessor(processor.model_config, processor.tokenizer, mm_processor_cache=cache)
    with (
        mock.patch.multiple(processor, mm_processor_cache=cache, input_preprocessor=preprocessor),
        mock.patch.object(gemma.llm.llm_engine.engine_core.engine_core, "mm_receiver_cache", None),
    ):
        assert [gemma.run([prompt(unmirrored=WIDE)], logprobs=True) for _ in range(2)] == [expected] * 2


def test_no_request_pays_for_the_budget(engine, watch):
    core = engine("gemma3", batch_tokens=8).llm.llm_engine
    processor = Processor(core.vllm_config, core.tokenizer)
    square = prompt(square=Image(64, 64))  # Longer than a batch.
    with watch(MULTIMODAL_REGISTRY, "get_max_tokens_per_item_by_modality") as calls:
        processor.process_inputs("first", square, SamplingParams())
    assert calls == []


def front_end_and_receiver(kind, config, tokenizer):
    """A real front end, whose requests go over the wire into the engine core's cache."""
    receiver = MultiModalReceiverCache(config.model_config)

    def receive(request):
        received = MsgpackDecoder(EngineCoreRequest).decode(MsgpackEncoder().encode(request))
        receiver.get_and_update_features(received.mm_features)

    async def receive_async(request):
        receive(request)

    client = SimpleNamespace(add_request=receive, add_request_async=receive_async, shutdown=lambda: None)
    client.resources = SimpleNamespace(engine_dead=False)
    parts = {"processor": Processor(config, tokenizer), "output_processor": OutputProcessor(tokenizer, log_stats=False)}
    vars(front := object.__new__(kind)).update(parts, engine_core=client, output_handler=None, log_requests=False)
    return front, receiver


@pytest.mark.proof
@pytest.mark.parametrize("kind", [LLMEngine, AsyncLLM])
def test_the_caches_agree_however_late_a_request_is_refused(engine, kind):
    core, rng = engine("gemma3", batch_tokens=8).llm.llm_engine, random.Random(0)
    # Other patches change a picture's size in the cache.
    (sample,) = core.processor.process_inputs("sample", prompt(sample=Image(64, 64)), SamplingParams())[1].mm_features
    size = core.processor.mm_processor_cache._cache[sample.identifier].item_size
    with mock.patch.object(core.model_config.multimodal_config, "mm_processor_cache_gb", 5.3 * size / 2**30):
        front, receiver = front_end_and_receiver(kind, core.vllm_config, core.tokenizer)
    mirror, served, refused = front.processor.mm_processor_cache, [], set()
    faults = {"none": {}, "two answers": {"n": 2}, "words": {"bad_words": [""]}, "wire": {"top_k": 2**70}, "id": {}}
    faults["answers"] = {"n": 2**70, "output_kind": RequestOutputKind.FINAL_ONLY}
    for number in range(60):
        fault = rng.choice(list(faults)) if served else "none"
        name = rng.choice(served) if fault == "id" else str(number)
        images = {f"picture-{seed}": Image(64, 64, seed) for seed in rng.sample(range(9), rng.randint(1, 2))}
        try:
            added = front.add_request(name, prompt(**images), SamplingParams(**faults[fault]))
            if kind is AsyncLLM:
                asyncio.run(added)
            served += [name] if fault == "none" else []
        except (ValueError, IndexError, OverflowError, AssertionError):  # The last if it evicts its own second picture.
            refused.add(fault)
        assert list(mirror._cache.order) == list(receiver._cache.order), (number, fault)
    assert refused >= {"words", "wire", "id", "answers"}
    assert 1 < len(mirror._cache) < 9


def test_a_send_that_fails_after_it_has_waited_leaves_a_later_request_cached(engine):
    core = engine("gemma3", batch_tokens=8).llm.llm_engine
    front, receiver = front_end_and_receiver(AsyncLLM, core.vllm_config, core.tokenizer)
    receive = front.engine_core.add_request_async

    async def send(request):
        await receive(request)
        await asyncio.sleep(0)
        if request.request_id == "0":
            raise OSError

    async def both():
        added = (front.add_request(str(n), prompt(**{str(n): Image(64, 64, n)}), SamplingParams()) for n in range(2))
        return await asyncio.gather(*added, return_exceptions=True)

    front.engine_core.add_request_async = send
    assert isinstance(asyncio.run(both())[0], OSError)
    assert list(front.processor.mm_processor_cache._cache.order) == list(receiver._cache.order)
    assert len(receiver._cache) == 2


@pytest.mark.needs_patch("refuse-unschedulable-items")
def test_only_media_that_a_batch_may_not_hold_is_held_to_the_budget(engine):
    core = engine("gemma3", batch_tokens=8).llm.llm_engine
    config = core.vllm_config
    core.processor._validate_mm_lengths({"type": "token"}, SamplingParams())
    with mock.patch.object(config.scheduler_config, "max_num_batched_tokens", config.model_config.max_model_len):
        assert Processor(config, core.tokenizer)._encoder_budget is None
    with mock.patch.object(config.model_config, "multimodal_config", None):
        assert Processor(config, core.tokenizer)._encoder_budget is None


@pytest.mark.needs_patch("refuse-unschedulable-items")
def test_a_pooling_request_is_sent_once(engine):
    core = engine("gemma3", batch_tokens=8).llm.llm_engine
    front, _ = front_end_and_receiver(AsyncLLM, core.vllm_config, core.tokenizer)
    front.processor.process_inputs, front._add_request = mock.Mock(return_value=("a", mock.Mock())), mock.AsyncMock()
    asyncio.run(front.add_request("pooled", "a", PoolingParams()))
    front._add_request.assert_awaited_once()
