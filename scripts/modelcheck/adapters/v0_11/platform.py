"""A platform whose device is "cuda" and that needs no driver, with its worker and attention back ends."""

from typing import Any

import torch
from vllm.platforms.interface import Platform, PlatformEnum, _Backend

from modelcheck.device import DEVICE, ON_GPU


class SimulatedPlatform(Platform):
    _enum = PlatformEnum.OOT  # As CUDA it would load compiled kernels; this way layers take their torch form.
    device_name = device_type = "cuda"
    dispatch_key = "CUDA" if ON_GPU else "CPU"
    dist_backend = "gloo"
    simple_compile_backend = "eager"
    vision_backend = _Backend.FLASH_ATTN

    @property
    def supported_dtypes(self) -> list[torch.dtype]:
        return [torch.bfloat16, torch.float16, torch.float32]

    @classmethod
    def is_pin_memory_available(cls) -> bool:
        return DEVICE != "cpu"

    @classmethod
    def opaque_attention_op(cls) -> bool:
        return True

    @classmethod
    def support_hybrid_kv_cache(cls) -> bool:
        return True

    @classmethod
    def get_current_memory_usage(cls, device: object = None) -> int:
        return 0

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        vllm_config.parallel_config.worker_cls = f"{__package__}.worker.SimulatedWorker"
        if vllm_config.cache_config and vllm_config.cache_config.block_size is None:
            vllm_config.cache_config.block_size = 16

    @classmethod
    def get_attn_backend_cls(cls, selected_backend: _Backend | None, *args: object, **kwargs: object) -> str:
        if selected_backend == _Backend.TRITON_ATTN:
            return "vllm.v1.attention.backends.triton_attn.TritonAttentionBackend"
        return "vllm.v1.attention.backends.flash_attn.FlashAttentionBackend"

    @classmethod
    def get_vit_attn_backend(cls, *args: object, **kwargs: object) -> _Backend:
        return cls.vision_backend

    @classmethod
    def support_static_graph_mode(cls) -> bool:
        return True
