"""A benchmark's process on one build. The other end is `modelcheck.jobs.worker`: one line of JSON each way."""

import json
import select
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from modelcheck.wire.protocol import Message
from vllm_patchset.runner.core import STOCK, Runner
from vllm_patchset.system.errors import CheckFailed
from vllm_patchset.system.processes import Child, log_tail

Result = TypeVar("Result")


@dataclass(frozen=True)
class Worker:
    runner: Runner
    build: str
    child: Child

    def ask(self, kind: type[Message], method: str, *arguments: object) -> Message:
        process = self.child.process
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(json.dumps([method, *arguments]).encode() + b"\n")
        if not select.select([process.stdout], [], [], self.runner.time_limit)[0]:
            raise self.runner.out_of_time(f"The benchmark of {self.build} vLLM", self.child)
        if not (line := process.stdout.readline()):
            raise CheckFailed(f"The benchmark did not run on {self.build} vLLM.\n{log_tail(self.child.log)}")
        return self.runner.read(kind, line)


@contextmanager
def worker_pair(runner: Runner, name: str, against: str) -> Iterator[tuple[Worker, Worker]]:
    """`python -m modelcheck.jobs.NAME` on stock, and on the build that it is compared with."""
    with (
        runner.start(f"{name}-a", STOCK, ["-m", f"modelcheck.jobs.{name}"], piped=True) as first,
        runner.start(f"{name}-b", against, ["-m", f"modelcheck.jobs.{name}"], piped=True) as second,
    ):
        yield Worker(runner, STOCK, first), Worker(runner, against, second)


def in_turn(entrants: Sequence[Callable[[], Result]], rounds: int) -> list[list[Result]]:
    """Each entrant's results. The order alternates, so that none always finds the caches as one other left them."""
    results: list[list[Result]] = [[] for _ in entrants]
    for turn in range(rounds):
        for at in sorted(range(len(entrants)), reverse=turn % 2 == 1):
            results[at].append(entrants[at]())
    return results
