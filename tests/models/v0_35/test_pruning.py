import importlib
import inspect
from contextlib import ExitStack
from unittest import mock

import pytest
import torch

from modelcheck.scenarios import ONE_IMAGE, VIDEO

RELEASES = ">=0.35"

pytestmark = pytest.mark.parametrize("model", ["qwen3-vl", "qwen2.5-vl"])


def positions_in(dtype, model, frames):
    """The positions of a prompt with one pruned video of 2x2 tokens a frame, encoded in `dtype`."""
    config, is_qwen3 = model.config, hasattr(model, "use_deepstack")
    width = 64 * (3 if is_qwen3 else 1)
    # One-hot rows compare exactly in any dtype, so the same tokens are kept in each.
    hot = torch.randint(3, [4 * frames], generator=torch.Generator().manual_seed(0))
    rows = torch.nn.functional.one_hot(hot, width).to("cuda", dtype)
    timestamps = [frame / 2 for frame in range(frames)]
    video = model._parse_and_validate_video_input(
        video_embeds=rows,
        video_grid_thw=torch.tensor([[frames, 4, 4]]),
        **({"timestamps": [timestamps]} if is_qwen3 else {"second_per_grid_ts": torch.ones(1)}),
    )
    with ExitStack() as stack, torch.inference_mode():
        if markers := getattr(model, "_embed_marker_tokens", None):
            stack.enter_context(mock.patch.object(model, "_embed_marker_tokens", lambda ids: markers(ids).to(dtype)))
        (pruned,) = model._postprocess_video_embeds_evs((rows,), video)
        # Qwen3-VL's rows begin with the first frame's timestamp, "<0.0 seconds>".
        lead = 13 if is_qwen3 else 0
        tokens = (
            [9] * (3 + lead) + [config.vision_start_token_id] + [config.video_token_id] * (len(pruned) - lead) + [9]
        )
        plain = torch.arange(len(tokens), device="cuda").repeat(3, 1)
        (embeds,), positions, delta = model.recompute_mrope_positions(tokens, [pruned], plain, 0)
    assert (embeds.dtype, embeds.shape[1]) == (dtype, width)
    return positions.cpu(), delta


@pytest.mark.proof
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=["bf16", "fp16"])
def test_positions_are_exact_in_half_precision(engine, model, dtype):
    network, frames = engine(model, pruning=0.5).model, 4000
    exact, exact_delta = positions_in(torch.float32, network, frames)
    positions, delta = positions_in(dtype, network, frames)
    assert exact.max() > 65536  # Beyond fp16's range, and into a third byte.
    assert (int((positions != exact).sum()), delta) == (0, exact_delta)


def recomputation(qwen, watch):
    """The arguments with which the runner has the positions of a pruned video recomputed."""
    with watch(qwen.model, "recompute_mrope_positions") as calls:
        qwen.generate(VIDEO)
    (call,) = calls
    return inspect.signature(qwen.model.recompute_mrope_positions).bind(*call.args, **call.kwargs).args


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=["bf16", "fp16"])
@torch.inference_mode()
def test_rows_in_stocks_layout_are_read(engine, watch, model, dtype):
    qwen = engine(model, pruning=0.5)
    tokens, (entry,), old, computed = recomputation(qwen, watch)
    (embeds,), expected, expected_delta = qwen.model.recompute_mrope_positions(tokens, [entry], old, computed)
    # In fp32 the layout is stock's on every build, and these positions are small enough for any dtype.
    (found,), positions, delta = qwen.model.recompute_mrope_positions(tokens, [entry.to(dtype)], old, computed)
    assert torch.equal(found, embeds.to(dtype))
    assert (positions.tolist(), delta) == (expected.tolist(), expected_delta)


@pytest.mark.proof
def test_wider_entries_are_shared_under_other_names_than_stocks(engine, watch, model):
    def renamed(dtype, pruning):
        """For each item, whether the scheduler and the connectors know it by another name than the front end gave."""
        qwen = engine(model, pruning=pruning)
        core = qwen.llm.llm_engine.engine_core.engine_core
        preprocess, names = core.preprocess_add_request, []

        def in_dtype(request):
            given = [(each.identifier, each.mm_hash) for each in request.mm_features]
            with mock.patch.object(core.vllm_config.model_config, "dtype", dtype):
                scheduled, wave = preprocess(request)
            names.extend(zip(given, scheduled.mm_features, strict=True))
            return scheduled, wave

        with mock.patch.object(core, "preprocess_add_request", in_dtype):
            assert all(answer.finished for answer in qwen.generate(ONE_IMAGE, VIDEO))
        assert len({feature.identifier for _, feature in names}) == 2
        assert all(feature.mm_hash == key for (_, key), feature in names)  # The processor cache's, on both sides.
        return [feature.identifier != name for (name, _), feature in names]

    assert renamed(torch.bfloat16, 0.5) == renamed(torch.float16, 0.5) == [True, True]
    assert renamed(torch.float32, 0.5) == renamed(torch.bfloat16, 0) == [False, False]


@torch.inference_mode()
def test_a_chunk_without_embeddings_changes_no_position(engine, watch, model):
    qwen = engine(model, pruning=0.5)
    tokens, _, old, computed = recomputation(qwen, watch)
    embeds, positions, _ = qwen.model.recompute_mrope_positions(tokens, [], old, computed)
    assert (list(embeds), positions.tolist()) == ([], old.tolist())


@pytest.mark.parametrize("method", ["evs", "vidcom2"])
@torch.inference_mode()
def test_a_tower_without_deepstack_keeps_the_rows_that_the_method_chooses(engine, watch, model, method):
    """Qwen3.5 has such a tower. Qwen2.5-VL has one too, and prunes by EVS whatever the setting."""
    qwen = engine(model, pruning=0.5)
    with watch(qwen.model, "_postprocess_video_embeds_evs") as calls:
        qwen.generate(VIDEO)
    (rows,), video = calls[0].args
    rows, is_qwen3 = rows[:, :64], model == "qwen3-vl"
    with mock.patch.multiple(qwen.model, use_deepstack=False, video_pruning_method=method, create=True):
        (pruned,) = qwen.model._postprocess_video_embeds_evs((rows,), video)
    choose = importlib.import_module(f"vllm.multimodal.video_prune.{method if is_qwen3 else 'evs'}")
    mask = choose.compute_retention_mask(rows, video["video_grid_thw"][0].tolist(), spatial_merge_size=2, q=0.5)
    kept = pruned[pruned[:, -1] == 1] if is_qwen3 else pruned  # Qwen3-VL puts its timestamps between the frames.
    assert torch.equal(kept[:, :64], rows[mask])
