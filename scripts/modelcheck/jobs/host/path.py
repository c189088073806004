"""One request through vLLM's own front end, with the CPU time of each stage."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch

from modelcheck.adapters.base import FrontEnd
from modelcheck.device import ON_GPU
from modelcheck.jobs.host.staging import AbsentGpu
from modelcheck.pixels import over_the_wire
from modelcheck.wire.messages import HOST_STAGES, HostSample

_ROOM_BYTES = 1 << 30


@contextmanager
def _timing(seconds: dict[str, float], stage: str, owner: type, name: str) -> Iterator[None]:
    """By thread, since the front end may decode several pictures at once."""
    function = getattr(owner, name)

    def timed(*args: Any, **kwargs: Any) -> Any:
        start = time.thread_time()
        try:
            return function(*args, **kwargs)
        finally:
            seconds[stage] += time.thread_time() - start

    with mock.patch.object(owner, name, timed):
        yield


def _on_gpu(stage: Callable[[], object]) -> tuple[float, float]:
    """The host's CPU seconds, and those from its start until the GPU has uploaded and finished."""
    torch.cuda.synchronize()
    cpu, wall = time.process_time(), time.perf_counter()
    stage()
    cpu = time.process_time() - cpu
    torch.cuda.synchronize()
    return cpu, time.perf_counter() - wall


@functools.cache
def _room() -> torch.Tensor:
    """Where the engine receives a request."""
    return torch.zeros(_ROOM_BYTES, dtype=torch.uint8)


class Sampler:
    """All threads count, so work that has only moved to another is still seen."""

    def __init__(self, front_end: FrontEnd, messages: list[dict[str, Any]], is_seen: bool, pool: torch.Tensor) -> None:
        """`pool` stands for pinned memory, which a server reuses."""
        self._room = _room()
        self._front_end, self._messages, self._is_seen, self._pool = front_end, messages, is_seen, pool
        front_end.forget()
        first = front_end.request(messages)
        self._cached = over_the_wire(first)[0] if is_seen else None  # What the engine's cache would give.

    def sample(self) -> HostSample:
        from vllm.multimodal.hasher import MultiModalHasher

        front_end, seconds = self._front_end, defaultdict[str, float](float)

        def timed(stage: str, call: Callable[[], Any]) -> Any:
            start = time.process_time()
            result = call()
            seconds[stage] += time.process_time() - start
            return result

        if not self._is_seen:
            front_end.forget()
        with ExitStack() as stack:
            for decoder in front_end.decoders:
                stack.enter_context(_timing(seconds, "decode", decoder, "load_bytes"))
            stack.enter_context(_timing(seconds, "hash", MultiModalHasher, "hash_kwargs"))
            request = timed("processor", lambda: front_end.request(self._messages))
        seconds["processor"] -= seconds["decode"] + seconds["hash"]
        if not self._is_seen and any(feature.data is None for feature in request.mm_features or ()):
            raise RuntimeError("A cache has answered for a new item.")
        received, bytes_sent = timed("serialisation", lambda: over_the_wire(request, self._room))

        pageable, upload = (None, 0.0) if ON_GPU else (0, None)
        if received.mm_features:
            timed("positions", lambda: front_end.positions(self._cached or received))
        if received.mm_features and not self._is_seen:  # Otherwise the engine has the encoder's output, too.
            if ON_GPU:
                seconds["staging"], upload = _on_gpu(lambda: front_end.stage(received))
            else:
                with AbsentGpu(self._pool) as gpu:
                    timed("staging", lambda: front_end.stage(received))
                seconds["staging"] -= gpu.device_seconds
                pageable = gpu.pageable_bytes
        return HostSample({stage: seconds[stage] for stage in HOST_STAGES}, bytes_sent, pageable, upload)
