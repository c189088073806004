"""Whether the host truly waits, whatever torch says: is work that was queued before a call over when that returns?"""

import functools
import time
from collections.abc import Callable
from typing import Protocol

import torch

from synccount.calibration.cases import Call

_SHORTEST_SECONDS, _MARGIN, _CONFIRMATION = 0.004, 4, 8
_TIMED_CYCLES = 20_000_000


class Queue(Protocol):
    def now(self) -> float:
        """The host's clock, in seconds."""

    def drain(self) -> None: ...

    def occupy(self, seconds: float) -> Callable[[], bool]:
        """Queue work that takes so long. The result tells, without waiting, whether it has ended."""


class CudaQueue:
    """The current stream, kept busy by a kernel that spins."""

    @functools.cached_property
    def _cycles_per_second(self) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(_TIMED_CYCLES)  # This one loads the kernel, and wakes the GPU's clock up.
        start.record()
        torch.cuda._sleep(_TIMED_CYCLES)
        end.record()
        end.synchronize()
        return float(1000 * _TIMED_CYCLES / start.elapsed_time(end))

    def now(self) -> float:
        return time.perf_counter()

    def drain(self) -> None:
        torch.cuda.synchronize()

    def occupy(self, seconds: float) -> Callable[[], bool]:
        cycles, ended = int(seconds * self._cycles_per_second), torch.cuda.Event()
        torch.cuda._sleep(cycles)
        ended.record()
        return ended.query


def host_waits(queue: Queue, prepare: Callable[[], Call]) -> bool:
    """A call that returns before the work ends has not waited. One that outlasts it may only be slow.

    So the work is several times as long as the call on an idle device, and a wait must show with longer work too.
    """

    def outlasts(seconds: float) -> bool:
        call = prepare()
        queue.drain()
        has_ended = queue.occupy(seconds)
        call()
        return has_ended()

    call = prepare()
    queue.drain()
    start = queue.now()
    call()
    seconds = max(_SHORTEST_SECONDS, _MARGIN * (queue.now() - start))
    return outlasts(seconds) and outlasts(_CONFIRMATION * seconds)
