"""Upstream's own check on a GPU, `VLLM_GPU_SYNC_CHECK=warn`, switched on for the length of a block.

It cannot be on during a count: both take torch's warnings for themselves, and its wrappers would be every copy's site.
"""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from synccount import SyncLog
from synccount.cuda import WARNING
from synccount.frames import caller

_IMPLICIT = "Implicit GPU<->CPU sync detected"
_ADAPTERS = Path(__file__).parents[1]


@contextmanager
def _switched_on(check: Any) -> Iterator[None]:
    """The variable is read on import. Upstream's comment there tells tests to set this attribute instead."""
    with (
        mock.patch.multiple(check, _SYNC_CHECK_MODE="warn", _sync_check_enabled=False, _copy_checkers_installed=False),
        mock.patch.multiple(torch.Tensor, to=torch.Tensor.to, cuda=torch.Tensor.cuda, copy_=torch.Tensor.copy_),
    ):
        check.enable_gpu_sync_check()
        yield


@contextmanager
def _noting_warnings(check: Any) -> Iterator[SyncLog]:
    log = SyncLog("cuda", str(torch.__version__))
    with warnings.catch_warnings():
        show = warnings.showwarning

        def note(message: Warning | str, category: type[Warning], filename: str, *args: Any, **kwargs: Any) -> None:
            place = caller(sys._getframe(1), skipping=check.__file__)
            if Path(place.file).is_relative_to(_ADAPTERS):  # A stand-in's syncs are not vLLM's.
                return
            if WARNING in str(message):
                log.add("sync", place, "sync", 1)
            elif _IMPLICIT not in str(message):
                show(message, category, filename, *args, **kwargs)
            elif filename == place.file:  # The open device calls upstream's wrapper a second time.
                log.add("sync", place, "pageable copy", 1)

        warnings.showwarning = note
        warnings.filterwarnings("always", message=f".*{_IMPLICIT}")
        yield log


@contextmanager
def checking(worker: Any) -> Iterator[SyncLog]:
    """The log gets what the check warns of in the worker's steps: all that blocks outside `gpu_sync_allowed()`."""
    from vllm.utils import gpu_sync_debug as check

    with _switched_on(check), ExitStack() as stack:
        with warnings.catch_warnings(record=True) as heard:
            check.with_gpu_sync_check(torch.ones(1, device="cuda").item)()
        if not any(WARNING in str(each.message) for each in heard):
            raise RuntimeError("Upstream's sync check let a read-back pass, so its silence would mean nothing.")
        for name in ("execute_model", "sample_tokens"):  # Its decorator did nothing to them while it was off.
            stack.enter_context(mock.patch.object(worker, name, check.with_gpu_sync_check(getattr(worker, name))))
        yield stack.enter_context(_noting_warnings(check))
