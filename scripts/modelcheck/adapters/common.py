"""The steps that every generation's adapter takes in the same way."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from modelcheck.adapters.micro_cases import hollow
from modelcheck.defaults.registry import any_family
from modelcheck.device import ON_GPU
from modelcheck.setups import Setup

_LEAST_KV_CACHE_BYTES = 1 << 22
SHARING_THE_GPU = {"gpu_memory_utilization": 0.05, "kv_cache_memory_bytes": _LEAST_KV_CACHE_BYTES}
"""Both builds run at once. Given these, vLLM neither claims the GPU nor measures it; the worker sizes the cache."""
_USERS_LENGTH, _FRONT_END_LENGTH = 4096, 32768


def _keep_in_this_thread() -> None:
    """The counter sees one thread, so the engine core must run in this one."""
    os.environ.update(VLLM_ENABLE_V1_MULTIPROCESSING="0", VLLM_LOGGING_LEVEL="ERROR", VLLM_PLUGINS="")


def use_own_platform() -> None:
    """vLLM finds the GPU and loads its kernels, as it does for its users."""
    _keep_in_this_thread()
    os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    from vllm.platforms import current_platform

    if not current_platform.is_cuda():
        raise RuntimeError(f"vLLM chose {type(current_platform).__name__}, and not its CUDA platform")


def choose_platform(class_path: str) -> None:
    _keep_in_this_thread()
    torch.backends.cudnn.allow_tf32 = False  # On a GPU, convolutions would not be fp32.
    import vllm.platforms

    vllm.platforms.builtin_platform_plugins = {"simulated": lambda: class_path}
    if not class_path.endswith(f".{type(vllm.platforms.current_platform).__name__}"):
        raise RuntimeError(f"vLLM chose {vllm.platforms.current_platform} before the adapter could")


def kv_cache_bytes(worker: Any) -> int:
    """Room for a few sequences of the greatest length."""
    model, parallel = worker.model_config, worker.parallel_config
    heads = model.get_num_layers(parallel) * model.get_num_kv_heads(parallel)
    per_token = 2 * heads * model.get_head_size() * model.dtype.itemsize
    # Cross-attention keeps the encoder's output there too.
    tokens = model.max_model_len + model.is_encoder_decoder * worker.scheduler_config.max_num_encoder_input_tokens
    return max(_LEAST_KV_CACHE_BYTES, int(4 * tokens * per_token))


def options_for_any(model: str, trust_remote_code: bool = False, length: int = _USERS_LENGTH) -> dict[str, Any]:
    """What a user's model needs to run under an adapter, and within a CPU's means."""
    from vllm.transformers_utils.config import get_config

    text = get_config(model, trust_remote_code).get_text_config()
    longest = getattr(text, "max_position_embeddings", None) or getattr(text, "max_target_positions", length)
    options = {"enforce_eager": True, "skip_mm_profiling": True, "max_model_len": min(longest, length)}
    return options | {"max_num_batched_tokens": 2048, "max_num_seqs": 16, "dtype": "auto" if ON_GPU else "float32"}


def start_engine(setup: Setup, folder: Path, own_options: Mapping[str, Any]) -> Any:
    """A small `vllm.LLM`. The generation's own options replace the usual ones, and the setup's replace both."""
    from vllm import LLM

    own = any_family(setup.model)
    limits = {
        "image": 4 if own.image_mark else 0,
        "video": 1 if own.video_mark else 0,
        "audio": 2 if own.audio_mark else 0,
    }
    usual = {
        "dtype": "float32",
        "enforce_eager": True,
        "max_model_len": 512,
        "max_num_batched_tokens": setup.batch_tokens,
        "max_num_seqs": 4,
        "max_logprobs": -1,
        "enable_prefix_caching": False,
        "limit_mm_per_prompt": {kind: most for kind, most in limits.items() if most},
        "use_tqdm_on_load": False,
    }
    return LLM(
        str(folder),
        **{
            **usual,
            **own_options,
            **own.engine_options(),
            **setup.options,
            "mm_processor_kwargs": setup.processor_kwargs,
        },
    )


class WeightlessFrontEnd:
    """What the generations' front ends share. No weights are loaded, so any model fits."""

    def __init__(self, model: str, options: Mapping[str, Any]) -> None:
        from vllm import EngineArgs
        from vllm.model_executor.model_loader import get_model_architecture
        from vllm.multimodal import MULTIMODAL_REGISTRY

        length = options_for_any(model, options.get("trust_remote_code", False), _FRONT_END_LENGTH)["max_model_len"]
        usual = {"enforce_eager": True, "max_model_len": length, "max_num_batched_tokens": _FRONT_END_LENGTH}
        self.vllm_config = EngineArgs(model=model, **{**usual, **options}).create_engine_config()
        self.model_config = self.vllm_config.model_config
        self.dtype = str(self.model_config.dtype).removeprefix("torch.")
        self.model = hollow(get_model_architecture(self.model_config)[0], config=self.model_config.hf_config)
        self._limits = MULTIMODAL_REGISTRY.create_processor(self.model_config).info.get_supported_mm_limits()

    def takes(self, modality: str, count: int) -> bool:
        if modality == "text":
            return not self.model_config.is_encoder_decoder
        most = self._limits.get(modality, 0)
        return most is None or bool(count <= most)
