"""Where a tensor is said to be. The tag sits on the storage, so views and `.data` share it."""

from collections.abc import Iterable, Iterator
from typing import Literal, cast

import torch

Memory = Literal["device", "pinned", "pageable"]

_TAG, _MAPPED = "_synccount_memory", "_synccount_mapped"


def storage_of(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    with torch._C.DisableTorchFunction():
        try:
            return tensor.untyped_storage()
        except NotImplementedError:  # Sparse tensors have none.
            return None


def memory_of(tensor: torch.Tensor) -> Memory:
    return cast("Memory", getattr(storage_of(tensor), _TAG, "pageable"))


def on_device(value: object) -> bool:
    return isinstance(value, torch.Tensor) and memory_of(value) == "device"


def place(tensor: torch.Tensor, memory: Memory) -> torch.Tensor:
    if (storage := storage_of(tensor)) is None:
        raise NotImplementedError(f"The simulated device cannot hold {tensor.layout} tensors.")
    place_storage(storage, memory)
    return tensor


def place_storage(storage: torch.UntypedStorage, memory: Memory) -> torch.UntypedStorage:
    setattr(storage, _TAG, memory)
    return storage


def mapped(host: torch.Tensor) -> torch.Tensor:
    """Unified addressing: the same memory under a second storage, which is on the device."""
    view = place(torch.from_numpy(host.numpy()), "device")
    setattr(storage_of(view), _MAPPED, True)
    return view


def is_mapped(tensor: torch.Tensor) -> bool:
    return hasattr(storage_of(tensor), _MAPPED)


def storage_on_device(storage: object) -> bool:
    return getattr(storage, _TAG, None) == "device"


def tensors_in(values: Iterable[object]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)
        elif isinstance(value, dict):
            yield from tensors_in(value.values())


def place_results(result: object, inputs: list[torch.Tensor]) -> None:
    """Put what an operation returned on the device, except for views of its inputs."""
    known = {id(storage_of(tensor)) for tensor in inputs}
    for tensor in tensors_in([result]):
        if id(storage_of(tensor)) not in known:
            place(tensor, "device")
