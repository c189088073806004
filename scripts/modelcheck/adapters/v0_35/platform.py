"""vLLM's own CUDA platform, with the few settings that tiny models and stand-in kernels need."""

from typing import Any

import torch
from vllm.platforms.cuda import CudaPlatform, NonNvmlCudaPlatform
from vllm.platforms.interface import Platform

from modelcheck.adapters.v0_35 import flashinfer
from modelcheck.device import DEVICE, ON_GPU

_Base: Any = CudaPlatform if ON_GPU else NonNvmlCudaPlatform  # The second asks torch about the GPU, and not NVML.
_TINY_HEAD, _USUAL_HEAD = 64, 256


class SimulatedPlatform(_Base):
    dispatch_key = "CUDA" if ON_GPU else "CPU"
    dist_backend = "gloo"
    simple_compile_backend = "eager"

    @classmethod
    def device_count(cls) -> int:
        return 1

    @classmethod
    def is_pin_memory_available(cls) -> bool:
        return DEVICE != "cpu"

    @classmethod
    def get_current_memory_usage(cls, device: object = None) -> int:
        return 0

    @classmethod
    def get_default_ir_op_priority(cls, vllm_config: Any) -> Any:
        return Platform.get_default_ir_op_priority(vllm_config)

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        vllm_config.parallel_config.worker_cls = f"{__package__}.worker.SimulatedWorker"
        # Layers take their plain-torch form, as they do under torch.compile.
        vllm_config.compilation_config.custom_ops = ["none"]
        vllm_config.attention_config.use_trtllm_attention = False  # FlashInfer then plans on the host.
        super().check_and_update_config(vllm_config)

    @classmethod
    def get_attn_backend_cls(cls, selected_backend: Any, attn_selector_config: Any, *args: Any, **kwargs: Any) -> Any:
        """vLLM's own choice, for a model of the usual dtype and size. The stand-ins also take fp32 and small heads."""
        head_size = attn_selector_config.head_size if attn_selector_config.head_size > _TINY_HEAD else _USUAL_HEAD
        usual = attn_selector_config._replace(dtype=torch.bfloat16, head_size=head_size)
        chosen = super().get_attn_backend_cls(selected_backend, usual, *args, **kwargs)
        if "flashinfer" in chosen:
            flashinfer.stand_in()
        return chosen

    @classmethod
    def get_vit_attn_backend(cls, head_size: int, dtype: torch.dtype, *args: Any, **kwargs: Any) -> Any:
        return super().get_vit_attn_backend(head_size, torch.bfloat16, *args, **kwargs)
