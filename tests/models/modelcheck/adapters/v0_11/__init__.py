"""vLLM 0.11: the GPU worker, `GPUModelRunner` and the FlashAttention back end, on the simulated device."""

import types
from pathlib import Path

import torch

from modelcheck.adapters import kernels
from modelcheck.adapters.common import choose_platform, engine_options, register_models
from modelcheck.adapters.v0_11.upstream import upstream_models
from modelcheck.device import ON_GPU

__all__ = ["upstream_models"]

SERVES = ">=0.11.0,<0.11.1"
COVERS = (
    "whole engine steps of vllm.LLM, from input processing through GPUModelRunner (pinning on), the encoder, "
    "prefill, one decode step and greedy sampling, on tiny random checkpoints in fp32, after start-up profiling."
)
STAND_INS = (
    "there is one GPU" if ON_GPU else "the GPU is simulated, and there is one",
    "eager mode replaces torch.compile and CUDA graphs",
    "plain torch, taken not to block, replaces the FlashAttention, KV-cache and fused-MoE kernels",
    "norms, activations and rotary embeddings run in vLLM's own plain-torch form",
)
ENCODER_METHOD = "get_multimodal_embeddings"
ENGINE_OPTIONS = {"swap_space": 0}
GEMMA_IMAGES_ARE_CAUSAL = True

_ARCHITECTURES = (
    "Gemma3ForConditionalGeneration",
    "Gemma3ForCausalLM",
    "Qwen2ForCausalLM",
    "Qwen2_5_VLForConditionalGeneration",
    "Qwen3VLForConditionalGeneration",
    "Qwen3VLMoeForConditionalGeneration",
    "OPTForCausalLM",
)


def _stand_in_for_kernels() -> None:
    import vllm.vllm_flash_attn
    from vllm.model_executor.layers.fused_moe.layer import UnquantizedFusedMoEMethod
    from vllm.v1.attention.backends import flash_attn

    vllm.vllm_flash_attn.flash_attn_varlen_func = flash_attn.flash_attn_varlen_func = kernels.flash_attn_varlen_func
    flash_attn.reshape_and_cache_flash = kernels.reshape_and_cache_flash
    UnquantizedFusedMoEMethod.forward_native = kernels.fused_moe
    # Where NCCL is asked for and missing, vLLM falls back to gloo.
    torch.distributed.is_backend_available = lambda backend: backend == "gloo"
    # The runner asks for this alone, to tune cascade attention.
    if not ON_GPU:
        torch.cuda.get_device_properties = lambda device=None: types.SimpleNamespace(multi_processor_count=108)


def activate() -> None:
    choose_platform(f"{__name__}.platform.SimulatedPlatform")
    _stand_in_for_kernels()
    register_models(_ARCHITECTURES)


def runs(setup) -> bool:
    if setup.embeddings and setup.model == "qwen3-vl":  # Its processor does not take them in this release.
        return False
    return setup.model != "gemma4" and not (setup.pruning or setup.tower_lora)


def start(setup, folder: Path):
    from vllm import LLM
    from vllm.platforms import _Backend, current_platform

    backends = {"flash": _Backend.FLASH_ATTN, "sdpa": _Backend.TORCH_SDPA}
    type(current_platform).vision_backend = backends[setup.vision_attention]
    return LLM(str(folder), **engine_options(setup), **ENGINE_OPTIONS)


def prompt(setup, request) -> str:
    return request.prompt(setup.model)


def runner_of(llm):
    return llm.llm_engine.model_executor.driver_worker.worker.model_runner


def is_read_back(site) -> bool:
    return (Path(site.file).name, site.function, site.op) == (
        "gpu_model_runner.py",
        "_to_list",
        "Event.synchronize",
    )
