"""All that bends vLLM to run without a GPU or its compiled kernels: one package for each generation.

An adapter is named after the release that it was written for, and never replaces code that a patch touches.
It provides:

    SERVES                 the releases that it runs, as a version specifier. The tool reads this line without
                           importing the adapter, so it is a plain string. The newest adapter is tried on later ones
    COVERS, STAND_INS      what a count includes and what is not vLLM's own, for the report
    ENCODER_METHOD         the name of the model's method that encodes images
    ENGINE_OPTIONS         what `vllm.LLM` and `vllm serve` need under this adapter, whatever the model
    GEMMA_IMAGES_ARE_CAUSAL  whether Gemma 3 attends causally over its image tokens, unlike transformers
    upstream_models(dir)   local checkpoints for model names that upstream's tests use
    activate()             called once, before anything else imports vLLM
    runs(setup)            whether the scenarios with this setup apply to the generation
    start(setup, folder)   a `vllm.LLM`
    prompt(setup, request) the request's text, with the marks for its media
    runner_of(llm)         its model runner
    is_read_back(site)     whether a sync is the read-back of sampled tokens
    micro.py               the `CASES` of `bench micro`
"""

import functools
import gc
import importlib
import importlib.metadata
import os
import pkgutil
import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from packaging.specifiers import SpecifierSet
from packaging.version import Version

HAS_ENGINE = not os.environ.get("MODELCHECK_NO_ENGINE")
"""False where the tool has found that no adapter serves, or the pin has turned the engine off."""


class NoAdapter(RuntimeError):
    """No engine can run on this vLLM."""


def _generation(name: str) -> Version:
    return Version(name.removeprefix("v").replace("_", "."))


def is_before(name: str) -> bool:
    """Whether the vLLM on the path is older than the release that a name such as v0_35 stands for."""
    return Version(importlib.metadata.version("vllm")).release < _generation(name).release


@contextmanager
def collecting_no_garbage() -> Iterator[None]:
    """For imports and engine starts, which make millions of lasting objects. Each collection would visit them all."""
    was_enabled = gc.isenabled()
    gc.disable()
    gc.freeze()  # vLLM also collects by hand.
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def _serving(version: Version) -> ModuleType:
    if HAS_ENGINE:
        names = sorted((module.name for module in pkgutil.iter_modules(__path__) if module.ispkg), key=_generation)
        for name in reversed(names):
            module = importlib.import_module(f"{__name__}.{name}")
            is_later = name == names[-1] and version > _generation(name)
            if is_later or SpecifierSet(module.SERVES).contains(version, prereleases=True):
                return module
    raise NoAdapter(f"No adapter serves vLLM {version}, so its engine cannot run without a GPU.")


@functools.cache
def adapter() -> ModuleType:
    """The activated adapter for the vLLM on the path."""
    version = importlib.metadata.version("vllm")
    with collecting_no_garbage():
        chosen = _serving(Version(version))
        chosen.activate()

    import vllm

    expected = os.environ.get("MODELCHECK_VERSION", version)
    # vLLM's own build adds ".cpu" or the like to the metadata alone.
    without_target = re.sub(r"[+.][a-z]\w*$", "", version)
    if version != expected or vllm.__version__ not in (version, without_target):
        raise RuntimeError(f"Expected vLLM {expected}, but {vllm.__file__} says {vllm.__version__} ({version}).")
    return chosen
