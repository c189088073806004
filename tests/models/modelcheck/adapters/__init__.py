"""All that bends vLLM to run without a GPU or its compiled kernels: one package for each generation.

An adapter is named after its first release, and never replaces code that a patch touches. It provides:

    COVERS, STAND_INS      what a count includes and what is not vLLM's own, for the report
    ENCODER_METHOD         the name of the model's method that encodes images
    ENGINE_OPTIONS         what `vllm.LLM` and `vllm serve` need under this adapter, whatever the model
    GEMMA_IMAGES_ARE_CAUSAL  whether Gemma 3 attends causally over its image tokens, unlike transformers
    UPSTREAM_TESTS         node ids in the sdist that cover the patched files and download nothing
    upstream_models(dir)   local checkpoints for the model names that those tests use
    activate()             called once, before anything else imports vLLM
    runs(setup)            whether the scenarios with this setup apply to the generation
    start(setup, folder)   a `vllm.LLM`
    runner_of(llm)         its model runner
    is_read_back(site)     whether a sync is the read-back of sampled tokens
    micro.py               the `CASES` of `bench micro`
"""

import functools
import importlib
import importlib.metadata
import os
import pkgutil
import re
from types import ModuleType

from packaging.version import Version


def _generation(name: str) -> Version:
    return Version(name.removeprefix("v").replace("_", "."))


@functools.cache
def adapter() -> ModuleType:
    """The activated adapter for the vLLM on the path: the newest that is not newer than it."""
    version = importlib.metadata.version("vllm")
    names = sorted((module.name for module in pkgutil.iter_modules(__path__) if module.ispkg), key=_generation)
    fitting = [name for name in names if _generation(name) <= Version(version)]
    if not fitting:
        raise RuntimeError(f"There is no adapter for vLLM {version}; the oldest is {names[0]}.")
    chosen = importlib.import_module(f"{__name__}.{fitting[-1]}")
    chosen.activate()

    import vllm

    expected = os.environ.get("MODELCHECK_VERSION", version)
    # vLLM's own build adds ".cpu" or the like to the metadata alone.
    without_target = re.sub(r"[+.][a-z]\w*$", "", version)
    if version != expected or vllm.__version__ not in (version, without_target):
        raise RuntimeError(f"Expected vLLM {expected}, but {vllm.__file__} says {vllm.__version__} ({version}).")
    return chosen
