"""vLLM 0.33 to 0.36: its own CUDA platform, worker and runner, over stand-ins for the driver and the kernels.

On a GPU where its compiled kernels work, they run instead.
"""

import importlib.util
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar
from unittest import mock

from modelcheck.adapters.base import Adapter, FrontEnd
from modelcheck.adapters.common import SHARING_THE_GPU, choose_platform, start_engine, use_own_platform
from modelcheck.adapters.loading import has_real_kernels, the_gpu
from modelcheck.adapters.micro_cases import Case
from modelcheck.adapters.v0_35 import any_model, compiled, driver, flashinfer, launchers, sync_check
from modelcheck.device import ON_GPU
from modelcheck.setups import LORA_RANK, Setup
from modelcheck.wire.releases import is_among
from synccount import Site, SyncLog

SERVES = ">=0.33,<0.37"
_ATTENTION: Mapping[str, Mapping[str, Any]] = {
    "flash": {"backend": "FLASH_ATTN", "flash_attn_version": 4},  # The earlier ones have no masks for images.
    "flashinfer": {"backend": "FLASHINFER"},
    "triton": {"backend": "TRITON_ATTN"},
}


class Adapter035(Adapter):
    COVERS = (
        "whole engine steps of vllm.LLM, from input processing through GPUModelRunner (pinning on), the encoder, "
        "pruning, the attention back end's metadata builder, prefill, decode and greedy sampling, on tiny random "
        "checkpoints in fp32, after start-up profiling. The back end and the scheduling are vLLM's defaults unless the "
        "scenario names them. Syncs inside gpu_sync_allowed() count like any other."
    )
    STAND_INS: tuple[str, ...] = (
        the_gpu(),
        "eager mode replaces torch.compile and CUDA graphs",
        "plain torch, taken not to block, replaces the compiled operators and the attention, KV-cache and LoRA kernels",
        *["the other Triton kernels run in its interpreter, and are declared by name not to block"] * (not ON_GPU),
        "norms, activations and rotary embeddings run in vLLM's own plain-torch form",
    )
    ENCODER_METHOD = "embed_multimodal"
    ENGINE_OPTIONS: ClassVar[Mapping[str, Any]] = SHARING_THE_GPU if ON_GPU else {}
    ENGINE_MODULES = (
        "compressed_tensors",
        "transformers.tokenization_mistral_common",
        "vllm.compilation.backends",
        "vllm.entrypoints.common.cli_args",
        "vllm.entrypoints.llm",
        "vllm.v1.attention.backends.flashinfer",
        "vllm.v1.worker.gpu.model_runner",
        f"{__name__}.worker",
    )
    KERNELS = frozenset(
        {
            "_apply_write_kernel",
            "_bilinear_pos_embed_kernel",
            "_combine_sampled_and_draft_tokens_kernel",
            "_compute_slot_mappings_kernel",
            "_copy_page_indices_kernel",
            "_fused_mm_input_norm_kernel",
            "_gather_block_tables_kernel",
            "_get_num_sampled_and_rejected_kernel",
            "_gumbel_combine_kernel",
            "_gumbel_sample_kernel",
            "_post_update_kernel",
            "_prepare_pos_seq_lens_kernel",
            "_prepare_prefill_inputs_kernel",
            "_prepare_rope_positions_kernel",
            "_ranks_kernel",
            "_scatter_num_accepted_kernel",
            "_topk_log_softmax_kernel",
            "_vision_2d_rope_kernel",
        }
    )
    """The Triton kernels that may be interpreted. A launch does not block; one that is not here fails a count."""

    def activate(self) -> None:
        if not ON_GPU:
            driver.simulate(self.KERNELS)
        compiled.stand_in()
        os.environ.update(
            VLLM_HAS_FLASHINFER_CUBIN="1",  # Or vLLM would look for nvcc, and ask NVIDIA's server for kernels.
            VLLM_USE_FLASHINFER_SAMPLER="0",
            FLASHINFER_WORKSPACE_BASE=tempfile.gettempdir(),
        )
        choose_platform(f"{__name__}.platform.SimulatedPlatform")
        launchers.stand_in()

    def runs(self, setup: Setup) -> bool:
        # Earlier releases schedule at most one step ahead, and their FlashInfer refuses masks for images.
        return is_among(">=0.35") or not (setup.depth > 2 or setup.attention == "flashinfer")

    def _choice_of_kernels(self, setup: Setup) -> Mapping[str, Any]:
        return {"attention_config": dict(_ATTENTION[setup.attention])} if setup.attention else {}

    def start(self, setup: Setup, folder: Path) -> Any:
        lora = {
            "enable_lora": True,
            "enable_tower_connector_lora": setup.tower_lora,
            "max_lora_rank": LORA_RANK,
            "max_loras": 2,
        }
        options = {
            "dtype": self.DTYPE,
            **self.ENGINE_OPTIONS,
            **self._choice_of_kernels(setup),
            **({"async_scheduling": True} if setup.depth else {}),
            **({"async_scheduling_depth": setup.depth} if setup.depth > 2 else {}),
            "mm_encoder_attn_backend": {"flash": "FLASH_ATTN", "sdpa": "TORCH_SDPA"}[setup.vision_attention],
            "video_pruning_rate": setup.pruning or None,
            "enable_mm_embeds": setup.embeddings,
            **(lora if setup.tower_lora or setup.lora else {}),
        }
        return start_engine(setup, folder, options)

    def prepare_for_any(self, config: Any) -> Mapping[str, Any]:
        is_linear = "linear_attention" in (getattr(config.get_text_config(), "layer_types", None) or ())
        if not ON_GPU:
            any_model.stand_in()
            if is_linear:
                any_model.stand_in_for_linear_attention()
        # vLLM refuses linear attention in fp32.
        return {**super().prepare_for_any(config), **({"dtype": "bfloat16"} if is_linear else {})}

    def stand_ins_for_any(self) -> tuple[str, ...]:
        own = (each.replace("are declared by name", "are taken") for each in self.STAND_INS)
        return (
            *own,
            "plain torch replaces the top-k and top-p kernel",
            *(f"{name} give shapes and no values" for name in sorted(any_model.shapes_only)),
        )

    def is_read_back(self, site: Site) -> bool:
        return (Path(site.file).name, site.function, site.op) == ("async_utils.py", "get_output", "Event.synchronize")

    def upstreams_check(self, llm: Any) -> AbstractContextManager[SyncLog] | None:
        return sync_check.checking(llm.llm_engine.model_executor.driver_worker.worker) if ON_GPU else None

    def front_end(self, model: str, options: Mapping[str, Any]) -> FrontEnd:
        from modelcheck.adapters.v0_35.front_end import FrontEnd035

        return FrontEnd035(model, {**self.ENGINE_OPTIONS, **options})

    def micro_cases(self) -> Sequence[Case]:
        from modelcheck.adapters.v0_35.micro import CASES

        return CASES


