"""Non-blocking downloads that no wait has yet made safe to read."""

from typing import NamedTuple

import torch

from synccount.simulated.order import Issued, Mark, issue
from synccount.simulated.residency import storage_of

_TAG = "_synccount_downloads"


class _Download(NamedTuple):
    issued: Issued
    first_byte: int
    end_byte: int


def _byte_range(tensor: torch.Tensor) -> tuple[int, int]:
    first = int(tensor.storage_offset())
    last = first + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return first * tensor.element_size(), (last + 1) * tensor.element_size()


class Downloads:
    """Each is noted on the storage that it writes to, so it is forgotten with that memory."""

    def __init__(self) -> None:
        self._pending: set[Issued] = set()

    @property
    def any_in_flight(self) -> bool:
        return bool(self._pending)

    def _in_flight(self, tensor: torch.Tensor) -> list[_Download]:
        return [each for each in getattr(storage_of(tensor), _TAG, ()) if each.issued in self._pending]

    def issue(self, target: torch.Tensor) -> None:
        self._pending.add(issued := issue())
        setattr(storage_of(target), _TAG, [*self._in_flight(target), _Download(issued, *_byte_range(target))])

    def land(self, done: Mark) -> None:
        self._pending -= {each for each in self._pending.copy() if each.is_within(done)}  # Any thread may wait.

    def still_write_to(self, tensor: torch.Tensor) -> bool:
        if not (downloads := self._in_flight(tensor)) or not tensor.numel():
            return False
        first, end = _byte_range(tensor)
        return any(each.first_byte < end and first < each.end_byte for each in downloads)
