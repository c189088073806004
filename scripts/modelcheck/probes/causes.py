"""Why one of upstream's tests failed, where that is not the code under test: time, or something this machine lacks."""

import errno
import re
import socket
import subprocess
from collections.abc import Iterator

import pytest

_NO_GPU = re.compile(
    r"no NVIDIA driver|No CUDA GPUs|not compiled with CUDA|CUDA driver|Failed to infer device type|libcuda\.so"
    r"|The adapter has no stand-in"
)
_NO_HUB = re.compile(r"OfflineModeIsEnabled|LocalEntryNotFoundError|Invalid repository ID")


class OutOfTime(pytest.fail.Exception):  # type: ignore[misc, name-defined]
    pass


class Offline(pytest.fail.Exception):  # type: ignore[misc, name-defined]
    pass


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those behind it. One that was handled before an assertion failed is not its cause."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (None if isinstance(error, AssertionError) else error.__context__)


def is_timeout(error: BaseException) -> bool:
    """The test's own time limits count too: a busy machine sets them off."""
    return any(isinstance(each, OutOfTime | TimeoutError | subprocess.TimeoutExpired) for each in _chain(error))


def lacking(error: BaseException) -> str:
    """What the test needs and this machine does not have. Empty if that is not why it failed."""
    for each in _chain(error):
        if isinstance(each, Offline | socket.gaierror) or _NO_HUB.search(f"{type(each).__name__}: {each}"):
            return "the network"
        if isinstance(each, OSError) and each.errno == errno.ENETUNREACH:
            return "the network"
        if _NO_GPU.search(str(each)):
            return "a GPU"
        if isinstance(each, ModuleNotFoundError) and not re.match(r"(vllm|tests)(\.|$)", each.name or "vllm"):
            return f"the library {each.name}"
    return ""


def signature(error: BaseException) -> str:
    """What two tests share if they fail for one cause. Empty for an assertion, which is each test's own."""
    last = [*_chain(error)][-1]
    is_assertion = isinstance(last, AssertionError | pytest.fail.Exception)
    return "" if is_assertion else f"{type(last).__name__}: {last}"[:300]
