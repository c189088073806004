"""The steps that every generation's adapter takes in the same way."""

import os

import torch

from modelcheck.device import ON_GPU

_LEAST_KV_CACHE_BYTES = 1 << 22
_USERS_LENGTH = 4096


def choose_platform(class_path: str) -> None:
    # The counter sees one thread, so the engine core must run in this one.
    os.environ.update(VLLM_ENABLE_V1_MULTIPROCESSING="0", VLLM_LOGGING_LEVEL="ERROR", VLLM_PLUGINS="")
    torch.backends.cudnn.allow_tf32 = False  # On a GPU, convolutions would not be fp32.
    import vllm.platforms

    vllm.platforms.builtin_platform_plugins = {"simulated": lambda: class_path}
    if not class_path.endswith(f".{type(vllm.platforms.current_platform).__name__}"):
        raise RuntimeError(f"vLLM chose {vllm.platforms.current_platform} before the adapter could")


def register_models(names: tuple[str, ...]) -> None:
    """Given a class, the registry does not inspect it in a subprocess, which would import all of vLLM again."""
    from vllm import ModelRegistry

    for name in names:
        ModelRegistry.register_model(name, ModelRegistry.models[name].load_model_cls())


def kv_cache_bytes(worker) -> int:
    """Room for a few sequences of the greatest length."""
    model, parallel = worker.model_config, worker.parallel_config
    heads = model.get_num_layers(parallel) * model.get_num_kv_heads(parallel)
    per_token = 2 * heads * model.get_head_size() * model.dtype.itemsize
    return max(_LEAST_KV_CACHE_BYTES, 4 * model.max_model_len * per_token)


def options_for_any(model: str, trust_remote_code: bool = False, length: int = _USERS_LENGTH) -> dict:
    """What a user's model needs to run under an adapter, and within a CPU's means."""
    from vllm.transformers_utils.config import get_config

    longest = getattr(get_config(model, trust_remote_code).get_text_config(), "max_position_embeddings", length)
    options = {"enforce_eager": True, "skip_mm_profiling": True, "max_model_len": min(longest, length)}
    return options | {"max_num_batched_tokens": 2048, "max_num_seqs": 16, "dtype": "auto" if ON_GPU else "float32"}


def engine_options(setup) -> dict:
    return {
        "dtype": "float32",
        "enforce_eager": True,
        "max_model_len": 512,
        "max_num_batched_tokens": setup.batch_tokens,
        "max_num_seqs": 4,
        "max_logprobs": -1,
        "enable_prefix_caching": False,
        "limit_mm_per_prompt": {"image": 4} if setup.model == "gemma3" else {"image": 4, "video": 1},
        "mm_processor_kwargs": setup.processor_kwargs,
        "use_tqdm_on_load": False,
    }
