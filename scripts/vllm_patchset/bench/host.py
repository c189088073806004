"""`bench host`: the CPU time that one request costs the host before the encoder can start."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from modelcheck.wire.messages import HOST_STAGES, REAL_SIZE, HostInput, HostModel, HostModels, HostSample
from vllm_patchset.bench.intervals import Ratio, median_ratio
from vllm_patchset.bench.workers import Worker, in_turn, worker_pair
from vllm_patchset.runner.core import PATCHED, Runner
from vllm_patchset.surveys import users_model
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.system.progress import step

EVERY_FAMILY = f"{REAL_SIZE}all"
_MARGIN = 0.05
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false", "OPENCV_FFMPEG_THREADS": "1"}


@dataclass(frozen=True)
class Side:
    seconds: float
    stages: Mapping[str, float]
    """Each is a median of its own, so they need not add up to `seconds` exactly."""
    bytes_sent: int
    pageable_bytes: int | None
    peak_bytes: int
    upload_seconds: float | None


@dataclass(frozen=True)
class Other:
    seconds: float
    ratio: Ratio
    """The patched time over this."""
    peak_bytes: int | None = None


@dataclass(frozen=True)
class Case:
    model: str
    dtype: str
    input: str
    pixel_bytes: int
    stock: Side
    patched: Side
    speedup: Ratio
    """Stock's time over patched."""
    verdict: str
    floor: Other | None
    """Only for new pictures and video."""
    rust: Other | None


@dataclass(frozen=True)
class Host:
    pin: str
    hardware: str
    gpu: str | None
    torch: str
    rounds: int
    against: str
    cases: tuple[Case, ...]
    not_run: tuple[str, ...]
    """Each input that a model refuses, and why the Rust front end has no figure."""


def _total(result: HostSample | float) -> float:
    return sum(result.stages.values()) if isinstance(result, HostSample) else result


def _side(worker: Worker, samples: Sequence[HostSample]) -> Side:
    stages = {stage: statistics.median(each.stages[stage] for each in samples) for stage in HOST_STAGES}
    uploads = [each.upload_seconds for each in samples if each.upload_seconds is not None]
    return Side(
        seconds=statistics.median(map(_total, samples)),
        stages=stages,
        bytes_sent=samples[0].bytes_sent,
        pageable_bytes=samples[0].pageable_bytes,
        peak_bytes=worker.ask(int, "peak_bytes", False),
        upload_seconds=statistics.median(uploads) if uploads else None,
    )


def _time_case(stock: Worker, patched: Worker, names: tuple[str, str, str], about: HostInput, rounds: int) -> Case:
    """The floor and the Rust front end run beside stock, whose processor has told the floor its sizes."""
    entrants: dict[str, Callable[[], Any]] = {
        "stock": partial(stock.ask, HostSample, "run"),
        "patched": partial(patched.ask, HostSample, "run"),
    }
    if about.pixel_bytes:
        entrants["floor"] = partial(stock.ask, float, "time_floor")
    if not about.peer_problem:
        entrants["rust"] = partial(stock.ask, float, "time_peer")
    results = dict(zip(entrants, in_turn(list(entrants.values()), rounds), strict=True))
    times = {name: list(map(_total, each)) for name, each in results.items()}

    def ratio(top: str, bottom: str) -> Ratio:
        return median_ratio([one / other for one, other in zip(times[top], times[bottom], strict=True)])

    def other(name: str, peak_bytes: int | None = None) -> Other:
        return Other(statistics.median(times[name]), ratio("patched", name), peak_bytes)

    speedup = ratio("stock", "patched")
    return Case(
        *names,
        pixel_bytes=about.pixel_bytes,
        stock=_side(stock, results["stock"]),
        patched=_side(patched, results["patched"]),
        speedup=speedup,
        verdict=speedup.verdict("faster", "slower", _MARGIN),
        floor=other("floor", stock.ask(int, "peak_bytes", True)) if "floor" in times else None,
        rust=other("rust") if "rust" in times else None,
    )


def _time_model(
    workers: tuple[Worker, Worker], name: str, options: Mapping[str, Any], only: str, rounds: int
) -> Iterator[Case | str]:
    """Its cases, and a sentence for each thing that did not run."""
    stock, patched = workers
    with step(f"Loading the front end of {name} twice"):
        if (model := stock.ask(HostModel, "open", name, options, True)).refusal:
            yield f"{name}: stock vLLM does not load it: {model.refusal}"
            return
        if refusal := patched.ask(HostModel, "open", name, options, False).refusal:
            raise CheckFailed(f"{name}: stock vLLM loads it, and the patched one does not: {refusal}")
    yield from (f"{name}, {each}." for each in model.lacking if only.lower() in each.lower())
    if model.peer_problem:
        yield f"The Rust front end on {name}: {model.peer_problem}."
    for each in (each for each in model.inputs if only.lower() in each.lower()):
        with step(f"Timing {name}, {each}"):
            if (about := stock.ask(HostInput, "prepare", each)).refusal:
                yield f"{name}, {each}: stock vLLM refuses it: {about.refusal}"
                continue
            if refusal := patched.ask(HostInput, "prepare", each).refusal:
                raise CheckFailed(f"{name}, {each}: stock vLLM takes it, and the patched one refuses it: {refusal}")
            if about.peer_problem and not model.peer_problem:
                yield f"The Rust front end on {name}, {each}: {about.peer_problem}."
            yield _time_case(stock, patched, (name, model.dtype, each), about, rounds)


def _models(model: str | None, about: HostModels) -> Sequence[str]:
    if model is None:
        return about.models
    if model == EVERY_FAMILY:
        return [REAL_SIZE + name for name in about.families]
    users_model.require_family(model, about.families)
    return [model]


def bench_host(
    runner: Runner, model: str | None, options: Mapping[str, Any], rounds: int, only: str = "", against: str = PATCHED
) -> Host:
    """Without a `model`, each of the pin's families that has a checkpoint of real size."""
    runner, options = users_model.prepare_weightless(runner, model or EVERY_FAMILY, options)
    runner = replace(runner, device="cuda" if runner.device == "cuda" else "cpu").with_variables(_ONE_THREAD)
    with worker_pair(runner, "host", against) as workers:
        with step("Loading vLLM twice"):
            about, _ = (worker.ask(HostModels, "describe") for worker in workers)
        found = [each for name in _models(model, about) for each in _time_model(workers, name, options, only, rounds)]
    cases = [each for each in found if isinstance(each, Case)]
    not_run = [each for each in found if isinstance(each, str)]
    if not cases:
        lines = "".join(f"\n  {line}" for line in not_run)
        raise BadInput(
            f"Nothing was timed: no input that a model takes has {only!r} in its name, as 1920x1080 has.{lines}"
        )
    version = runner.series.pin.version
    return Host(version, about.hardware, about.gpu, about.torch, rounds, against, tuple(cases), tuple(not_run))
