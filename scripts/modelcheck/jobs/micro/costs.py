"""What one call costs: time, device operations, syncs, memory, and on a GPU the host's waiting."""

import functools
import itertools
import statistics
import time
from collections.abc import Callable

import torch
from torch._C._autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

import synccount
from modelcheck.device import ON_GPU
from modelcheck.wire.messages import Costs

Call = Callable[[], object]
_QUEUED_CYCLES = 100_000_000


def _finish() -> None:
    if ON_GPU:
        torch.cuda.synchronize()


def seconds(call: Call, times: int = 1) -> float:
    """For one call, with all the work that it has queued."""
    _finish()
    start = time.perf_counter()
    for _ in range(times):
        call()
    _finish()
    return (time.perf_counter() - start) / times


def _queue_work() -> None:
    torch.cuda._sleep(_QUEUED_CYCLES)


@functools.cache
def queued_seconds() -> float | None:
    return min(seconds(_queue_work) for _ in range(3)) if ON_GPU else None


def _blocked_seconds(call: Call) -> float:
    def held(earlier_work: Call) -> float:
        _finish()
        earlier_work()
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return max(0, statistics.median(held(_queue_work) - held(lambda: None) for _ in range(5)))


def on_gpu(call: Call) -> Costs:
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        seconds(call)
    peak = torch.cuda.max_memory_allocated() - before
    with synccount.count_syncs("cuda") as log:
        call()
    operations = sum(event.device_type == DeviceType.CUDA for event in profiler.events())
    return Costs(operations, log.count, peak, _blocked_seconds(call))


def on_cpu(call: Call, prepare_on_device: Callable[[], Call]) -> Costs:
    """The memory is the CPU's. Operations and syncs come from the same call on the simulated device."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        call()
    events = sorted(profiler.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    peak = max(itertools.accumulate((event.nbytes() for event in events if event.name() == "[memory]"), initial=0))
    with synccount.open_device("simulated") as device:
        simulated = prepare_on_device()
        simulated()  # As in a server, what is cached is there.
        with device.count() as log:
            simulated()
    return Costs(len(log.operations), log.count, peak, None)
