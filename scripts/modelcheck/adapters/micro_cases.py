"""What a case of `bench micro` is, and helpers for writing one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

OWN = ""
"""The name of the build's own function, among those that a case times."""
Calls = dict[str, Callable[[], object]]


@dataclass(frozen=True)
class Case:
    function: str
    input: str
    prepare: Callable[[torch.device, torch.dtype], Calls]
    """Makes the inputs, and returns the calls to time by name."""


def hollow(cls: type[torch.nn.Module], **attributes: object) -> Any:
    """A model with its own methods and just the given attributes: its weights would take gigabytes."""
    module = object.__new__(cls)
    torch.nn.Module.__init__(module)
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


def noise(*shape: int, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    """The same values in every process."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(device, dtype)
