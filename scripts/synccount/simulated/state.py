"""The simulated device's state, shared by its two modes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from synccount.backend import Device
from synccount.frames import caller
from synccount.log import Kind, Place, SyncLog
from synccount.moves import is_dense
from synccount.simulated import order
from synccount.simulated.downloads import Downloads
from synccount.simulated.residency import is_mapped, memory_of
from synccount.simulated.rules import OLDEST, rules_for
from synccount.simulated.uploads import Uploads


class Call(NamedTuple):
    """What the operators beneath the running Python call need to know about it."""

    target: bool | None = None
    """Whether its `device` argument names the GPU; None if it has none."""
    has_device_input: bool = False
    is_indexing: bool = False


class Simulation(Device):
    name = "simulated"

    def __init__(self) -> None:
        super().__init__(str(torch.__version__))
        major, minor = map(int, self.torch.split(".")[:2])
        if (major, minor) < OLDEST:
            raise RuntimeError(f"The sync rules start at torch {OLDEST[0]}.{OLDEST[1]}; this is {self.torch}.")
        self.rules = rules_for((major, minor))
        self.call = Call()
        self.unobserved = False
        self.in_kernel = False
        self.downloads = Downloads()
        self._uploads = Uploads()

    @contextmanager
    def looking_away(self) -> Iterator[None]:
        """Run plain CPU torch."""
        previous, self.unobserved = self.unobserved, True
        try:
            yield
        finally:
            self.unobserved = previous

    @contextmanager
    def kernel(self, name: str, *tensors: torch.Tensor) -> Iterator[None]:
        self.launch(name)
        previous, self.in_kernel = self.in_kernel, True
        try:
            with self.using(tensors, name), self.looking_away():
                yield
        finally:
            self.in_kernel = previous

    @contextmanager
    def using(self, tensors: Iterable[torch.Tensor], op: str) -> Iterator[None]:
        """A kernel reads mapped host memory only when its turn comes, as an upload does."""
        mapped = [tensor for tensor in tensors if is_mapped(tensor) and tensor.numel()] if self._logs else []
        with self.looking_away():
            for tensor in mapped:
                self._uploads.issue(tensor, f"{op} (from mapped memory)", caller(), self._logs)
        yield
        with self.looking_away():
            for tensor in mapped:
                self._uploads.accept(tensor)

    def launch(self, op: str) -> None:
        for log in self._logs:
            log.operations.append(op)

    def record(self, kind: Kind, op: str, count: int = 1, place: Place | None = None) -> None:
        super().record(kind, op, count, place)
        if kind == "sync" and count:  # An operation that blocks waits for its own stream.
            self.land(order.work_of(order.thread.stream))

    def wait_for(self, work: order.Mark, op: str) -> None:
        super().record("sync", op)
        self.land(work)

    def land(self, done: order.Mark) -> None:
        """The host has learnt that this work has ended."""
        self.downloads.land(done)
        if self.on_own_thread():
            with self.looking_away():
                self._uploads.land(done)

    def read_on_host(self, tensors: Iterable[torch.Tensor], op: str) -> None:
        if self.downloads.any_in_flight:
            with self.looking_away():
                self.record("unawaited", op, any(map(self.downloads.still_write_to, tensors)))

    def transfer(self, host: torch.Tensor, op: str, *, upload: bool, non_blocking: bool) -> None:
        """Account for a copy between the device and `host`."""
        if not host.numel():
            return
        op = f"{op} ({'upload' if upload else 'download'})"
        self.launch(op)
        if not non_blocking:
            self.record("sync", op)
        elif memory_of(host) != "pinned":
            self.record("pageable", op)
        elif not is_dense(host):
            self.record("pageable", f"{op}, not dense")
        elif not upload:
            self.downloads.issue(host)
        elif self._logs:
            with self.looking_away():
                self._uploads.issue(host, op, caller(), self._logs)

    def _end_of_count(self, log: SyncLog) -> None:
        with self.looking_away():
            self._uploads.close(log)
