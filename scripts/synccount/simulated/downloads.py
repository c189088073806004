"""Non-blocking downloads that no wait has yet made safe to read."""

import itertools
from typing import NamedTuple

import torch

from synccount.simulated.residency import storage_of

_TAG = "_synccount_downloads"
_clock = itertools.count()


class _Download(NamedTuple):
    issued: int
    first_byte: int
    end_byte: int


def now() -> int:
    """A place in the order of the device's work. It holds from one opening of the device to the next."""
    return next(_clock)


def _byte_range(tensor: torch.Tensor) -> tuple[int, int]:
    first = int(tensor.storage_offset())
    last = first + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return first * tensor.element_size(), (last + 1) * tensor.element_size()


class Downloads:
    """Each is noted on the storage that it writes to, so it is forgotten with that memory."""

    def __init__(self) -> None:
        self._landed = self._latest = now()

    @property
    def any_in_flight(self) -> bool:
        return self._latest > self._landed

    def _in_flight(self, tensor: torch.Tensor) -> list[_Download]:
        return [each for each in getattr(storage_of(tensor), _TAG, ()) if each.issued > self._landed]

    def issue(self, target: torch.Tensor) -> None:
        self._latest = now()
        setattr(storage_of(target), _TAG, [*self._in_flight(target), _Download(self._latest, *_byte_range(target))])

    def land(self, issued_before: int) -> None:
        self._landed = max(self._landed, issued_before)

    def still_write_to(self, tensor: torch.Tensor) -> bool:
        if not (downloads := self._in_flight(tensor)) or not tensor.numel():
            return False
        first, end = _byte_range(tensor)
        return any(each.first_byte < end and first < each.end_byte for each in downloads)
