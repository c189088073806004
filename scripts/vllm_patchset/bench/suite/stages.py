"""Where a request's time went, from the histograms that a server keeps anyway. Nothing is added to its path."""

import http.client
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing

from vllm_patchset.bench.metrics import Request
from vllm_patchset.bench.servers import HOST

STAGES = ("HTTP", "front end", "queue", "prefill", "decode")
_HISTOGRAMS = ("time_to_first_token", "request_queue_time", "request_prefill_time", "request_decode_time")
_SAMPLE = re.compile(r"(?m)^vllm:(\w+)_seconds_(sum|count)(?:\{.*\})? (\S+)")
_TRIES, _PAUSE_SECONDS = 20, 0.05

Totals = Mapping[tuple[str, str], float]


def parse(text: str) -> Totals:
    """Each histogram's sum and count, over all labels."""
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for name, kind, value in _SAMPLE.findall(text):
        totals[name, kind] += float(value)
    return totals


def scrape(port: int) -> Totals:
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=60)) as connection:
            connection.request("GET", "/metrics")
            return parse(connection.getresponse().read().decode(errors="replace"))
    except (OSError, http.client.HTTPException):
        return parse("")


def between(before: Totals, after: Totals, requests: Sequence[Request]) -> dict[str, float] | None:
    """The mean milliseconds of each stage. None unless the server has recorded exactly these requests."""
    if any(after[name, "count"] - before[name, "count"] != len(requests) for name in _HISTOGRAMS):
        return None
    ttft, queue, prefill, decode = ((after[name, "sum"] - before[name, "sum"]) / len(requests) for name in _HISTOGRAMS)
    seconds = (statistics.fmean(each.ttft for each in requests) - ttft, ttft - queue - prefill, queue, prefill, decode)
    return {stage: 1000 * value for stage, value in zip(STAGES, seconds, strict=True)}


def since(before: Totals, port: int, requests: Sequence[Request]) -> dict[str, float] | None:
    if any(request.error for request in requests):
        return None
    for _ in range(_TRIES):  # A server records a request just after its last token has left.
        if not (after := scrape(port)):
            break
        if found := between(before, after, requests):
            return found
        time.sleep(_PAUSE_SECONDS)
    return None


def mean(runs: Sequence[Mapping[str, float] | None]) -> dict[str, float] | None:
    known = [run for run in runs if run]
    return {stage: statistics.fmean(run[stage] for run in known) for stage in STAGES} if known else None
