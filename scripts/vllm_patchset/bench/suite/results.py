"""What the suite found: each workload's figures, and the goals that they are held against."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from modelcheck.wire.bench_messages import FullSize, Machine
from vllm_patchset.bench.datasets import HISTORY, MIXED, SATURATED
from vllm_patchset.bench.metrics import Metric, ServerRun, answered_everywhere, compare_runs
from vllm_patchset.bench.serve import Failure, Serving
from vllm_patchset.bench.suite import stages
from vllm_patchset.bench.suite.answers import Answers
from vllm_patchset.bench.suite.lineup import Contender
from vllm_patchset.bench.suite.turns import Timed
from vllm_patchset.bench.suite.workloads import PLANS, Plan
from vllm_patchset.system.redaction import redact

TTFT, THROUGHPUT = "mean TTFT", "request throughput"
_GOALS = {MIXED: ("11% less mean TTFT on mixed", 0.89), HISTORY: ("a third of the mean TTFT on history", 1 / 3)}


@dataclass(frozen=True)
class Baseline:
    name: str
    metrics: tuple[Metric, ...]
    """With this server as `stock`."""


@dataclass(frozen=True)
class Outcome:
    dataset: str
    requests: int
    rate: float
    clients: int | None
    compared_requests: int
    metrics: tuple[Metric, ...]
    """Against stock with its defaults. Empty if no request succeeded in every run."""
    failures: tuple[Failure, ...]
    baselines: tuple[Baseline, ...]
    best_stock: str
    """The stock server with the best `headline`, which may be the one with the defaults."""
    stages: Mapping[str, Mapping[str, float] | None]
    """By server, the mean milliseconds of each stage."""


@dataclass(frozen=True)
class Goal:
    name: str
    verdict: str
    detail: str


@dataclass(frozen=True)
class Suite(Serving):
    """What it inherits describes the first workload."""

    machine: Machine
    full_size: FullSize | None
    small_inputs: bool
    video_codec: str | None
    at_once: int
    workloads: tuple[Outcome, ...]
    answers: Answers
    goals: tuple[Goal, ...]
    not_run: tuple[str, ...]


def headline(dataset: str) -> str:
    return THROUGHPUT if dataset == SATURATED else TTFT


def metric_named(metrics: Sequence[Metric], name: str) -> Metric | None:
    return next((metric for metric in metrics if metric.name == name), None)


def _failures(build: str, runs: Mapping[int, Timed], is_first: bool) -> list[Failure]:
    return [
        Failure(2 * number - is_first, build, at, redact(request.error))
        for number, each in runs.items()
        for at, request in enumerate(each.run.requests)
        if request.error
    ]


def _best(dataset: str, stocks: Sequence[Baseline]) -> str:
    """By how each did beside the same other server, since they may have run at different times."""
    ratios = {
        each.name: found.ratio.value for each in stocks if (found := metric_named(each.metrics, headline(dataset)))
    }
    choose = min if headline(dataset) == THROUGHPUT else max
    return choose(ratios, key=ratios.__getitem__, default=stocks[0].name)


def outcome(
    plan: Plan, contenders: Sequence[Contender], timed: Mapping[str, Mapping[int, Timed]]
) -> tuple[Outcome, list[str]]:
    """With a sentence for each optional server that failed a request. Its figures would be over other requests."""
    stock, other, *optional = contenders

    def alternating(first: Contender) -> list[ServerRun]:
        return [timed[side.name][number].run for number in timed[first.name] for side in (first, other)]

    def compared(first: Contender) -> Baseline:
        runs = alternating(first)
        return Baseline(first.name, tuple(compare_runs(runs)) if answered_everywhere(runs) else ())

    not_run, whole = [], []
    for each in optional:
        if failed := _failures(each.build, timed[each.name], True):
            not_run.append(f"{each.name} on {plan.name}: {failed[0].error}")
        elif len(timed[each.name]) == len(timed[stock.name]):
            whole.append(each)
    defaults, *baselines = map(compared, (stock, *whole))
    failures = _failures(stock.build, timed[stock.name], True) + _failures(other.build, timed[other.name], False)
    shown = {stock.name: stock, other.name: stock} | {each.name: each for each in whole}  # Whose rounds count.
    result = Outcome(
        dataset=plan.name,
        requests=plan.requests,
        rate=plan.rate,
        clients=plan.clients,
        compared_requests=len(answered_everywhere(alternating(stock))),
        metrics=defaults.metrics,
        failures=tuple(sorted(failures, key=lambda failure: failure.run)),
        baselines=tuple(baselines),
        best_stock=_best(plan.name, [defaults, *baselines]),
        stages={
            name: stages.mean([timed[name][number].stages for number in timed[partner.name]])
            for name, partner in shown.items()
        },
    )
    return result, not_run


def goals(outcomes: Sequence[Outcome]) -> tuple[Goal, ...]:
    """A goal is met or missed only if the whole interval says so."""
    found = []
    for each in outcomes:
        ttft = metric_named(each.metrics, TTFT)
        if ttft and each.dataset in _GOALS and each.rate == PLANS[each.dataset].rate:
            name, most = _GOALS[each.dataset]
            verdict = "met" if ttft.ratio.high <= most else "missed" if ttft.ratio.low > most else "undecided"
            found.append(Goal(name, verdict, f"{ttft.ratio} of stock's"))
    worse = [f"{one.name} on {each.dataset}" for each in outcomes for one in each.metrics if one.verdict == "worse"]
    worse += [f"failed requests on {each.dataset}" for each in outcomes if each.failures]
    return (
        *found,
        Goal("nothing worse", "missed" if worse else "met", ", ".join(worse) or "nothing is measurably worse"),
    )
