"""Running jobs in forks of one process, which has paid for the imports. A crash or a hang loses one job."""

import faulthandler
import gc
import mmap
import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NoReturn

from modelcheck.wire.stopwatch import Stopwatch

_SECONDS, _LAST_PROGRESS = 0, 1
_SECONDS_FOR_STACKS = 5


def _new_clock() -> "memoryview[float]":
    """Two readings of a job's stopwatch, in memory that the job's fork shares with its parent."""
    return memoryview(mmap.mmap(-1, 16)).cast("d")


_own_clock = _new_clock()


def own_seconds() -> float:
    """In a job: how long it has taken, as a `Stopwatch` counts."""
    return _own_clock[_SECONDS]


def note_progress() -> None:
    """In a job: start its time limit anew."""
    _own_clock[_LAST_PROGRESS] = own_seconds()


@dataclass(frozen=True)
class Ended:
    name: str
    seconds: float
    how: str
    """Empty if the job returned."""
    is_late: bool = False


@dataclass
class _Running:
    name: str
    guard: subprocess.Popen[bytes]
    stopwatch: Stopwatch
    clock: "memoryview[float]"
    stopped_at: float | None = None


def _be_the_fork(
    work: Callable[[str], None], name: str, guards: list[subprocess.Popen[bytes]], clock: "memoryview[float]"
) -> NoReturn:
    global _own_clock
    try:
        _own_clock = clock
        faulthandler.disable()
        signal.signal(signal.SIGABRT, signal.SIG_DFL)
        faulthandler.enable(file=2)
        faulthandler.register(signal.SIGUSR2, file=2, chain=True)  # It logs where each thread is, and ends the fork.
        os.setpgid(0, guards[-1].pid)
        for guard in guards:
            if guard.stdin:
                guard.stdin.close()
        work(name)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    sys.stdout.flush()
    os._exit(0)


def _stop_if_stuck(pid: int, job: _Running, limit: float) -> None:
    job.clock[_SECONDS] = seconds = job.stopwatch.read()
    if job.stopped_at is None and seconds - job.clock[_LAST_PROGRESS] > limit:
        job.stopped_at = seconds
        os.kill(pid, signal.SIGUSR2)
    elif job.stopped_at is not None and seconds - job.stopped_at > _SECONDS_FOR_STACKS:
        os.kill(pid, signal.SIGKILL)


def in_forks(
    work: Callable[[str], None], names: Iterable[str], workers: int, limit: Callable[[str], float]
) -> Iterator[Ended]:
    """Call `work(name)` for each name. `names` is read as workers come free.

    A job is stopped once it has gone for `limit(name)` seconds without calling `note_progress`.
    """
    ahead, running = iter(names), dict[int, _Running]()

    def show_stacks(*_: object) -> NoReturn:
        """The tool aborts a run that hangs, to log where each thread is. That is in the forks."""
        for pid in running:
            os.kill(pid, signal.SIGABRT)
            os.waitpid(pid, 0)
        os._exit(1)

    signal.signal(signal.SIGABRT, show_stacks)
    gc.freeze()  # A collection in a fork would copy all of the parent's memory.
    while True:
        while len(running) < workers and (name := next(ahead, None)) is not None:
            # The guard leads the job's process group, and kills it when this process ends, however that happens.
            guard = subprocess.Popen(
                ["/bin/sh", "-c", "read _; kill -s KILL 0"], stdin=subprocess.PIPE, process_group=0
            )
            clock = _new_clock()
            if (pid := os.fork()) == 0:
                _be_the_fork(work, name, [*(each.guard for each in running.values()), guard], clock)
            running[pid] = _Running(name, guard, Stopwatch(pid), clock)
        if not running:
            return
        youngest = min(job.clock[_SECONDS] for job in running.values())
        time.sleep(min(0.01 + youngest / 100, 0.1))  # A short job ends soon, and a long one needs few looks.
        for pid, job in list(running.items()):
            found, status = os.waitpid(pid, os.WNOHANG)
            if not found:
                _stop_if_stuck(pid, job, limit(job.name))
                continue
            del running[pid]
            job.guard.communicate()
            is_late = bool(status) and job.stopped_at is not None
            how = f"its process ended with status {os.waitstatus_to_exitcode(status)}" if status else ""
            how = f"it was stopped after {limit(job.name):g} s" if is_late else how
            yield Ended(job.name, job.stopwatch.read(is_last=True), how, is_late)
