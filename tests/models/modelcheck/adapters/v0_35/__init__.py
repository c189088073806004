"""vLLM 0.35: the GPU worker and runner on the simulated device, with Triton's kernels in its interpreter."""

from pathlib import Path

from modelcheck.adapters import kernels
from modelcheck.adapters.common import choose_platform, engine_options, register_models
from modelcheck.adapters.v0_35 import driver
from modelcheck.adapters.v0_35.upstream import UPSTREAM_TESTS, upstream_models
from modelcheck.device import ON_GPU

__all__ = ["UPSTREAM_TESTS", "upstream_models"]

COVERS = (
    "whole engine steps of vllm.LLM, from input processing through GPUModelRunner (pinning on), the encoder, pruning, "
    "prefill, one decode step and greedy sampling, on tiny random checkpoints in fp32. Syncs inside "
    "gpu_sync_allowed() count like any other."
)
STAND_INS = (
    "there is one GPU" if ON_GPU else "the GPU is simulated, and there is one",
    "eager mode replaces torch.compile and CUDA graphs, and scheduling is synchronous",
    "plain torch, taken not to block, replaces the attention and KV-cache kernels",
    *["the other Triton kernels run in its interpreter, and are declared by name not to block"] * (not ON_GPU),
    "norms, activations and rotary embeddings run in vLLM's own plain-torch form",
)
ENCODER_METHOD = "embed_multimodal"
ENGINE_OPTIONS = {"async_scheduling": False, "skip_mm_profiling": True}
GEMMA_IMAGES_ARE_CAUSAL = False

_ARCHITECTURES = (
    "Gemma3ForConditionalGeneration",
    "Gemma3ForCausalLM",
    "Gemma4ForConditionalGeneration",
    "Gemma4ForCausalLM",
    "Qwen2ForCausalLM",
    "Qwen2_5_VLForConditionalGeneration",
    "Qwen3VLForConditionalGeneration",
)


def activate() -> None:
    if not ON_GPU:
        driver.simulate()
    choose_platform(f"{__name__}.platform.SimulatedPlatform")
    driver.map_host_memory()

    from vllm.model_executor.layers.attention.mm_encoder_attention import MMEncoderAttention
    from vllm.v1.attention.backends import fa_utils, triton_attn

    fa_utils.flash_attn_varlen_func = kernels.flash_attn_varlen_func
    # These two would take nine tenths of the time in the interpreter.
    triton_attn.unified_attention = kernels.flash_attn_varlen_func
    triton_attn.triton_reshape_and_cache_flash = kernels.reshape_and_cache_flash
    # Its plain-torch form would be SDPA whatever the back end.
    MMEncoderAttention.forward_oot = MMEncoderAttention.forward_cuda
    register_models(_ARCHITECTURES)


def runs(setup) -> bool:
    # Gemma 3's image tokens all see each other here, so on CUDA vLLM never splits an image across chunks.
    splits_gemma = setup.model == "gemma3" and setup.batch_tokens < 20
    return not splits_gemma and setup.model != "qwen3-vl-moe"  # The MoE shares all its patched code with Qwen3-VL.


def start(setup, folder: Path):
    from vllm import LLM

    return LLM(
        str(folder),
        **engine_options(setup),
        **ENGINE_OPTIONS,
        mm_encoder_attn_backend={"flash": "FLASH_ATTN", "sdpa": "TORCH_SDPA"}[setup.vision_attention],
        video_pruning_rate=setup.pruning or None,
    )


def runner_of(llm):
    return llm.llm_engine.model_executor.driver_worker.worker.model_runner


def is_read_back(site) -> bool:
    return (Path(site.file).name, site.function, site.op) == ("async_utils.py", "get_output", "Event.synchronize")
