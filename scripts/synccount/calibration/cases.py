"""One thing to count, and counting it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch

from synccount.backend import Device
from synccount.calibration.rows import operands
from synccount.log import SyncLog

MODES = {"grad": torch.enable_grad, "inference": torch.inference_mode}
"""torch dispatches composite operators differently under each."""

Call = Callable[[], object]


@dataclass(frozen=True)
class Case:
    statement: str
    mode: str
    prepare: Callable[[], Call]
    """Puts new operands on the open device, since the call that it returns may change them."""


def row(statement: str, mode: str) -> Case:
    return Case(statement, mode, lambda: functools.partial(exec, statement, operands()))


def count(device: Device, case: Case) -> SyncLog:
    with MODES[case.mode]():
        # A GPU loads kernels and sets libraries up on first use, which is no part of an operation's cost.
        case.prepare()()
        call = case.prepare()
        with device.count() as log:
            call()
    return log