class RealKernels035(Adapter035):
    DTYPE = "bfloat16"
    COVERS = Adapter035.COVERS.replace("in fp32", "in bf16 with vLLM's compiled kernels")
    STAND_INS = (
        "there is one GPU",
        "eager mode replaces torch.compile and CUDA graphs",
        "FlashInfer runs only where a scenario names it, and plain torch then replaces its kernels",
        "where a scenario names FlashAttention 4 and the GPU has none, vLLM chooses the back end",
    )
    ENGINE_OPTIONS: ClassVar[Mapping[str, Any]] = {
        **SHARING_THE_GPU,
        "worker_cls": f"{__name__}.worker.SimulatedWorker",
    }

    def activate(self) -> None:
        # FlashInfer would compile its sampler for the profiling run. The scenarios are greedy, and never call it.
        os.environ.update(VLLM_USE_FLASHINFER_SAMPLER="0", FLASHINFER_WORKSPACE_BASE=tempfile.gettempdir())
        use_own_platform()

    def _choice_of_kernels(self, setup: Setup) -> Mapping[str, Any]:
        from vllm.vllm_flash_attn import is_fa_version_supported

        is_missing = setup.attention == "flash" and not is_fa_version_supported(4)
        attention = _ATTENTION[setup.attention] if setup.attention and not is_missing else {}
        return {"attention_config": {**attention, "use_trtllm_attention": False}, "moe_backend": "triton"}

    def start(self, setup: Setup, folder: Path) -> Any:
        """FlashInfer needs a CUDA toolkit and minutes to compile, and takes no heads as small as most here."""
        if importlib.util.find_spec("flashinfer") is None:
            return super().start(setup, folder)
        from vllm.v1.attention.backends.flashinfer import FlashInferBackend

        if is_named := setup.attention == "flashinfer":
            flashinfer.stand_in()
        with mock.patch.object(FlashInferBackend, "supports_head_size", return_value=is_named):
            return super().start(setup, folder)

    def stand_ins_for_any(self) -> tuple[str, ...]:
        return self.STAND_INS[:2]


ADAPTER = RealKernels035() if has_real_kernels() else Adapter035()
