"""The worker and the attention back ends that this generation runs with."""

from typing import Any

from vllm.platforms.interface import _Backend

from modelcheck.adapters.platform import DriverlessPlatform


class SimulatedPlatform(DriverlessPlatform):
    vision_backend = _Backend.FLASH_ATTN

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
