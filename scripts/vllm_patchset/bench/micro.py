"""`bench micro`: each build has a process that holds the same inputs, and the two are timed in turn."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from modelcheck.wire.messages import CaseName, MicroCases, PreparedCase
from vllm_patchset.bench.intervals import Ratio, median_ratio
from vllm_patchset.bench.workers import Worker, in_turn, worker_pair
from vllm_patchset.index.client import Index
from vllm_patchset.runner.core import PATCHED, Runner
from vllm_patchset.series.project import Project
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.progress import step
from vllm_patchset.system.tree import Tree
from vllm_patchset.upstream.source import UPSTREAM_REF, source_repository

_SAMPLE_SECONDS = 0.02
_MARGIN = 0.05
"""Two processes that run the same code stay some percent apart for their whole lives, which no sampling removes."""


@dataclass(frozen=True)
class Side:
    seconds: float
    operations: int
    syncs: int
    peak_bytes: int
    blocked_seconds: float | None
    """On a GPU, how much longer the call holds the host when earlier work is queued."""


@dataclass(frozen=True)
class Case:
    function: str
    input: str
    dtype: str
    stock: Side
    patched: Side
    speedup: Ratio
    """Stock's time over patched."""
    verdict: str
    relative_to: Mapping[str, Ratio]
    """Patched time over that of other implementations."""


@dataclass(frozen=True)
class Micro:
    pin: str
    device: str
    hardware: str
    torch: str
    rounds: int
    against: str
    queued_seconds: float | None
    cases: tuple[Case, ...]


def _time_case(stock: Worker, patched: Worker, number: int, about: CaseName, rounds: int) -> Case:
    facts = [worker.ask(PreparedCase, "prepare", number) for worker in (stock, patched)]
    entrants = [(stock, ""), (patched, ""), *((patched, name) for name in facts[1].others)]
    calls = [math.ceil(_SAMPLE_SECONDS / worker.ask(float, "time", name, 1)) for worker, name in entrants]
    timers = [
        partial(worker.ask, float, "time", name, each) for (worker, name), each in zip(entrants, calls, strict=True)
    ]
    times = in_turn(timers, rounds)

    def ratio(top: int, bottom: int) -> Ratio:
        return median_ratio([one / other for one, other in zip(times[top], times[bottom], strict=True)])

    first, second = (Side(statistics.median(times[at]), **vars(facts[at].costs)) for at in (0, 1))
    others = {name: ratio(1, at) for at, (_, name) in enumerate(entrants) if name}
    speedup = ratio(0, 1)
    verdict = speedup.verdict("faster", "slower", _MARGIN)
    return Case(about.function, about.input, about.dtype, first, second, speedup, verdict, others)


def triton_source(index: Index) -> bytes | None:
    """The file in which a later release interpolates position embeddings with a Triton kernel."""
    upstream = source_repository(Project.bundled().pin("0.35.0"), index)
    file = Tree(upstream, UPSTREAM_REF).get("vllm/model_executor/models/qwen3_vl.py")
    return file.data if file else None


def bench_micro(
    runner: Runner, rounds: int, only: str = "", against: str = PATCHED, triton: bytes | None = None
) -> Micro:
    """`only` picks cases by a part of their name; `triton` is a later release's qwen3_vl.py, to time its kernel."""
    runner = replace(runner, device="cuda" if runner.device == "cuda" else "cpu")
    if triton:
        (runner.scratch / "later_qwen3_vl.py").write_bytes(triton)
    cases: list[Case] = []
    with worker_pair(runner, "micro", against) as (first, second):
        with step("Loading vLLM twice"):
            about = first.ask(MicroCases, "describe")
            second.ask(MicroCases, "describe")
        names = [" ".join(vars(case).values()) for case in about.cases]
        if not (chosen := [number for number, name in enumerate(names) if only.lower() in name.lower()]):
            raise BadInput(f"--only {only!r} matches no case. They are:\n" + "\n".join(f"  {name}" for name in names))
        with step(f"Timing {len(chosen)} cases", lambda: f"{len(cases)} done"):
            for number in chosen:
                cases.append(_time_case(first, second, number, about.cases[number], rounds))
    version, queued = runner.series.pin.version, about.queued_seconds
    return Micro(version, runner.device, about.hardware, about.torch, rounds, against, queued, tuple(cases))
