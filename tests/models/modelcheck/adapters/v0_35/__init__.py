"""vLLM 0.33 to 0.35: the GPU worker and runner on the simulated device, with Triton's kernels in its interpreter."""

from pathlib import Path

from modelcheck.adapters import is_before, kernels
from modelcheck.adapters.common import choose_platform, engine_options, register_models
from modelcheck.adapters.v0_35 import driver
from modelcheck.adapters.v0_35.upstream import upstream_models
from modelcheck.device import ON_GPU
from modelcheck.lora import LORA_RANK

__all__ = ["upstream_models"]

SERVES = ">=0.33,<0.36"
COVERS = (
    "whole engine steps of vllm.LLM, from input processing through GPUModelRunner (pinning on), the encoder, pruning, "
    "prefill, one decode step and greedy sampling, on tiny random checkpoints in fp32, after start-up profiling and "
    "with vLLM's default scheduling. Syncs inside gpu_sync_allowed() count like any other."
)
STAND_INS = (
    "there is one GPU" if ON_GPU else "the GPU is simulated, and there is one",
    "eager mode replaces torch.compile and CUDA graphs",
    "plain torch, taken not to block, replaces the attention, KV-cache and LoRA kernels",
    *["the other Triton kernels run in its interpreter, and are declared by name not to block"] * (not ON_GPU),
    "norms, activations and rotary embeddings run in vLLM's own plain-torch form",
)
ENCODER_METHOD = "embed_multimodal"
ENGINE_OPTIONS = {}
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

    from vllm.lora.punica_wrapper import punica_gpu
    from vllm.model_executor.layers.attention.mm_encoder_attention import MMEncoderAttention
    from vllm.v1.attention.backends import fa_utils, triton_attn
    from vllm.v1.sample.ops import topk_topp_sampler

    fa_utils.flash_attn_varlen_func = kernels.flash_attn_varlen_func
    # These two would take nine tenths of the time in the interpreter.
    triton_attn.unified_attention = kernels.flash_attn_varlen_func
    triton_attn.triton_reshape_and_cache_flash = kernels.reshape_and_cache_flash
    punica_gpu.lora_shrink, punica_gpu.lora_expand = kernels.lora_shrink, kernels.lora_expand
    # Profiling samples with top-k and top-p, whose kernel the interpreter cannot run.
    plain_top_k_top_p = topk_topp_sampler.apply_top_k_top_p_pytorch
    topk_topp_sampler.apply_top_k_top_p_triton = lambda logits, k, p, **unused: plain_top_k_top_p(logits, k, p)
    # Its plain-torch form would be SDPA whatever the back end.
    MMEncoderAttention.forward_oot = MMEncoderAttention.forward_cuda
    register_models(_ARCHITECTURES)


def runs(setup) -> bool:
    # Gemma 3's image tokens all see each other here, so on CUDA vLLM never splits an image across chunks.
    splits_gemma = setup.model == "gemma3" and setup.batch_tokens < 20
    return not splits_gemma and setup.model != "qwen3-vl-moe"  # The MoE shares all its patched code with Qwen3-VL.


def start(setup, folder: Path):
    from vllm import LLM

    lora = {"enable_lora": True, "enable_tower_connector_lora": True, "max_lora_rank": LORA_RANK}
    return LLM(
        str(folder),
        **engine_options(setup),
        **ENGINE_OPTIONS,
        mm_encoder_attn_backend={"flash": "FLASH_ATTN", "sdpa": "TORCH_SDPA"}[setup.vision_attention],
        video_pruning_rate=setup.pruning or None,
        enable_mm_embeds=setup.embeddings,
        **(lora if setup.tower_lora else {}),
    )


def prompt(setup, request) -> str:
    text = request.prompt(setup.model)
    if setup.model == "qwen3-vl" and setup.pruning and is_before("v0_35"):
        # These keep the marks around a video, which their pruning takes for the first frame's. It then crashes.
        return text.replace("<|vision_start|><|video_pad|><|vision_end|>", "<|video_pad|>")
    return text


def runner_of(llm):
    return llm.llm_engine.model_executor.driver_worker.worker.model_runner


def is_read_back(site) -> bool:
    return (Path(site.file).name, site.function, site.op) == ("async_utils.py", "get_output", "Event.synchronize")
