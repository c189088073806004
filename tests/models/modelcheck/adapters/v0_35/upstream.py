"""Which of 0.35's own tests run. Whole files are named only where no test in them downloads anything."""

from pathlib import Path

from modelcheck.checkpoints import checkpoint

_MODELS = {"google/gemma-4-E2B-it": "gemma4"}
_GEMMA4_TESTS = (
    "gemma4_image_schema_accepts_variable_patch_counts",
    "gemma4_image_batching_keeps_variable_patch_counts_unstacked",
    "video_cache_is_independent_of_image_kwargs",
    "embed_patches_normalizes_channel_last_patches",
    "encoder_cudagraph_mixed_width_images_pack_by_padded_width",
)

UPSTREAM_TESTS = (
    "tests/model_executor/test_qwen3_vl_mrope.py",
    "tests/models/test_utils.py",
    "tests/v1/cudagraph/test_encoder_cudagraph.py",
    "tests/v1/worker/test_encoder_runner.py",
    *(f"tests/models/multimodal/processing/test_gemma4.py::test_{name}" for name in _GEMMA4_TESTS),
)


def upstream_models(folder: Path) -> dict[str, str]:
    return {name: str(checkpoint(tiny)) for name, tiny in _MODELS.items()}
