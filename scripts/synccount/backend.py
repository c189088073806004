"""The interface that both back ends share, and which of them is open."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from synccount.log import Kind, Place, SyncLog

if TYPE_CHECKING:
    import torch

_open: "Device | None" = None


class Device(ABC):
    """An open back end. It sees the thread that opened it, and no other."""

    name: str

    def __init__(self, torch_version: str) -> None:
        self.torch = torch_version
        self.declared: dict[str, int] = {}
        self._thread = threading.get_ident()
        self._logs: list[SyncLog] = []

    @abstractmethod
    def activate(self) -> AbstractContextManager[None]:
        """Hook into torch for the length of the context."""

    @contextmanager
    def count(self) -> Iterator[SyncLog]:
        """Count the block's syncs. Counts may nest; each sees all that happens inside it."""
        if not self.on_own_thread():
            raise RuntimeError("The device was opened by another thread, and sees only that one.")
        log = SyncLog(self.name, self.torch)
        self._logs.append(log)
        try:
            yield log
        finally:
            self._end_of_count(log)
            self._logs.remove(log)
        log.require_known()

    def declare(self, op: str, syncs: int = 0) -> None:
        """Tell the simulation how often an operator such as "mylib::fused" blocks. A GPU needs no telling."""
        self.declared[op] = syncs

    @contextmanager
    def kernel(self, name: str, *tensors: "torch.Tensor") -> Iterator[None]:
        """Mark a block as a stand-in for one kernel that does not block. `tensors` are its arguments.

        The simulation does not look inside: there, every tensor is a CPU tensor, and the ones that torch
        operations return are on the device afterwards. On a GPU the block is counted like any other.
        """
        yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the block out of every count that is running."""
        running, self._logs = self._logs, []
        try:
            yield
        finally:
            self._logs = running

    def _end_of_count(self, log: SyncLog) -> None:  # noqa: B027
        """A back end's last chance to record."""

    def on_own_thread(self) -> bool:
        return threading.get_ident() == self._thread

    def record(self, kind: Kind, op: str, count: int = 1, place: Place | None = None) -> None:
        if count and self._logs and self.on_own_thread():
            from synccount.frames import caller

            for log in self._logs:
                log.add(kind, place or caller(), op, count)


def current() -> Device | None:
    """The open device, if there is one."""
    return _open


@contextmanager
def as_current(device: Device) -> Iterator[None]:
    global _open
    _open = device
    try:
        yield
    finally:
        _open = None
