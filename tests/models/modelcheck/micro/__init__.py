"""The process that `bench micro` runs for each build. Each adapter has the cases for its generation."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

OWN = ""
"""The name of the build's own function, among those that a case times."""


@dataclass(frozen=True)
class Case:
    function: str
    input: str
    prepare: Callable[[torch.device, torch.dtype], dict[str, Callable[[], object]]]
    """Makes the inputs, and returns the calls to time by name."""


def hollow(cls: type, **attributes: object) -> torch.nn.Module:
    """A model with its own methods and just the given attributes: its weights would take gigabytes."""
    module = object.__new__(cls)
    torch.nn.Module.__init__(module)
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


def noise(*shape: int, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    """The same values in every process."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(device, dtype)
