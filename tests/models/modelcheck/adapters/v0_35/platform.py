"""A platform whose device is "cuda" and which needs no driver."""

import torch
from vllm.platforms.interface import Platform, PlatformEnum
from vllm.v1.attention.backends.registry import AttentionBackendEnum


class SimulatedPlatform(Platform):
    _enum = PlatformEnum.OOT  # As CUDA it would load compiled kernels; this way layers take their torch form.
    device_name = device_type = "cuda"
    dispatch_key = "CPU"
    dist_backend = "gloo"
    simple_compile_backend = "eager"

    @property
    def supported_dtypes(self):
        return [torch.bfloat16, torch.float16, torch.float32]

    @classmethod
    def check_and_update_config(cls, vllm_config):
        vllm_config.parallel_config.worker_cls = f"{__package__}.worker.SimulatedWorker"

    @classmethod
    def get_attn_backend_cls(cls, *args, **kwargs):
        return AttentionBackendEnum.TRITON_ATTN.get_path()

    @classmethod
    def get_supported_vit_attn_backends(cls):
        return [AttentionBackendEnum.FLASH_ATTN, AttentionBackendEnum.TORCH_SDPA]

    @classmethod
    def is_pin_memory_available(cls):
        return True

    @classmethod
    def opaque_attention_op(cls):
        return True

    @classmethod
    def support_hybrid_kv_cache(cls):
        return True

    @classmethod
    def get_current_memory_usage(cls, device=None):
        return 0

    @classmethod
    def num_compute_units(cls, device_id=0):
        return 1
