"""The syncs that stock makes in every step: LoRA's metadata, and Llama 4's local attention."""

import dataclasses
import inspect
import random
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

import synccount
from modelcheck.scenarios import ONE_IMAGE, TEXT

RELEASES = ">=0.35"


def wrapper_for(slots):
    from vllm.config.lora import LoRAConfig
    from vllm.lora.punica_wrapper.punica_gpu import PunicaWrapperGPU

    return PunicaWrapperGPU(64, 8, "cuda", lora_config=LoRAConfig(max_loras=slots, specialize_active_lora=slots > 2))


def update(wrapper, ids, slots):
    from vllm.lora.layers import LoRAMapping

    vocabulary = [100] * ("vocab_size" in inspect.signature(wrapper.update_metadata).parameters)  # Up to 0.35.
    wrapper.update_metadata(LoRAMapping(ids, ids[::3]), slots, len(slots) + 1, *vocabulary)


@pytest.mark.proof
@pytest.mark.parametrize("ids", [[0, 0, 0], [7, 7, 0, 3]], ids=["idle", "active"])
def test_lora_metadata_does_not_block(ids):
    wrapper = wrapper_for(2)
    with synccount.count_syncs() as log:
        update(wrapper, ids, [7, 3])
    assert (log.sites, log.pageable) == ([], [])


@pytest.mark.proof
@pytest.mark.parametrize(("model", "setting"), [("qwen2.5-vl", "lora"), ("gemma4", "tower_lora")])
def test_lora_tokens_are_counted_by_request(engine, watch, model, setting):
    running = engine(model, **{setting: True})
    with watch(running.runner.lora_manager, "set_active_adapters") as calls:
        running.generate(ONE_IMAGE.with_adapter(1), TEXT.with_adapter(0), ONE_IMAGE.with_adapter(1))
    mappings = [call.args[1].index_mapping for call in calls]
    assert {0, 1} in map(set, mappings)
    assert [getattr(ids, "counts", None) for ids in mappings] == list(map(Counter, mappings))


@pytest.mark.parametrize("size", [1, 2, 5])
def test_lora_metadata_equals_what_is_read_back(size):
    """One wrapper takes one batch after another, so that what an earlier one left behind would show."""
    rng, counted, read_back = random.Random(size), wrapper_for(size), wrapper_for(size)
    for _ in range(40):
        slots = rng.sample([*range(1, size + 2), None], size)
        choices = rng.sample([0, -1, *filter(None, slots)], rng.randint(1, size + 1))
        update(counted, rng.choices(choices, k=rng.randint(0, 64)), slots)
        for name, indices in (("token", counted.token_lora_indices), ("prompt", counted.sampler_indices)):
            ours, theirs = (getattr(each, f"{name}_mapping_meta") for each in (counted, read_back))
            theirs.prepare_tensors(indices)
            arguments = [list(each.meta_args(len(indices), True)) for each in (ours, theirs)]
            if theirs.no_lora_flag_cpu:  # The order of the tokens is then neither set nor read.
                del arguments[0][1], arguments[1][1]
            torch.testing.assert_close(*arguments, rtol=0, atol=0)


def test_each_request_of_a_batch_gets_its_own_adapter(engine):
    qwen = engine("qwen2.5-vl", lora=True)
    requests = [ONE_IMAGE.with_adapter(2), TEXT, ONE_IMAGE.with_adapter(1), ONE_IMAGE]
    together = torch.tensor([each.logprobs for each in qwen.generate(*requests, logprobs=True)])
    alone = torch.tensor([qwen.generate(each, logprobs=True)[0].logprobs for each in requests])
    torch.testing.assert_close(together, alone, rtol=0, atol=1e-4)
    assert min((together[one] - together[other]).abs().max() for one, other in ((0, 2), (0, 3), (2, 3))) > 0.01


@pytest.fixture
def local_builds(engine, watch):
    """A builder of local attention, and its calls in a batch that crosses chunks."""
    from modelcheck.family import family_modules

    scenario = family_modules()["llama4"].SCENARIOS[0]
    llama = engine("llama4", options=scenario.setup.options)
    builders = (group.get_metadata_builder(0) for groups in llama.runner.attn_groups for group in groups)
    builder = next(each for each in builders if type(each).__name__.startswith("ChunkedLocal"))
    with watch(builder, "build") as calls:
        llama.generate(*scenario.requests)
    return builder, calls


@pytest.mark.proof
def test_local_attention_does_not_block(local_builds):
    _, calls = local_builds
    assert len(calls) > 2
    assert [site for call in calls for site in call.log.sites] == []


@pytest.mark.needs_patch("local-attention-host-lengths")
@pytest.mark.parametrize("setting", ["speculative_config", "kv_transfer_config"])
def test_local_attention_does_not_trust_a_bound_that_may_be_inexact(local_builds, setting):
    builder, calls = local_builds
    common = calls[-1].args[1]
    optimistic = dataclasses.replace(common, seq_lens_cpu_upper_bound=common.seq_lens.cpu() + 2)
    exact = dataclasses.replace(common, seq_lens_cpu_upper_bound=common.seq_lens.cpu())
    with torch.inference_mode():
        wanted = builder.build(0, exact).seq_lens
        assert not torch.equal(builder.build(0, optimistic).seq_lens, wanted)
        with mock.patch.object(builder.vllm_config, setting, SimpleNamespace()):
            assert torch.equal(builder.build(0, optimistic).seq_lens, wanted)
