"""The benchmarks' results as text and as JSON."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from vllm_patchset.bench.accuracy import Accuracy
from vllm_patchset.bench.host import Host
from vllm_patchset.bench.intervals import CONFIDENCE, SAME
from vllm_patchset.bench.load import Load
from vllm_patchset.bench.metrics import Metric
from vllm_patchset.bench.micro import Case, Micro
from vllm_patchset.bench.serve import Failure, Serving
from vllm_patchset.system.tables import table


def as_json(result: Accuracy | Host | Load | Micro | Serving) -> str:
    """JSON has no infinity, so an unbounded rate or interval becomes null."""
    return json.dumps(json.loads(json.dumps(asdict(result)), parse_constant=lambda name: None), indent=2)


def _costs(case: Case) -> list[str]:
    sides = case.stock, case.patched
    columns = [
        [f"{1000 * side.seconds:.3g}" if side.seconds < 1 else f"{1000 * side.seconds:.0f}" for side in sides],
        [str(side.operations) for side in sides],
        [str(side.syncs) for side in sides],
        [f"{side.peak_bytes / 1e6:.1f}" for side in sides],
        [f"{1000 * side.blocked_seconds:.1f}" for side in sides if side.blocked_seconds is not None],
    ]
    return [" / ".join(column) for column in columns if column]


def micro(result: Micro) -> str:
    where = f"GPU: {result.hardware}" if result.device == "cuda" else f"CPU, one thread: {result.hardware}"
    lines = [
        f"vLLM {result.pin}, torch {result.torch}, {where}. Pairs are stock / {result.against}.",
        f"Ratios are medians of {result.rounds} interleaved rounds, with {CONFIDENCE:.0%} intervals.",
        f"Blocked is how much longer the host is held with {1000 * result.queued_seconds:.0f} ms of work queued."
        if result.queued_seconds
        else "Operations and syncs are simulated. How long a sync holds the host shows only on a GPU.",
    ]
    header = ["function", "input", "dtype", "times as fast", "verdict", "ms", "operations", "syncs", "peak MB"]
    rows = [
        [case.function, case.input, case.dtype, str(case.speedup), case.verdict, *_costs(case)] for case in result.cases
    ]
    sections = ["\n".join(lines), table(header + ["blocked ms"] * bool(result.queued_seconds), rows)]
    if others := list(dict.fromkeys(name for case in result.cases for name in case.relative_to)):
        rows = [
            [case.function, case.input, case.dtype]
            + [str(case.relative_to[name]) if name in case.relative_to else "-" for name in others]
            for case in result.cases
            if case.relative_to
        ]
        sections.append(f"The {result.against} function's time over that of:\n{table(header[:3] + others, rows)}")
    return "\n\n".join(sections)


def change(metric: Metric) -> str:
    return f"{metric.ratio.value - 1:+.1%} ({metric.ratio.low - 1:+.1%} to {metric.ratio.high - 1:+.1%})"


def metrics_table(metrics: Sequence[Metric], against: str) -> str:
    rows = [
        (
            f"{metric.name} ({metric.unit})",
            f"{metric.stock:.2f}",
            f"{metric.patched:.2f}",
            change(metric),
            metric.verdict,
        )
        for metric in metrics
    ]
    return table(("metric", "stock", against, "change", "verdict"), rows)


def failed_requests(failures: Sequence[Failure], others: int) -> str:
    counts = Counter((failure.run, failure.build, failure.error) for failure in failures)
    lines = [f"  run {run}, {build}: {count} x {error}" for (run, build, error), count in counts.items()]
    return "\n".join([f"Failed requests; the figures are over the other {others}:", *lines])


def serving(result: Serving) -> str:
    sections = [
        f"vLLM {result.pin}, {result.model}, on {result.label}: {result.requests} {result.dataset} requests at "
        f"{result.rate:g} per second.\nRuns: {', '.join(result.order)}. "
        f"With {CONFIDENCE:.0%} confidence all intervals hold at once; more --rounds narrow them."
        + "\nThese times say nothing about a GPU."
        * (result.device != "cuda"),
        metrics_table(result.metrics, result.order[1]),
    ]
    if result.failures:
        sections.append(failed_requests(result.failures, result.compared_requests))
    found = [f"{metric.name} is {metric.verdict}" for metric in result.metrics if metric.verdict != SAME]
    return "\n\n".join([*sections, f"Result: {'; '.join(found) or SAME}."])
