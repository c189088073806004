"""What the benchmarks' processes share. The tool calls their methods, with one line of JSON each way."""

import ctypes
import json
import os
import platform
import re
import sys
from collections.abc import Callable
from pathlib import Path

from modelcheck.wire.protocol import dumps


def processor_name() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return name[1] if name else platform.machine()


def take_one_core() -> None:
    """Both builds take the same one, since cores differ. They never run at once."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def keep_freed_memory() -> None:
    """As a GPU's allocator does. Otherwise glibc maps large blocks anew, and page faults take most of the time."""
    libc, trim_threshold, mmap_max = ctypes.CDLL(None), -1, -4
    libc.mallopt(trim_threshold, 2**31 - 1)
    libc.mallopt(mmap_max, 0)


def kilobytes(name: str) -> int:
    found = re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) if found else 0


def peak_rise(work: Callable[[], object]) -> int:
    """By how many bytes resident memory rises, once the allocator has given back all that is free."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # This resets the high-water mark.
    before = kilobytes("VmRSS")
    work()
    return 1024 * max(0, kilobytes("VmHWM") - before)


def serve(make: Callable[[], object]) -> None:
    """Answer each line `[method, arguments...]` on stdin with the message or number that the method returns."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever else is printed goes to the log.
    bench = make()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        reply = getattr(bench, method)(*arguments)
        print(json.dumps(reply) if isinstance(reply, int | float) else dumps(reply), file=replies, flush=True)
