"""Running cases on the simulated device and on a GPU."""

import functools
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import torch

from synccount.backend import Device
from synccount.calibration import database
from synccount.calibration.cases import MODES, Case, count, row
from synccount.calibration.compare import NO_RULE, Trial
from synccount.calibration.resuming import Job
from synccount.calibration.rows import ROWS
from synccount.calibration.waiting import CudaQueue, Queue, host_waits
from synccount.device import open_device
from synccount.log import UnknownOperationError


def _cause(error: Exception) -> str:
    if isinstance(error, UnknownOperationError):
        return NO_RULE + ", ".join(error.operations)
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"


def simulated_count(case: Case) -> int | str:
    try:
        with open_device("simulated") as device:
            return count(device, case).count
    except Exception as error:  # One case that fails must not hide the others.
        return _cause(error)


def _open_cuda() -> AbstractContextManager[Device]:
    return open_device("cuda")


@dataclass(frozen=True)
class Gpu:
    """A test puts an imitation in its place."""

    open: Callable[[], AbstractContextManager[Device]] = _open_cuda
    queue: Queue = field(default_factory=CudaQueue)

    def trial(self, case: Case) -> Trial:
        simulated = simulated_count(case)
        with self.open() as device:
            try:
                log = count(device, case)
                with MODES[case.mode]():
                    waited = None if log.pageable and not log.count else host_waits(self.queue, case.prepare)
                found = Trial(case.statement, case.mode, simulated, log.count, waited)
            except Exception as error:
                found = Trial(case.statement, case.mode, simulated, _cause(error))
            # After a kernel's assertion, this and all later calls raise. That ends the process, and another goes on.
            self.queue.drain()
        return found


def _of_row(gpu: Gpu, statement: str) -> list[Trial]:
    return [gpu.trial(row(statement, mode)) for mode in MODES]


def _of_entry(gpu: Gpu, entry: Any) -> list[Trial]:
    try:
        cases = database.cases_of(entry)
    except Exception as error:
        return [Trial(entry.full_name, "inference", "no samples", _cause(error))]
    return [gpu.trial(case) for case in cases]


def _keep_quiet() -> None:
    warnings.simplefilter("ignore")  # The CUDA back end lets its own through.
    torch.set_num_threads(1)


def row_jobs(gpu: Gpu) -> Sequence[Job[list[Trial]]]:
    _keep_quiet()
    return [Job(statement, functools.partial(_of_row, gpu, statement)) for statement in ROWS]


def sample_jobs(gpu: Gpu) -> Sequence[Job[list[Trial]]]:
    entries = database.entries()
    _keep_quiet()
    return [Job(entry.full_name, functools.partial(_of_entry, gpu, entry)) for entry in entries]
