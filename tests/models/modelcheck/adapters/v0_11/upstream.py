"""What stands in for the models that 0.11's own tests would download."""

from pathlib import Path

import transformers

from modelcheck.checkpoints import checkpoint

_MODELS = {
    "google/gemma-3-4b-it": "gemma3",
    "Qwen/Qwen2.5-VL-3B-Instruct": "qwen2.5-vl",
    "Qwen/Qwen3-VL-4B-Instruct": "qwen3-vl",
}


def upstream_models(folder: Path) -> dict[str, str]:
    from tests.models.registry import HF_EXAMPLE_MODELS

    for model in _MODELS:  # Qwen3-VL's weights came out after this release, so its test would skip.
        object.__setattr__(HF_EXAMPLE_MODELS.find_hf_info(model), "is_available_online", True)
    # The runner's tests read OPT-125M's configuration, which is transformers' default one, and no weights.
    transformers.OPTConfig(architectures=["OPTForCausalLM"]).save_pretrained(folder / "opt")
    return {"facebook/opt-125m": str(folder / "opt")} | {name: str(checkpoint(tiny)) for name, tiny in _MODELS.items()}
