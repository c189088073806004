"""The steps that every generation's adapter takes in the same way."""

import os


def choose_platform(class_path: str) -> None:
    # The counter sees one thread, so the engine core must run in this one.
    os.environ.update(VLLM_ENABLE_V1_MULTIPROCESSING="0", VLLM_LOGGING_LEVEL="ERROR", VLLM_PLUGINS="")
    import vllm.platforms

    vllm.platforms.builtin_platform_plugins = {"simulated": lambda: class_path}
    if not class_path.endswith(f".{type(vllm.platforms.current_platform).__name__}"):
        raise RuntimeError(f"vLLM chose {vllm.platforms.current_platform} before the adapter could")


def register_models(names: tuple[str, ...]) -> None:
    """Given a class, the registry does not inspect it in a subprocess, which would import all of vLLM again."""
    from vllm import ModelRegistry

    for name in names:
        ModelRegistry.register_model(name, ModelRegistry.models[name].load_model_cls())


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
