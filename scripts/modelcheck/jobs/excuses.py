"""Upstream's excuses: the `with gpu_sync_allowed():` blocks, inside which its own check on GPUs lets a sync pass."""

import importlib.util
import inspect
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import synccount
from synccount.frames import caller

_MODULE = "vllm.utils.gpu_sync_debug"


class Excuses:
    """What `gpu_sync_allowed()` returns while this notes."""

    def __init__(self, *, exist: bool) -> None:
        self.entered = Counter[tuple[str, int]]()
        """The syncs inside each block that ran, by its file and line."""
        self._exist, self._open, self._outside = exist, list[tuple[str, int]](), set[tuple[str, int]]()

    def __enter__(self) -> None:
        frame = inspect.currentframe()
        assert frame
        assert frame.f_back
        self._open.append((frame.f_back.f_code.co_filename, frame.f_back.f_lineno))
        self.entered[self._open[-1]] += 0

    def __exit__(self, *exception: object) -> None:
        self._open.pop()

    def note(self, file: str, line: int, count: int) -> None:
        self.entered.update(dict.fromkeys(self._open, count))
        if not self._open:
            self._outside.add((file, line))

    def covers(self, file: str, line: int) -> bool | None:
        """Whether every sync at that line was inside a block. None for a release that has no such blocks."""
        return (file, line) not in self._outside if self._exist else None


@contextmanager
def watching_syncs(device: synccount.Device, note: Any) -> Iterator[None]:
    """Call `note(file, line, count)` for each sync, while the code that blocks is still on the stack."""
    record = device.record

    def noted(kind: Any, op: str, count: int = 1, place: Any = None) -> None:
        if count:
            here = inspect.currentframe()
            place = place or caller(here.f_back if here else None)
            if kind == "sync":
                note(place.file, place.line, count)
        record(kind, op, count, place)

    with mock.patch.object(device, "record", noted):
        yield


@contextmanager
def noting_excuses(device: synccount.Device) -> Iterator[Excuses]:
    if not (importlib.util.find_spec(_MODULE) and hasattr(importlib.import_module(_MODULE), "_NOOP_CM")):
        yield Excuses(exist=False)
        return
    with mock.patch(f"{_MODULE}._NOOP_CM", excuses := Excuses(exist=True)), watching_syncs(device, excuses.note):
        yield excuses
