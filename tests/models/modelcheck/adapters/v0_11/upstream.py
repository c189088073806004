"""Which of 0.11's own tests run. Whole files are named only where no test in them downloads anything."""

from pathlib import Path

import transformers

from modelcheck.checkpoints import checkpoint

_MODELS = {
    "google/gemma-3-4b-it": "gemma3",
    "Qwen/Qwen2.5-VL-3B-Instruct": "qwen2.5-vl",
    "Qwen/Qwen3-VL-4B-Instruct": "qwen3-vl",
}
_RUNNER_TESTS = (
    "update_states_new_request",
    "update_states_request_finished",
    "update_states_request_resumed",
    "update_states_no_changes",
    "update_states_request_unscheduled",
    "get_nans_in_logits",
    "kv_cache_stride_order",
    "update_config",
    "reload_weights_before_load_model",
    "init_kv_cache_with_kv_sharing_invalid_target_layer_order",
    "init_kv_cache_with_kv_sharing_target_layer_not_exist",
    "init_kv_cache_with_kv_sharing_target_same_as_current",
)

UPSTREAM_TESTS = (
    "tests/models/test_utils.py",
    "tests/models/test_vision.py::test_get_load_balance_assignment_cases",
    "tests/models/test_vision.py::test_resolve_visual_encoder_outputs",
    "tests/models/test_vision.py::test_simple_mrope_vision_model_spatial_merge",
    "tests/multimodal/test_cache.py::test_cache_item_size",
    "tests/multimodal/test_inputs.py",
    "tests/multimodal/test_utils.py::test_argsort_mm_positions",
    "tests/utils_/test_tensor_schema.py",
    "tests/v1/test_utils.py",
    "tests/v1/worker/test_gpu_input_batch.py",
    *(f"tests/v1/worker/test_gpu_model_runner.py::test_{name}" for name in _RUNNER_TESTS),
    *(
        f"tests/models/multimodal/processing/test_common.py::test_processing_correctness[1.0-32-0.5-{model}]"
        for model in _MODELS
    ),
)


def upstream_models(folder: Path) -> dict[str, str]:
    from tests.models.registry import HF_EXAMPLE_MODELS

    for model in _MODELS:  # Qwen3-VL's weights came out after this release, so its test would skip.
        object.__setattr__(HF_EXAMPLE_MODELS.find_hf_info(model), "is_available_online", True)
    # The runner's tests read OPT-125M's configuration, which is transformers' default one, and no weights.
    transformers.OPTConfig(architectures=["OPTForCausalLM"]).save_pretrained(folder / "opt")
    return {"facebook/opt-125m": str(folder / "opt")} | {name: str(checkpoint(tiny)) for name, tiny in _MODELS.items()}
