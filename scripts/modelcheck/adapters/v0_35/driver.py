"""What a GPU's driver would provide: the properties of a GPU, memory figures, and launches of Triton kernels."""

import dataclasses
import functools
import math
import os
import types
from collections.abc import Callable, Collection
from typing import Any
from unittest import mock

import torch

from modelcheck.adapters.v0_35 import wide_kernels
from modelcheck.device import opened_device
from synccount.simulated import hardware

_MOST_PROGRAMS = 64
"""The interpreter takes milliseconds for each. Beyond this many, a stand-in runs if there is one."""
_interprets: Callable[[Any], bool] | None = None


def accept_every_kernel(interprets: Callable[[Any], bool]) -> None:
    """A launch never blocks. A kernel that `interprets` turns down only makes its tensors' values small."""
    global _interprets
    _interprets = interprets


def _spare_the_interpreter() -> None:
    """Most of its time would go to work around the small kernels, none of which changes a result."""
    from triton.runtime import interpreter

    # Only a debug build acts on these checks.
    builder = interpreter.interpreter_builder
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
    # It copies the arguments to the host and back, and the simulated device's memory is the host's.
    interpreter.GridExecutor._init_args_hst = lambda self, args, kwargs: (args, kwargs)
    interpreter.GridExecutor._restore_args_dev = lambda self, *copies: None
    # It swaps the language's functions for its own around every call. Nothing is compiled here, so they can stay.
    swap = interpreter._patch_lang

    @functools.cache
    def swap_for_good(kernel: Any) -> Any:
        swap(kernel)
        return types.SimpleNamespace(restore=lambda: None)

    interpreter._patch_lang = swap_for_good


def simulate(declared: Collection[str]) -> None:
    # With no visible device, vLLM keeps Triton on although it finds no driver.
    os.environ.update(TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")
    from triton.runtime import driver as drivers
    from triton.runtime.interpreter import GridExecutor, InterpretedFunction
    from triton.runtime.jit import JITFunction

    # Triton would believe torch that there is a GPU, and look for its driver.
    type(drivers).active = mock.PropertyMock(side_effect=RuntimeError("Triton has no driver on the simulated device"))
    # torch has imported Triton's own helpers, such as tl.rand, before the variable was set.
    interpreted = functools.cache(InterpretedFunction)
    JITFunction.__call__ = lambda self, *args, **kwargs: interpreted(self.fn)(*args, **kwargs)
    _spare_the_interpreter()
    interpret = GridExecutor.__call__

    def launch(self: Any, *args: Any, **kwargs: Any) -> Any:
        name, device = self.fn.__name__, opened_device()
        if name not in declared and _interprets is None:
            device.record("unknown", f"the Triton kernel {name}, which is not among the adapter's KERNELS")
        tensors = [each for each in (*args, *kwargs.values()) if isinstance(each, torch.Tensor)]
        if any(each.numel() and not each.is_cuda for each in tensors):
            raise RuntimeError(f"{name} needs all its tensors on the device")
        with device.kernel(name, *tensors):
            if name in wide_kernels.STAND_INS and math.prod(self.grid) > _MOST_PROGRAMS:
                return wide_kernels.STAND_INS[name](*args)
            if _interprets is None or _interprets(self.fn):
                return interpret(self, *args, **kwargs)
            for each in tensors:  # Its outputs are uninitialised, and a NaN would stop the sampler.
                if each.is_floating_point():
                    each.nan_to_num_().clamp_(-1, 1)
            return None

    GridExecutor.__call__ = launch
    hardware.PROPERTIES.multi_processor_count = 1  # Some launches have a program for each.
    # vLLM also asks before the device is open.
    vars(torch.cuda)["get_device_properties"] = hardware.properties
    vars(torch.accelerator).update(hardware.for_accelerator())
