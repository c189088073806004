"""`bench load`: how many new pictures a second the front end takes on all cores, and its peak memory."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from modelcheck.wire.messages import LoadMachine, LoadSample
from vllm_patchset.bench.intervals import CONFIDENCE, Ratio, median_ratio
from vllm_patchset.bench.workers import in_turn, worker_pair
from vllm_patchset.runner.core import PATCHED, Runner
from vllm_patchset.surveys import users_model
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.progress import step
from vllm_patchset.system.tables import table


@dataclass(frozen=True)
class Level:
    clients: int
    stock: LoadSample
    patched: LoadSample
    speedup: Ratio
    """Patched pictures a second over stock's."""


@dataclass(frozen=True)
class Load:
    pin: str
    hardware: str
    cores: int
    model: str
    rounds: int
    against: str
    levels: tuple[Level, ...]


def _summary(samples: Sequence[LoadSample]) -> LoadSample:
    return LoadSample(statistics.median(each.per_second for each in samples), samples[-1].peak_bytes)


def bench_load(
    runner: Runner,
    model: str,
    options: Mapping[str, Any],
    clients: Sequence[int],
    seconds: float,
    rounds: int,
    against: str = PATCHED,
) -> Load:
    """The levels run from the lowest up, since a process's peak memory never falls."""
    runner, options = users_model.prepare_weightless(runner, model, options)
    levels = []
    with worker_pair(replace(runner, device="cpu"), "host.load", against) as workers:
        with step(f"Loading the front end of {model} twice"):
            machine = workers[0].ask(LoadMachine, "describe")
            users_model.require_family(model, machine.families)
            takes_pictures, _ = (worker.ask(bool, "open", model, options) for worker in workers)
        if not takes_pictures:
            raise BadInput(f"{model} takes no pictures.")
        for count in sorted(set(clients)):
            with step(f"Sending pictures from {count} clients"):
                entrants = [partial(worker.ask, LoadSample, "run", count, seconds) for worker in workers]
                in_turn(entrants, 1)  # Threads start, and allocators grow.
                stock, patched = in_turn(entrants, rounds)
            ratios = [ours.per_second / theirs.per_second for theirs, ours in zip(stock, patched, strict=True)]
            levels.append(Level(count, _summary(stock), _summary(patched), median_ratio(ratios)))
    return Load(runner.series.pin.version, machine.hardware, machine.cores, model, rounds, against, tuple(levels))


def describe(result: Load) -> str:
    rows = (
        [
            str(level.clients),
            str(level.speedup),
            f"{level.stock.per_second:.0f} / {level.patched.per_second:.0f}",
            f"{level.stock.peak_bytes / 1e6:.0f} / {level.patched.peak_bytes / 1e6:.0f}",
        ]
        for level in result.levels
    )
    return (
        f"vLLM {result.pin}, {result.model}. New 1920x1080 JPEGs through the front end, on {result.cores} cores of "
        f"{result.hardware}.\nCells are stock / {result.against}. Ratios are medians of {result.rounds} interleaved "
        f"rounds, with {CONFIDENCE:.0%} intervals.\n\n"
    ) + table(("clients", "times as many", "pictures a second", "peak MB of the process"), rows)
