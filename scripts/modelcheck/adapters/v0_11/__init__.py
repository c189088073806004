"""vLLM 0.11: the GPU worker, `GPUModelRunner` and two attention back ends, over stand-ins for the kernels.

On a GPU where its compiled kernels work, they run instead, on vLLM's own CUDA platform.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, ClassVar
from unittest import mock

import torch

from modelcheck.adapters import kernels
from modelcheck.adapters.base import Adapter, FrontEnd
from modelcheck.adapters.common import choose_platform, start_engine, use_own_platform
from modelcheck.adapters.loading import has_real_kernels, the_gpu
from modelcheck.adapters.micro_cases import Case
from modelcheck.setups import Setup
from synccount import Site

SERVES = ">=0.11.0,<0.11.1"


def _stand_in_for_kernels() -> None:
    import vllm.vllm_flash_attn
    from vllm.model_executor.layers.fused_moe.layer import UnquantizedFusedMoEMethod
    from vllm.v1.attention.backends import flash_attn, triton_attn

    vllm.vllm_flash_attn.flash_attn_varlen_func = flash_attn.flash_attn_varlen_func = kernels.flash_attn_varlen_func
    flash_attn.reshape_and_cache_flash = kernels.reshape_and_cache_flash
    triton_attn.unified_attention = kernels.flash_attn_varlen_func
    triton_attn.triton_reshape_and_cache_flash = kernels.reshape_and_cache_flash
    UnquantizedFusedMoEMethod.forward_native = kernels.fused_moe
    # Where NCCL is asked for and missing, vLLM falls back to gloo.
    torch.distributed.is_backend_available = lambda backend: backend == "gloo"


class Adapter011(Adapter):
    COVERS = (
        "whole engine steps of vllm.LLM, from input processing through GPUModelRunner (pinning on), the encoder, "
        "prefill, one decode step and greedy sampling, on tiny random checkpoints in fp32, after start-up profiling."
    )
    STAND_INS: tuple[str, ...] = (
        the_gpu(),
        "eager mode replaces torch.compile and CUDA graphs",
        "plain torch, taken not to block, replaces the attention, KV-cache and fused-MoE kernels",
        "norms, activations and rotary embeddings run in vLLM's own plain-torch form",
    )
    ENGINE_MODULES = ("compressed_tensors", "vllm.entrypoints.llm", f"{__name__}.worker")
    ENCODER_METHOD = "get_multimodal_embeddings"
    ENGINE_OPTIONS: ClassVar[Mapping[str, Any]] = {"swap_space": 0}

    def activate(self) -> None:
        choose_platform(f"{__name__}.platform.SimulatedPlatform")
        _stand_in_for_kernels()

    def runs(self, setup: Setup) -> bool:
        # FlashInfer is no dependency of this release, which also schedules at most one step ahead.
        is_later = setup.attention == "flashinfer" or setup.depth > 2
        return not (setup.pruning or setup.tower_lora or setup.lora or is_later)

    def _choosing_for_towers(self, name: str) -> AbstractContextManager[object]:
        from vllm.platforms import _Backend, current_platform

        backends = {"flash": _Backend.FLASH_ATTN, "sdpa": _Backend.TORCH_SDPA}
        type(current_platform).vision_backend = backends[name]
        return nullcontext()

    def start(self, setup: Setup, folder: Path) -> Any:
        from vllm.attention import selector
        from vllm.platforms import _Backend

        selector.global_force_attn_backend(_Backend.TRITON_ATTN if setup.attention == "triton" else None)
        selector._cached_get_attn_backend.cache_clear()
        ahead = {"async_scheduling": True, "distributed_executor_backend": "uni"} if setup.depth else {}
        with self._choosing_for_towers(setup.vision_attention):
            return start_engine(setup, folder, {"dtype": self.DTYPE, **self.ENGINE_OPTIONS, **ahead})

    def prepare_for_any(self, config: Any) -> Mapping[str, Any]:
        from vllm.multimodal import audio
        from vllm.v1.worker import utils

        # Only on CUDA does it let a layer have two kinds of attention, as an encoder-decoder model's have.
        utils.current_platform = mock.Mock(wraps=utils.current_platform, is_cuda=lambda: True)
        # The generated sound has the model's own rate, so it needs no librosa.
        audio.resample_audio_librosa = lambda samples, orig_sr, target_sr: samples
        return super().prepare_for_any(config)

    def is_read_back(self, site: Site) -> bool:
        return (Path(site.file).name, site.function, site.op) == (
            "gpu_model_runner.py",
            "_to_list",
            "Event.synchronize",
        )

    def prepare_upstream_tests(self, models: Mapping[str, str], folder: Path) -> Mapping[str, str]:
        import transformers
        from tests.models.registry import HF_EXAMPLE_MODELS

        for model in models:  # Some weights came out after this release, so their tests would skip.
            object.__setattr__(HF_EXAMPLE_MODELS.find_hf_info(model), "is_available_online", True)
        # The runner's tests read OPT-125M's configuration, which is transformers' default one, and no weights.
        self.register(["OPTForCausalLM"])
        transformers.OPTConfig(architectures=["OPTForCausalLM"]).save_pretrained(folder / "opt")
        return {"facebook/opt-125m": str(folder / "opt"), **models}

    def front_end(self, model: str, options: Mapping[str, Any]) -> FrontEnd:
        from modelcheck.adapters.v0_11.front_end import FrontEnd011

        return FrontEnd011(model, {**self.ENGINE_OPTIONS, **options})

    def micro_cases(self) -> Sequence[Case]:
        from modelcheck.adapters.v0_11.micro import CASES

        return CASES


class RealKernels011(Adapter011):
    DTYPE = "bfloat16"
    COVERS = Adapter011.COVERS.replace("in fp32", "in bf16 with vLLM's compiled kernels")
    STAND_INS = ("there is one GPU", "eager mode replaces torch.compile and CUDA graphs")
    ENGINE_OPTIONS: ClassVar[Mapping[str, Any]] = {
        **Adapter011.ENGINE_OPTIONS,
        "worker_cls": f"{__name__}.worker.SimulatedWorker",
    }

    def activate(self) -> None:
        use_own_platform()

    def _choosing_for_towers(self, name: str) -> AbstractContextManager[object]:
        from vllm.platforms import _Backend, current_platform

        if name == "flash":  # It is the platform's own choice wherever it runs.
            return nullcontext()
        return mock.patch.object(type(current_platform), "get_vit_attn_backend", return_value=_Backend.TORCH_SDPA)


ADAPTER = RealKernels011() if has_real_kernels() else Adapter011()
