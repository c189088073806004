"""All that bends vLLM to run without a GPU or its compiled kernels: one adapter for each generation."""

import functools
import gc
import importlib.metadata
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from modelcheck.adapters.base import Adapter
from modelcheck.family import chosen_families
from modelcheck.wire.definitions import BUNDLED, load, provided
from modelcheck.wire.offline import go_offline
from modelcheck.wire.releases import choose_adapter, installed_version
from modelcheck.wire.settings import SETTINGS

__all__ = ["Adapter", "NoAdapter", "adapter", "chosen_adapter", "collecting_no_garbage"]


class NoAdapter(RuntimeError):
    """No engine can run on this vLLM."""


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


@functools.cache
def chosen_adapter() -> Adapter:
    """The adapter for the vLLM on the path, which may not be activated yet."""
    go_offline()
    choice = choose_adapter(SETTINGS.project, installed_version())
    if not (SETTINGS.has_engine and choice.name):
        raise NoAdapter(f"No adapter serves vLLM {installed_version()}, so its engine cannot run without a GPU.")
    root = SETTINGS.project if choice.is_projects and SETTINGS.project else BUNDLED
    found: Adapter = provided(load(root, "adapters", choice.name), "ADAPTER", Adapter)
    return found


def _require_expected_build() -> None:
    import vllm

    version = importlib.metadata.version("vllm")
    expected = os.environ.get("MODELCHECK_VERSION", version)
    # vLLM's own build adds ".cpu" or the like to the metadata alone, and --plain-version keeps the whole label there.
    without_target = re.sub(r"[+.][a-z]\w*$", "", version)
    if version != expected or vllm.__version__ not in (version, without_target, version.partition("+")[0]):
        raise RuntimeError(f"Expected vLLM {expected}, but {vllm.__file__} says {vllm.__version__} ({version}).")


@functools.cache
def adapter() -> Adapter:
    """The activated adapter, with the pin's families imported once for all the forks of this process."""
    with collecting_no_garbage():
        (chosen := chosen_adapter()).activate()
        for each in (each for each in chosen_families() if each.auto_class):  # The others seldom run.
            with suppress(Exception):  # The family's own engine fails in the same way, and takes no other with it.
                chosen.register(each.architectures)
    _require_expected_build()
    return chosen


def import_for_forks() -> None:
    """Only without a GPU: importing vLLM asks the GPU's driver, after which a fork cannot use CUDA."""
    with collecting_no_garbage():
        for module in adapter().ENGINE_MODULES:
            with suppress(Exception):  # Each engine fails in the same way, with its family's name.
                importlib.import_module(module)
