"""A platform whose device is "cuda" and which needs no driver."""

import torch
from vllm.platforms.interface import Platform, PlatformEnum, _Backend


class SimulatedPlatform(Platform):
    _enum = PlatformEnum.OOT  # As CUDA it would load compiled kernels; this way layers take their torch form.
    device_name = device_type = "cuda"
    dispatch_key = "CPU"
    dist_backend = "gloo"
    simple_compile_backend = "eager"
    vision_backend = _Backend.FLASH_ATTN

    @property
    def supported_dtypes(self):
        return [torch.bfloat16, torch.float16, torch.float32]

    @classmethod
    def check_and_update_config(cls, vllm_config):
        vllm_config.parallel_config.worker_cls = f"{__package__}.worker.SimulatedWorker"
        if vllm_config.cache_config and vllm_config.cache_config.block_size is None:
            vllm_config.cache_config.block_size = 16

    @classmethod
    def get_attn_backend_cls(cls, *args, **kwargs):
        return "vllm.v1.attention.backends.flash_attn.FlashAttentionBackend"

    @classmethod
    def get_vit_attn_backend(cls, *args, **kwargs):
        return cls.vision_backend

    @classmethod
    def is_pin_memory_available(cls):
        return True

    @classmethod
    def opaque_attention_op(cls):
        return True

    @classmethod
    def support_static_graph_mode(cls):
        return True

    @classmethod
    def support_hybrid_kv_cache(cls):
        return True

    @classmethod
    def get_current_memory_usage(cls, device=None):
        return 0
