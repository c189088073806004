"""Stand-ins for the parts of `torch.cuda` that ordinary code calls. Work is done at once; `order` keeps its place."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch

from synccount.backend import current
from synccount.moves import GPU
from synccount.simulated import hardware, order
from synccount.simulated.legacy_types import CUDA_TYPES
from synccount.simulated.state import Simulation


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


def _simulation() -> Simulation | None:
    """Looked up on each call: a model may keep an event from an earlier opening of the device."""
    return device if isinstance(device := current(), Simulation) else None


def _wait(work: order.Mark, op: str) -> None:
    if device := _simulation():
        device.wait_for(work, op)


def _report_done(work: order.Mark) -> bool:
    """Asking does not block, and after the answer the copies are as safe as after a wait."""
    if device := _simulation():
        device.land(work)
    return True


class Event:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.work = order.Mark()

    def record(self, stream: "Stream | None" = None) -> None:
        self.work = order.work_of((stream or _current_stream()).stream_id)

    def wait(self, stream: "Stream | None" = None) -> None:
        order.make_wait((stream or _current_stream()).stream_id, self.work)

    def synchronize(self) -> None:
        _wait(self.work, "Event.synchronize")

    def query(self) -> bool:
        return _report_done(self.work)


class Stream:
    device, device_index, device_type = GPU, 0, 1

    def __init__(self, *args: Any, stream_id: int | None = None, **kwargs: Any) -> None:
        self.stream_id = order.new_stream() if stream_id is None else stream_id
        self._outer: list[int] = []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.stream_id == self.stream_id

    def __hash__(self) -> int:
        return self.stream_id

    def __enter__(self) -> "Stream":
        self._outer.append(order.thread.stream)
        _set_stream(self.stream_id)
        return self

    def __exit__(self, *error: object) -> None:
        _set_stream(self._outer.pop())

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: "Stream") -> None:
        stream.record_event().wait(self)

    def synchronize(self) -> None:
        _wait(order.work_of(self.stream_id), "Stream.synchronize")

    def query(self) -> bool:
        return _report_done(order.work_of(self.stream_id))

    def is_capturing(self) -> bool:
        return False

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event


def _current_stream(device: object = None) -> Stream:
    return Stream(stream_id=order.thread.stream)


def _set_stream(stream_id: int, **device: int) -> None:
    order.thread.stream = stream_id


@contextmanager
def fake_runtime() -> Iterator[None]:
    replacements: dict[str, Any] = {
        # Code that picks its device by asking must pick this one, or it would count 0 on the CPU.
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "set_device": hardware.no_op(),
        "empty_cache": hardware.no_op(),
        "is_bf16_supported": lambda including_emulation=True: True,
        "is_current_stream_capturing": lambda: False,
        "get_rng_state": lambda device="cuda": torch.get_rng_state(),  # The device draws the CPU's numbers.
        "set_rng_state": lambda new_state, device="cuda": torch.set_rng_state(new_state),
        "Stream": Stream,
        "Event": Event,
        "current_stream": _current_stream,
        "default_stream": lambda device=None: Stream(stream_id=order.DEFAULT_STREAM),
        "_set_stream_by_id": _set_stream,  # Beneath `set_stream`, which a library may have wrapped.
        "synchronize": lambda device=None: _wait(order.all_work(), "cuda.synchronize"),
    }
    with (
        mock.patch.multiple(torch.cuda, **replacements, **hardware.for_cuda(), **CUDA_TYPES),
        mock.patch.multiple(torch.cuda.device, __enter__=_nothing, __exit__=_nothing),
        mock.patch.multiple(torch, Event=Event, Stream=Stream),
        mock.patch.multiple(
            torch.accelerator,
            synchronize=lambda device=None: _wait(order.all_work(), "accelerator.synchronize"),
            current_stream=lambda device=None: _current_stream(),
            current_device_index=lambda: 0,
            set_stream=lambda stream: _set_stream(stream.stream_id),
            set_device_index=hardware.no_op(),
            is_available=lambda: True,
            **hardware.for_accelerator(),
        ),
    ):
        yield
