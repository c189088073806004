"""vLLM 0.11: the GPU worker, `GPUModelRunner` and the FlashAttention back end, on the simulated device."""

import os
from pathlib import Path

from modelcheck.adapters.v0_11.upstream import UPSTREAM_TESTS, upstream_models

__all__ = ["UPSTREAM_TESTS", "upstream_models"]

COVERS = (
    "whole engine steps of vllm.LLM, from input processing through GPUModelRunner (pinning on), the encoder, "
    "prefill, one decode step and greedy sampling, on tiny random checkpoints in fp32."
)
STAND_INS = (
    "the GPU is simulated, and there is one",
    "eager mode replaces torch.compile and CUDA graphs",
    "plain torch, taken not to block, replaces the FlashAttention, KV-cache and fused-MoE kernels",
    "norms, activations and rotary embeddings run in vLLM's own plain-torch form",
)
ENCODER_METHOD = "get_multimodal_embeddings"

_ARCHITECTURES = {
    "gemma3_mm": "Gemma3ForConditionalGeneration",
    "gemma3": "Gemma3ForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen2_5_vl": "Qwen2_5_VLForConditionalGeneration",
    "qwen3_vl": "Qwen3VLForConditionalGeneration",
    "qwen3_vl_moe": "Qwen3VLMoeForConditionalGeneration",
    "opt": "OPTForCausalLM",
}


def activate() -> None:
    # The counter sees one thread, so the engine core must run in this one.
    os.environ.update(VLLM_ENABLE_V1_MULTIPROCESSING="0", VLLM_LOGGING_LEVEL="ERROR", VLLM_PLUGINS="")
    import vllm.platforms

    vllm.platforms.builtin_platform_plugins = {"simulated": lambda: f"{__name__}.platform.SimulatedPlatform"}
    if type(vllm.platforms.current_platform).__name__ != "SimulatedPlatform":
        raise RuntimeError(f"vLLM chose {vllm.platforms.current_platform} before the adapter could")

    from vllm import ModelRegistry
    from vllm.utils import resolve_obj_by_qualname

    from modelcheck.adapters.v0_11 import kernels

    kernels.install()
    # Given a class, the registry does not inspect it in a subprocess, which would import all of vLLM again.
    for module, name in _ARCHITECTURES.items():
        ModelRegistry.register_model(name, resolve_obj_by_qualname(f"vllm.model_executor.models.{module}.{name}"))


def start(setup, folder: Path):
    from vllm import LLM
    from vllm.platforms import _Backend, current_platform

    backends = {"flash": _Backend.FLASH_ATTN, "sdpa": _Backend.TORCH_SDPA}
    type(current_platform).vision_backend = backends[setup.vision_attention]
    return LLM(
        str(folder),
        dtype="float32",
        enforce_eager=True,
        max_model_len=512,
        max_num_batched_tokens=setup.batch_tokens,
        max_num_seqs=4,
        max_logprobs=-1,
        swap_space=0,
        enable_prefix_caching=False,
        limit_mm_per_prompt={"image": 4} if setup.model == "gemma3" else {"image": 4, "video": 1},
        mm_processor_kwargs=setup.processor_kwargs,
        use_tqdm_on_load=False,
    )


def runner_of(llm):
    return llm.llm_engine.model_executor.driver_worker.worker.model_runner


def is_read_back(site) -> bool:
    return (Path(site.file).name, site.function, site.op) == (
        "gpu_model_runner.py",
        "_to_list",
        "Event.synchronize",
    )
