"""What the suite found: each workload's figures, and the goals that they are held against."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from modelcheck.bench_messages import FullSize, Machine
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


def _errors(runs: Sequence[Timed]) -> list[str]:
    return [redact(request.error) for each in runs for request in each.run.requests if request.error]


def outcome(
    plan: Plan, contenders: Sequence[Contender], timed: Mapping[str, Sequence[Timed]]
) -> tuple[Outcome, list[str]]:
    """With a sentence for each optional server that failed a request. Its figures would be over other requests."""
    stock, other, *optional = contenders
    rounds = len(timed[other.name])

    def alternating(first: Contender) -> list[ServerRun]:
        return [each.run for both in zip(timed[first.name], timed[other.name], strict=True) for each in both]

    runs = alternating(stock)
    failures = tuple(
        Failure(number + 1, contenders[number % 2].build, at, redact(request.error))
        for number, run in enumerate(runs)
        for at, request in enumerate(run.requests)
        if request.error
    )
    answered = answered_everywhere(runs)
    not_run = [f"{each.name} on {plan.name}: {errors[0]}" for each in optional if (errors := _errors(timed[each.name]))]
    whole = [
        each for each in optional if answered and len(timed[each.name]) == rounds and not _errors(timed[each.name])
    ]
    metrics = tuple(compare_runs(runs)) if answered else ()
    baselines = tuple(Baseline(each.name, tuple(compare_runs(alternating(each)))) for each in whole)
    figures = {
        each.name: found.stock
        for each in (Baseline(stock.name, metrics), *baselines)
        if (found := metric_named(each.metrics, headline(plan.name)))
    }
    choose = max if headline(plan.name) == THROUGHPUT else min
    result = Outcome(
        dataset=plan.name,
        requests=plan.requests,
        rate=plan.rate,
        clients=plan.clients,
        compared_requests=len(answered),
        metrics=metrics,
        failures=failures,
        baselines=baselines,
        best_stock=choose(figures, key=figures.__getitem__, default=stock.name),
        stages={each.name: stages.mean([run.stages for run in timed[each.name]]) for each in (stock, other, *whole)},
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
