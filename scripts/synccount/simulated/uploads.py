"""Pinned memory that the device may still be reading: a non-blocking upload's source, or a kernel's mapped input."""

import ctypes
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch

from synccount.log import Place, SyncLog
from synccount.simulated.order import Issued, Mark, issue
from synccount.simulated.residency import storage_of


def _bytes_of(tensor: torch.Tensor) -> bytes:
    flat = tensor.detach().reshape(-1).clone(memory_format=torch.contiguous_format).view(torch.uint8)
    return ctypes.string_at(flat.data_ptr(), flat.numel())


@dataclass
class _Upload:
    source: torch.Tensor
    sent: bytes
    issued: Issued
    op: str
    place: Place
    logs: list[SyncLog]
    """The counts that saw it issued and have not ended."""


class Uploads:
    """A GPU may read a source at any time until a wait covers the read, so the source must stay the same till then.

    Comparing bytes also catches writes through numpy, which no torch mode sees. The caller must be looking away.
    """

    def __init__(self) -> None:
        self._in_flight: list[_Upload] = []

    def issue(self, source: torch.Tensor, op: str, place: Place, logs: Iterable[SyncLog]) -> None:
        self.check(source)  # A later upload from this memory may put the first one's bytes back.
        self._in_flight.append(_Upload(source, _bytes_of(source), issue(), op, place, list(logs)))

    def check(self, memory: torch.Tensor) -> None:
        self._check(lambda upload: storage_of(upload.source) is storage_of(memory))

    def accept(self, memory: torch.Tensor) -> None:
        """The device itself may have written to this memory, which it does in order."""
        for upload in self._in_flight:
            if storage_of(upload.source) is storage_of(memory):
                upload.sent = _bytes_of(upload.source)

    def land(self, done: Mark) -> None:
        self._check(lambda upload: upload.issued.is_within(done))
        self._in_flight = [upload for upload in self._in_flight if not upload.issued.is_within(done)]

    def close(self, log: SyncLog) -> None:
        """The end of a count is no wait: to the counts around it, its uploads are still in flight."""
        self._check(lambda upload: log in upload.logs)
        for upload in self._in_flight:
            upload.logs = [each for each in upload.logs if each is not log]
        self._in_flight = [upload for upload in self._in_flight if upload.logs]

    def _check(self, is_meant: Callable[[_Upload], bool]) -> None:
        for upload in self._in_flight:
            if upload.logs and is_meant(upload) and _bytes_of(upload.source) != upload.sent:
                for log in upload.logs:
                    log.add("overwritten", upload.place, upload.op, 1)
                upload.logs = []
