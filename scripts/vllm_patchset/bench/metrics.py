"""From the requests of each run to throughput and latencies, side by side with their intervals."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vllm_patchset.bench.intervals import Ratio, ratio_of_runs

_RESAMPLES = 100
_MARGIN = 0.01


@dataclass(frozen=True)
class Request:
    prompt_tokens: int
    tokens: int
    ttft: float
    gaps: tuple[float, ...]
    """The seconds between the chunks of its answer."""
    error: str = ""


@dataclass(frozen=True)
class ServerRun:
    seconds: float
    requests: tuple[Request, ...]


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    stock: float
    patched: float
    stock_runs: tuple[float, ...]
    patched_runs: tuple[float, ...]
    ratio: Ratio
    """Patched over stock."""
    verdict: str


def _figures(run: ServerRun, chosen: Any) -> dict[tuple[str, str], float]:
    """One run's figures over the chosen requests, defined as `vllm bench serve` defines them."""
    requests = [run.requests[number] for number in chosen]
    figures = {
        ("request throughput", "req/s"): len(requests) / run.seconds,
        ("output token throughput", "tok/s"): sum(each.tokens for each in requests) / run.seconds,
        ("total token throughput", "tok/s"): sum(each.tokens + each.prompt_tokens for each in requests) / run.seconds,
    }
    latencies = {
        "TTFT": [each.ttft for each in requests],
        "TPOT": [sum(each.gaps) / (each.tokens - 1) for each in requests if each.tokens > 1],
        "ITL": [gap for each in requests for gap in each.gaps],
    }
    for name, seconds in latencies.items():
        if len(values := 1000 * np.array(seconds)):
            found = {"mean": values.mean(), "median": np.median(values), "P99": np.percentile(values, 99)}
            figures |= {(f"{kind} {name}", "ms"): float(value) for kind, value in found.items()}
    return {key: value for key, value in figures.items() if value > 0}


def answered_everywhere(runs: Sequence[ServerRun]) -> list[int]:
    """Every run sends the same requests. One that failed in any run is left out of all, to keep them alike."""
    rows = zip(*(run.requests for run in runs), strict=True)
    return [number for number, row in enumerate(rows) if not any(request.error for request in row)]


def compare_runs(runs: Sequence[ServerRun]) -> list[Metric]:
    """`runs` alternate between the two sides, stock first."""
    chosen = answered_everywhere(runs)
    whole = [_figures(run, chosen) for run in runs]
    draws = np.random.default_rng(0).choice(chosen, (_RESAMPLES, len(chosen)))
    resampled = [[_figures(run, draw) for run in runs] for draw in draws]
    keys = [key for key in whole[0] if all(key in figures for figures in whole)]
    metrics = []
    for key in keys:
        stock, patched = (tuple(figures[key] for figures in whole[side::2]) for side in (0, 1))
        logs = np.log([[figures.get(key, np.nan) for figures in sample] for sample in resampled])
        within = float(np.nanstd(logs[:, 1::2].mean(1) - logs[:, ::2].mean(1)))
        ratio = ratio_of_runs(stock, patched, within, len(keys))
        verdict = ratio.verdict(*(("worse", "better") if key[1] == "ms" else ("better", "worse")), margin=_MARGIN)
        means = statistics.geometric_mean(stock), statistics.geometric_mean(patched)
        metrics.append(Metric(*key, *means, stock, patched, ratio, verdict))
    return metrics
