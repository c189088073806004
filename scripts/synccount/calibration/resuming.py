"""Running jobs in a child process, and the rest in a new one if that dies. CUDA does not survive a failed kernel."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Generic, TypeVar

T = TypeVar("T")
_MOST_SECONDS = 300


class NoJobsError(RuntimeError):
    """The child ended before it had its jobs."""


@dataclass(frozen=True)
class Job(Generic[T]):
    name: str
    run: Callable[[], T]


@dataclass(frozen=True)
class Lost:
    name: str
    cause: str


def _work(make_jobs: Callable[[], Sequence[Job[T]]], first: int, parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The parent reports an interruption.
    jobs = make_jobs()
    parent.send([job.name for job in jobs])
    for job in jobs[first:]:
        parent.send(job.run())


def resumed(make_jobs: Callable[[], Sequence[Job[T]]], limit: float = _MOST_SECONDS) -> Iterator[T | Lost]:
    """Each job's result in turn. `make_jobs` is called in every child, so it must pickle, and give the same jobs."""
    context, done = multiprocessing.get_context("spawn"), 0
    names: list[str] | None = None
    while names is None or done < len(names):
        results, to_parent = context.Pipe(duplex=False)
        child = context.Process(target=_work, args=(make_jobs, done, to_parent))
        child.start()
        to_parent.close()
        try:
            try:
                names = list(results.recv())
            except EOFError:
                raise NoJobsError("the process that runs the cases did not start; its error is above") from None
            for name in names[done:]:
                done += 1
                if not results.poll(limit):
                    yield Lost(name, f"it was stopped after {limit:g} s")
                    break
                try:
                    yield results.recv()
                except EOFError:
                    child.join()
                    yield Lost(name, f"its process ended with status {child.exitcode}")
                    break
        finally:
            child.kill()
            child.join()
            results.close()
