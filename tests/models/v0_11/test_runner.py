"""What the runner hands to a model's encoder."""

from functools import partial
from unittest import mock

import pytest
import torch
from vllm.multimodal.inputs import MultiModalFieldConfig, MultiModalKwargsItems
from vllm.multimodal.utils import group_mm_kwargs_by_modality
from vllm.utils import resolve_obj_by_qualname

from modelcheck.requests import Request
from modelcheck.scenarios import ARRIVALS, ONE_IMAGE, VIDEO

RELEASES = "==0.11.*"


def devices(calls):
    return {key: value.device.type for call in calls for key, value in call.kwargs.items()}


@pytest.mark.proof
@pytest.mark.parametrize("merge_by_field_config", [False, True])
def test_grids_stay_on_the_host(engine, watch, merge_by_field_config):
    qwen = engine("qwen3-vl")
    with (
        mock.patch.object(qwen.model, "merge_by_field_config", merge_by_field_config),
        watch(qwen.model, qwen.encoder_method) as calls,
    ):
        qwen.generate(ONE_IMAGE, VIDEO)
    assert devices(calls) == {
        "pixel_values": "cuda",
        "image_grid_thw": "cpu",
        "pixel_values_videos": "cuda",
        "video_grid_thw": "cpu",
    }


@pytest.mark.proof
def test_a_pipelines_early_stage_does_not_rewrite_its_inputs(engine, device):
    """Like such a stage, an engine that schedules ahead does not wait for its tokens. It gets that stage's guard."""
    gemma = engine("gemma3", attention="flash", depth=2)
    config = gemma.runner.vllm_config
    with (
        mock.patch.object(config.parallel_config, "pipeline_parallel_size", 2),
        mock.patch.object(config.scheduler_config, "async_scheduling", False),
    ):
        stage = type(gemma.runner)(config, gemma.runner.device)
    with mock.patch.object(gemma.runner, "prepare_inputs_event", stage.prepare_inputs_event), device.count() as log:
        answers = gemma.generate(Request("a" * 9 + " b" * 20), Request(" b" * 20), *ARRIVALS, staggered=True)
    assert all(answer.finished for answer in answers)
    assert log.overwritten == []


def test_a_model_that_does_not_ask_gets_everything_on_the_device(engine, watch):
    qwen = engine("qwen2.5-vl")
    with watch(qwen.model, qwen.encoder_method) as calls:
        qwen.generate(ONE_IMAGE)
    assert devices(calls) == {"pixel_values": "cuda", "image_grid_thw": "cuda"}


@pytest.mark.parametrize("merge_by_field_config", [False, True])
def test_the_tpu_runners_call_moves_everything(merge_by_field_config):
    inputs = {"pixel_values": torch.ones(2, 3), "image_grid_thw": torch.ones(2, 3)}
    items = MultiModalKwargsItems.from_hf_inputs(inputs, dict.fromkeys(inputs, MultiModalFieldConfig.batched("image")))
    ((modality, count, batch),) = group_mm_kwargs_by_modality(
        items["image"], device="cuda", pin_memory=True, merge_by_field_config=merge_by_field_config
    )
    assert (modality, count) == ("image", 2)
    assert {key: value.device.type for key, value in batch.items()} == dict.fromkeys(inputs, "cuda")


@pytest.mark.parametrize(("model", "item"), [("gemma3", ONE_IMAGE), ("qwen3-vl", VIDEO)])
def test_chunked_scenarios_split_an_item_and_have_a_chunk_without_embeddings(engine, watch, model, item):
    chunked = engine(model, batch_tokens=8)
    with watch(chunked.runner, "_gather_mm_embeddings") as calls:
        chunked.generate(item)
    sizes = [len(rows) for call in calls for rows in call.result]
    assert 0 in sizes
    assert sum(size > 0 for size in sizes) > 1


@pytest.mark.parametrize("runner", ["cpu_model_runner.CPUModelRunner", "xpu_model_runner.XPUModelRunner"])
def test_the_other_platforms_runners_get_the_same_answers(engine, runner):
    """Their inherited methods run on this runner's state. What they override needs their hardware."""
    qwen, cls = engine("qwen3-vl"), resolve_obj_by_qualname(f"vllm.v1.worker.{runner}")
    expected = qwen.generate(ONE_IMAGE, VIDEO, logprobs=True)
    twin = object.__new__(cls)
    twin.__dict__ = vars(qwen.runner)
    with mock.patch.object(qwen.runner, "_execute_mm_encoder", partial(cls._execute_mm_encoder, twin)):
        assert qwen.generate(ONE_IMAGE, VIDEO, logprobs=True) == expected
    assert twin._get_mm_dummy_batch("image", 1).keys() == {"pixel_values", "image_grid_thw"}


def test_an_engine_that_schedules_ahead_keeps_stocks_guard(engine):
    runner = engine("gemma3", attention="flash", depth=2).runner
    assert type(runner)(runner.vllm_config, runner.device).prepare_inputs_event is not None
