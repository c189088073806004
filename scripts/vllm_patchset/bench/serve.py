"""`bench serve`: the two builds' servers in turn, under the same requests."""

from dataclasses import dataclass, replace

from vllm_patchset.bench import datasets, models
from vllm_patchset.bench.metrics import Metric, answered_everywhere, compare_runs
from vllm_patchset.bench.servers import Workload, run_once
from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.system.errors import CheckFailed
from vllm_patchset.system.redaction import redact


@dataclass(frozen=True)
class Failure:
    run: int
    build: str
    request: int
    error: str


@dataclass(frozen=True)
class Serving:
    pin: str
    device: str
    label: str
    model: str
    dataset: str
    requests: int
    rate: float
    order: tuple[str, ...]
    """The build of each run."""
    compared_requests: int
    metrics: tuple[Metric, ...]
    failures: tuple[Failure, ...]


def bench_serve(runner: Runner, workload: Workload, rounds: int, against: str = PATCHED) -> Serving:
    model = models.prepare(runner, workload.model)
    runner = model.runner
    runner = replace(runner, uses_hub=runner.uses_hub or workload.dataset == datasets.VISION_ARENA)
    data = datasets.prepare(workload.dataset, runner.scratch / "pictures", workload.requests)
    ready = replace(
        workload,
        model=model.path,
        server_args=(*model.server_args, *data.server_args, *workload.server_args),
        client_args=(*data.client_args, *workload.client_args),
    )
    order, runs = (STOCK, against) * rounds, []
    failures: list[Failure] = []
    for number, build in enumerate(order, 1):
        runs.append(run_once(runner, build, ready, number, f"Run {number} of {len(order)}"))
        for at, request in enumerate(runs[-1].requests):
            if request.error:
                failures.append(Failure(number, build, at, redact(request.error.splitlines()[-1])))
        if not answered_everywhere(runs):
            raise CheckFailed(
                f"No request has succeeded in every run, so there is no result. On the {build} server: "
                f"{failures[-1].error}\nThe logs are in {runner.logs}"
            )
    return Serving(
        pin=runner.series.pin.version,
        device=runner.device,
        label=model.label,
        model=workload.model,
        dataset=workload.dataset,
        requests=workload.requests,
        rate=workload.rate,
        order=order,
        compared_requests=len(answered_everywhere(runs)),
        metrics=tuple(compare_runs(runs)),
        failures=tuple(failures),
    )
