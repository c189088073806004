"""Timing vLLM's batching of a request's tensors as far as the upload, on a machine with no GPU."""

import time
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from synccount.moves import as_device, parse_move

_META = torch.device("meta")


class AbsentGpu(TorchFunctionMode):
    """Tensors that go to "cuda" become meta tensors, and the time of all that is done to them is kept apart.

    Pinned memory comes from `pool`, which has been written to before, as torch's own cache of it has.
    """

    def __init__(self, pool: torch.Tensor) -> None:
        self.device_seconds = 0.0
        self.pageable_bytes = 0
        """Uploaded from memory that is not pinned. The driver's own copy of these is not timed."""
        self._pool, self._used = pool, 0

    def _pinned_like(self, tensor: torch.Tensor) -> torch.Tensor:
        start, self._used = self._used, self._used + -(-tensor.nbytes // 64) * 64
        return self._pool[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape)

    def _is_pinned(self, tensor: torch.Tensor) -> bool:
        return tensor.untyped_storage().data_ptr() == self._pool.untyped_storage().data_ptr()

    def _on_device(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        start = time.process_time()
        result = func(*args, **kwargs)
        self.device_seconds += time.process_time() - start
        return result

    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "pin_memory":
            return self._pinned_like(args[0]).copy_(args[0])
        if name == "is_pinned":
            return self._is_pinned(args[0])
        if kwargs.pop("pin_memory", False):
            pinned = self._pinned_like(func(*args, **kwargs | {"device": _META}))
            return pinned.zero_() if "zeros" in name else pinned
        device = parse_move(name, args[1:], kwargs, lambda each: each.device).device if name == "to" else None
        if device is not None and device.type == "cuda":
            if args[0].is_cpu and not self._is_pinned(args[0]):
                self.pageable_bytes += args[0].nbytes
            return self._on_device(args[0].to, _META)
        if kwargs.get("device") is not None and as_device(kwargs["device"]).type == "cuda":
            return self._on_device(func, *args, **kwargs | {"device": _META})
        operands = torch.utils._pytree.tree_leaves((args, kwargs))
        if any(isinstance(each, torch.Tensor) and each.is_meta for each in operands):
            return self._on_device(func, *args, **kwargs)
        return func(*args, **kwargs)
