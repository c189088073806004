"""Timing a process without the time for which a busy machine makes it wait."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import suppress

_SAMPLE_SECONDS = (0.5, 2)
"""The least and the most. A look at every process takes milliseconds, so a long job gets fewer."""
_TICKS = os.sysconf("SC_CLK_TCK")
_STATE, _PARENT, _TIMES = 0, 1, slice(11, 15)  # In proc_pid_stat(5), counted from the field after the name.


def _stats(folder: str) -> Iterator[tuple[int, list[bytes]]]:
    """Of each process or thread in `folder`. Any of them may end meanwhile."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in (entry for entry in entries if entry.name.isdigit()):
            with suppress(OSError), io.FileIO(f"{entry.path}/stat") as stream:
                if fields := stream.readall().rpartition(b")")[2].split():
                    yield int(entry.name), fields


def _sample(pid: int) -> tuple[float, bool]:
    """The CPU seconds of a process and its descendants, and whether one of their threads wants a processor."""
    processes, family = dict(_stats("/proc")), [pid]
    for member in family:
        family += [other for other, fields in processes.items() if int(fields[_PARENT]) == member]
    ticks = sum(int(each) for member in family for each in processes.get(member, [])[_TIMES])
    return ticks / _TICKS, any(fields[_STATE] == b"R" for each in family for _, fields in _stats(f"/proc/{each}/task"))


class Stopwatch:
    """It runs while the process computes or sleeps, so both an endless loop and a deadlock use time up."""

    def __init__(self, pid: int) -> None:
        self._pid, self._sampled, self._cpu, self._seconds = pid, time.monotonic(), 0.0, 0.0

    def read(self, *, is_last: bool = False) -> float:
        """Call this often: it goes by what the process is doing at each call."""
        least, most = _SAMPLE_SECONDS
        if (passed := time.monotonic() - self._sampled) >= min(max(least, self._seconds / 10), most):
            cpu, wants_to_run = _sample(self._pid)
            self._seconds += min(passed, max(0, cpu - self._cpu)) if wants_to_run else passed
            self._sampled, self._cpu, passed = self._sampled + passed, cpu, 0
        return self._seconds + (passed if is_last else 0)
